//! Starts from a saved state, and resumes the watch from its version where that is safe.
//!
//! A version alone proves nothing after a restart. The server may have been restored from a backup,
//! or replaced by a new cluster, and have passed that version again. So the watch starts just before
//! the last change that the saved state has, and its first event must be exactly that change.
//! The rest of the history up to the saved version must then change nothing. Otherwise the machine
//! lists.
//!
//! A server that is restored also restarts, and its watch cache then refuses any version from before
//! the restore. So a backup that has the last change is noticed too.
//!
//! The source is synced once the watch has caught up with the server. See `catch_up`.

use std::cmp::Ordering;
use std::collections::HashSet;

use tokio::time::Instant;

use super::diff::is_same_state;
use super::listing::ListHistory;
use super::{Machine, Position};
use crate::storage::Loaded;
use crate::{Checkpoint, Error, ErrorKind, Header, Key, WatchEvent, compare_versions};

/// How far a source that has a saved version has come.
pub(super) enum Resume {
    /// The server's history is being compared with the saved state.
    Verifying(Box<Replay>),
    /// The history is the same. The watch delivers the changes that were missed.
    CatchingUp,
}

pub(super) struct Replay {
    last_change: Header,
    /// The version just before that change.
    start: String,
    /// `None` until the current watch has delivered the last change. Then the keys that have been
    /// added since, which must all be deleted again by the saved version.
    added: Option<HashSet<Key>>,
}

/// What an event of the replay means.
enum Verdict {
    /// It is part of the saved state, and more may follow.
    Undecided,
    /// The history is the same. If `is_new`, the event comes after the saved state.
    Same {
        is_new: bool,
    },
    Different,
}

impl Replay {
    fn new(checkpoint: &Checkpoint) -> Option<Self> {
        let (version, last_change) = checkpoint.resume()?;
        let changed_at = last_change.resource_version()?;
        compare_versions(changed_at, version).filter(|order| order.is_le())?;
        // To a server, version 0 means any version.
        let start = changed_at.parse::<u64>().ok()?.checked_sub(1).filter(|start| *start > 0)?;
        Some(Self { last_change: last_change.clone(), start: start.to_string(), added: None })
    }

    /// `order` is that of the change's version against the saved version. `is_held` says whether
    /// the saved state has an object of its key.
    fn on_change(
        &mut self,
        new: &Header,
        deleted: bool,
        is_held: bool,
        order: Ordering,
    ) -> Verdict {
        match &mut self.added {
            None if is_same_state(&self.last_change, new) && is_held != deleted => {
                self.added = Some(HashSet::new());
            }
            None => return Verdict::Different,
            Some(_) if order.is_gt() => {}
            Some(_) if is_held => return Verdict::Different,
            Some(added) if deleted => _ = added.remove(new.key()),
            Some(added) => _ = added.insert(new.key().clone()),
        }
        self.on_version(order, order.is_gt())
    }

    fn on_version(&self, order: Ordering, is_new: bool) -> Verdict {
        match &self.added {
            _ if order.is_lt() => Verdict::Undecided,
            Some(added) if added.is_empty() => Verdict::Same { is_new },
            _ => Verdict::Different,
        }
    }
}

impl<T> Machine<T> {
    /// Whether the source has no state yet, so that it can take a saved one.
    pub(crate) fn wants_saved_state(&self) -> bool {
        !self.status.is_readable()
    }

    /// Starts afresh, with the saved state if there is one. No request may be under way.
    pub(crate) fn handle_saved(&mut self, loaded: Option<Loaded<T>>, now: Instant) {
        self.history = ListHistory::new(&self.settings);
        if let Some(Loaded { objects, interner, checkpoint, age }) = loaded {
            self.contents.restore(objects);
            self.interner = interner;
            self.status.saved_age_at_start = Some(age);
            self.status.saved_at = now.checked_sub(age).or(Some(now));
            (self.status.stale_since, self.status.is_replaced) = (self.status.saved_at, false);
            self.status.resource_version = checkpoint.resume().map(|(version, _)| version.into());
            self.resume = Replay::new(&checkpoint).map(|it| Resume::Verifying(Box::new(it)));
            self.position =
                if self.resume.is_some() { Position::Unchecked } else { Position::Lost };
        }
        self.start_next(now);
    }

    pub(super) fn is_verifying(&self) -> bool {
        matches!(self.resume, Some(Resume::Verifying(_)))
    }

    /// The version from which a new watch starts.
    pub(super) fn begin_watch_from(&mut self) -> String {
        let Some(Resume::Verifying(replay)) = &mut self.resume else {
            return self.version().to_owned();
        };
        replay.added = None;
        replay.start.clone()
    }

    /// Takes each event of a watch first, and returns it if it is to be applied. If the history turns
    /// out to differ from the saved state, the position is lost.
    pub(super) fn verify(&mut self, event: WatchEvent<T>) -> Option<WatchEvent<T>> {
        let Some(Resume::Verifying(replay)) = &mut self.resume else { return Some(event) };
        let status = &self.status;
        let order = |version| compare_versions(version, status.resource_version()?);
        let verdict = match &event {
            WatchEvent::Bookmark(version) | WatchEvent::ListEnd(version) => {
                order(version).map(|order| replay.on_version(order, true))
            }
            WatchEvent::Added(item) | WatchEvent::Modified(item) | WatchEvent::Deleted(item) => {
                let mut header = item.header().clone();
                header.key = status.scope.qualify(header.key);
                let is_ours = status.shard.as_ref().is_none_or(|shard| shard.contains(&header));
                let deleted = matches!(event, WatchEvent::Deleted(_));
                let is_held = self.contents.has(header.key());
                item.header().resource_version().and_then(order).map(|order| match is_ours {
                    true => replay.on_change(&header, deleted, is_held, order),
                    false => replay.on_version(order, true),
                })
            }
        };
        match verdict.unwrap_or(Verdict::Different) {
            Verdict::Undecided => None,
            Verdict::Same { is_new } => {
                self.resume = Some(Resume::CatchingUp);
                is_new.then_some(event)
            }
            Verdict::Different => {
                self.downgrade(Position::Restored);
                None
            }
        }
    }

    /// Whether this error of a watch only means that the saved version is of no use. That is
    /// normal, so it is not reported.
    pub(super) fn rules_out_resume(&self, error: &Error) -> bool {
        use ErrorKind::{Expired, Invalid, Undecodable};
        self.is_verifying() && matches!(error.kind(), Expired | Invalid | Undecodable)
    }
}
