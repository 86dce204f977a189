//! What `ListMode::Auto` means on an API server: whether to read pages, and how large they are.
//!
//! Pages from the watch cache cost both sides less than a streaming list, which the server writes
//! one object at a time and before 1.37 does not compress. `docs/performance.md` has the figures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use informer_core::internal::RetryAtOnce;
use informer_core::{Error, Settings};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Collection;
use crate::connection::Connection;

/// From this minor version on, the watch cache serves every page. Before it, etcd serves all but
/// the first.
const CACHED_PAGES_SINCE: u32 = 34;
/// A server with no watch cache holds a whole page in memory, so pages stay near this size.
const PAGE_BYTES: u64 = 32 << 20;
/// A server ends a list request after 60 s, so on a slow link pages stay near this duration.
const PAGE_TIME: Duration = Duration::from_secs(5);
/// A page has at most this many times the objects of the page before it.
const MAX_GROWTH: f64 = 8.0;

/// One source's choices.
pub(super) struct AutoMode {
    may_choose_pages: bool,
    may_enlarge_pages: bool,
    chose_pages: AtomicBool,
    list_was_forbidden: AtomicBool,
    last_page: Mutex<Option<Page>>,
}

#[derive(Clone, Copy)]
struct Page {
    limit: u32,
    asked_at: Instant,
    /// The bytes of the list's earlier pages.
    bytes_before: u64,
}

impl AutoMode {
    pub(super) fn new(collection: &Collection, settings: &Settings) -> Self {
        let (chose_pages, list_was_forbidden, last_page) = Default::default();
        Self {
            may_choose_pages: settings.leaves_list_mode_open() && collection.has_watch_cache(),
            may_enlarge_pages: settings.leaves_page_size_open(),
            chose_pages,
            list_was_forbidden,
            last_page,
        }
    }

    /// Whether to read pages even though the server may have streaming lists.
    pub(super) async fn choose_pages(&self, connection: &Connection) -> bool {
        let pages = !self.list_was_forbidden.load(Relaxed) && self.prefers_pages(connection).await;
        self.chose_pages.store(pages, Relaxed);
        pages
    }

    async fn prefers_pages(&self, connection: &Connection) -> bool {
        self.may_choose_pages && connection.minor_version_soon().await >= Some(CACHED_PAGES_SINCE)
    }

    /// Takes the error of a list. A program may have the right to watch but not to list, so after
    /// the first 403 the source streams instead.
    pub(super) fn note_failure(&self, error: Error) -> Error {
        if error.code() != Some(403) || !self.chose_pages.swap(false, Relaxed) {
            return error;
        }
        self.list_was_forbidden.store(true, Relaxed);
        error.with_extension(RetryAtOnce)
    }

    /// The limit for a page, where the informer asks for `least` and the list's earlier pages had
    /// `bytes_before`.
    ///
    /// For each page the server goes through all the objects that remain. With pages of a fixed
    /// size, its cost would grow with the square of the collection's size.
    pub(super) async fn page_limit(
        &self,
        connection: &Connection,
        least: u32,
        bytes_before: u64,
    ) -> u32 {
        let may_grow =
            self.may_enlarge_pages && bytes_before > 0 && self.prefers_pages(connection).await;
        let (mut last_page, now) = (self.last_page.lock(), Instant::now());
        let limit = last_page.filter(|_| may_grow).map_or(least, |last| {
            let bytes = bytes_before.saturating_sub(last.bytes_before);
            next_limit(last.limit, bytes, now - last.asked_at).max(least)
        });
        *last_page = Some(Page { limit, asked_at: now, bytes_before });
        limit
    }
}

/// The limit that follows a page with this limit, size and duration.
fn next_limit(limit: u32, bytes: u64, time: Duration) -> u32 {
    let growth = (PAGE_BYTES as f64 / bytes as f64).min(PAGE_TIME.div_duration_f64(time));
    (f64::from(limit) * growth.min(MAX_GROWTH)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_grows_eightfold_unless_it_would_be_too_large_or_too_slow() {
        let seconds = Duration::from_secs_f64;
        assert_eq!(next_limit(500, 1 << 20, seconds(0.1)), 4000);
        assert_eq!(next_limit(500, 0, Duration::ZERO), 4000);
        assert_eq!(next_limit(500, 16 << 20, seconds(0.1)), 1000);
        assert_eq!(next_limit(500, 1 << 20, seconds(2.5)), 1000);
        assert_eq!(next_limit(4000, 1 << 20, seconds(20.0)), 1000);
        assert_eq!(next_limit(u32::MAX, 1, Duration::ZERO), u32::MAX);
    }
}
