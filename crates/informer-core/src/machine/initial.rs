//! Tells a streaming list's initial objects from objects that are created while it is open.
//!
//! Both arrive as `Added`. If a gateway drops the end marker and every creation counted as
//! progress, the list would never time out. An object is a new creation if its version is above
//! one that the collection had after the stream began. Any other event gives such a version. If
//! none comes, the machine asks for one, but only when the stream looks like a series of
//! creations: for some seconds, each object has had a higher version than all before it.

use std::cmp::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use crate::compare_versions;

pub(super) struct InitialObjects {
    /// How long versions may keep rising before the current version is asked for.
    ask_after: Duration,
    ask_at: Instant,
    is_asking: bool,
    highest_seen: String,
    /// No initial object has a version above this one.
    upper_bound: Option<String>,
}

impl InitialObjects {
    pub(super) fn new(ask_after: Duration, now: Instant) -> Self {
        let (ask_at, highest_seen) = (now + ask_after, "0".to_owned());
        Self { ask_after, ask_at, is_asking: false, highest_seen, upper_bound: None }
    }

    /// Notes an added object with this version, and returns whether it may be an initial one.
    /// `may_ask` says whether a request may start now.
    pub(super) fn on_added(&mut self, version: &str, may_ask: bool, now: Instant) -> bool {
        if let Some(bound) = &self.upper_bound {
            return compare_versions(version, bound).is_some_and(Ordering::is_le);
        }
        if compare_versions(version, &self.highest_seen) == Some(Ordering::Greater) {
            version.clone_into(&mut self.highest_seen);
            self.is_asking |= may_ask && now >= self.ask_at;
        } else {
            self.ask_at = now + self.ask_after;
        }
        true
    }

    /// Notes a version that the collection had after the stream began.
    pub(super) fn on_later_version(&mut self, version: &str) {
        if self.upper_bound.is_none() && !version.is_empty() {
            self.upper_bound = Some(version.to_owned());
        }
    }

    pub(super) fn wants_version(&self) -> bool {
        self.is_asking && self.upper_bound.is_none()
    }

    /// Takes the server's current version, or `None` if that request failed.
    pub(super) fn on_version(&mut self, answer: Option<&str>, now: Instant) {
        self.ask_at = now + self.ask_after;
        self.is_asking = false;
        self.on_later_version(answer.unwrap_or_default());
    }
}
