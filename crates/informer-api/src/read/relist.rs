//! Serves relists from the watch cache, on servers where a consistent list would read etcd.
//!
//! Up to Kubernetes 1.30, the cache serves a list only if it names a version and has no limit. Any
//! other list reads etcd, and with a selector scans the whole collection there.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use informer_core::ErrorKind::{Expired, Invalid, Refused, VersionTooNew};
use informer_core::internal::RetryAtOnce;
use informer_core::{Error, compare_versions};

use super::reader::{Answer, Reader};
use super::requests;
use super::version_check::VersionCheck;

/// From this minor version on, the watch cache serves consistent lists by itself.
const CONSISTENT_CACHE_SINCE: u32 = 31;
/// The watch cache of a type that rarely changes is usually behind etcd's latest version, and the
/// server waits 3 s before it refuses the list. After a refusal, this many lists that need the
/// latest version go straight to etcd.
const SKIPS_AFTER_LAG: u32 = 8;

#[derive(Default)]
pub(super) struct CachedRelist {
    /// How many more lists skip the cache. See [`SKIPS_AFTER_LAG`].
    skips: AtomicU32,
}

impl CachedRelist {
    /// The whole collection from the watch cache, as of `min_version` or later, or if that is empty
    /// as of the current version. Returns `None` if a consistent list is to be read instead.
    pub(super) async fn list<T: Send + Sync + 'static>(
        &self,
        reader: &Reader<T>,
        check: &VersionCheck,
        min_version: &str,
    ) -> Result<Option<Answer>, Error> {
        let collection = &reader.collection;
        let skip = || self.skips.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        let is_old = |minor| minor < CONSISTENT_CACHE_SINCE;
        let may_use_cache = collection.has_watch_cache()
            && reader.connection.minor_version().await.is_some_and(is_old);
        if !may_use_cache || min_version.is_empty() && skip() {
            return Ok(None);
        }
        let current = match check.current_version(reader).await {
            Err(error) if matches!(error.kind(), Invalid | Refused) => {
                return Ok(None);
            }
            current => current?,
        };
        let wanted = if min_version.is_empty() { &current } else { min_version };
        // If the server's version is older than ours, etcd was restored from a backup, and the
        // watch cache may still hold the data from before the restore.
        if matches!(wanted, "" | "0")
            || !compare_versions(wanted, &current).is_some_and(Ordering::is_le)
        {
            return Ok(None);
        }
        match reader.read(requests::list_not_older_than(collection, wanted)).await {
            Ok(answer) => Ok(Some(answer)),
            Err(error) if error.extension::<RetryAtOnce>().is_some() => Err(error),
            // Here "too new" only means that the cache lags.
            Err(error) if matches!(error.kind(), VersionTooNew | Expired | Invalid) => {
                self.skips.store(SKIPS_AFTER_LAG, Relaxed);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
