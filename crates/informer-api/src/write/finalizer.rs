//! Adding and removing one finalizer, without touching anyone else's.

use informer_core::{Error, ErrorKind, Object};
use serde_json::json;

use super::request::Operation;
use super::writer::Writer;
use super::written::Written;

/// How many times the read and the patch are tried when other writes get in between them.
pub(super) const ATTEMPTS: u32 = 5;

/// Marks the error that means that the object has been replaced by another of the same name.
struct Replaced;

/// Both methods read the object from the server. If it needs a change, they patch it on condition
/// that nobody has changed it since. So they need the rights to get and to patch, and are safe with
/// an `object` from a stale cache. To save the read, first ask your copy's header whether it
/// [has the finalizer](informer_core::Header::has_finalizer).
impl<T: Send + Sync + 'static> Writer<T> {
    /// Adds a finalizer, which keeps the object from being removed. Add it before creating whatever
    /// must be cleaned up. It fails with [`ErrorKind::NotFound`] if the object is gone or has been
    /// replaced by another of its name.
    ///
    /// If this is cancelled, the server may still act on it. It is safe to repeat.
    pub async fn add_finalizer<U>(
        &self,
        object: &Object<U>,
        finalizer: &str,
    ) -> Result<Written<T>, Error> {
        self.set_finalizer(object, finalizer, true).await
    }

    /// Removes a finalizer. If the object is gone already, that is a success, as it is for
    /// [`delete_if_present`](Self::delete_if_present).
    ///
    /// If this is cancelled, the server may still act on it. It is safe to repeat.
    pub async fn remove_finalizer<U>(
        &self,
        object: &Object<U>,
        finalizer: &str,
    ) -> Result<Written<T>, Error> {
        match self.set_finalizer(object, finalizer, false).await {
            Err(error)
                if error.extension::<Replaced>().is_some()
                    || self.proves_absence(&error, object.key()).await =>
            {
                Ok(Written::gone(object.key(), object.header().uid()))
            }
            answer => answer,
        }
    }

    async fn set_finalizer<U>(
        &self,
        object: &Object<U>,
        finalizer: &str,
        present: bool,
    ) -> Result<Written<T>, Error> {
        let (key, uid) = (object.key(), object.header().uid());
        let mut attempts = 0;
        loop {
            let current = self.fetch(key).await?;
            let header = &current.header;
            if uid.is_some() && header.uid() != uid {
                let error = Error::new(ErrorKind::NotFound, "another object has taken its name");
                let error = error.with_extension(Replaced);
                return Err(self.describe(error, Operation::MergePatch, None, key));
            }
            if header.has_finalizer(finalizer) == present {
                return Ok(current);
            }
            let mut list: Vec<_> = header.finalizers().filter(|name| *name != finalizer).collect();
            list.extend(present.then_some(finalizer));
            let version = header.resource_version();
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": list}});
            attempts += 1;
            match self.merge_patch(key, &patch).await {
                Err(error) if error.kind() == ErrorKind::Conflict && attempts < ATTEMPTS => {}
                answer => return answer,
            }
        }
    }
}
