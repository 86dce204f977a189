//! Handles failures: how long to wait, and whether to resume the watch or list again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Input, Machine, Position, State};
use crate::{Error, ErrorKind, Event, Phase};

/// After this long without a failure, earlier ones no longer lengthen the backoff.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(10);

/// After this many rejected watches from one version, the machine lists to get a newer version.
const MAX_REJECTIONS: u32 = 3;

/// The failures since the source last worked.
#[derive(Default)]
pub(super) struct Recovery {
    pub(super) failing: bool,
    pub(super) absent: bool,
    /// The last failure said that our version has expired or is too new for the server.
    pub(super) version_unusable: bool,
    refused_since: Option<Instant>,
    /// When the first watch after the last failure was accepted.
    working_since: Option<Instant>,
    /// The version after which a watch last sent something unreadable.
    unreadable_after: Option<Arc<str>>,
    /// How many watches from `rejected_version` the server has rejected while lists worked.
    pub(super) rejections: u32,
    rejected_version: Option<Arc<str>>,
    /// How many 410s there have been since a watch last worked.
    expiries: u32,
    /// No request starts before this time, because of a `Retry-After`.
    pub(super) throttled_until: Option<Instant>,
}

impl Recovery {
    pub(super) fn is_throttled(&self, now: Instant) -> bool {
        self.throttled_until.is_some_and(|end| now < end)
    }

    /// Whether watches from our version keep being rejected, so that a list is to be tried.
    pub(super) fn is_stuck(&self) -> bool {
        self.rejections >= MAX_REJECTIONS
    }

    /// Whether the last failure was a 410, and the first one since a watch last worked.
    pub(super) fn has_just_expired(&self) -> bool {
        self.version_unusable && self.expiries == 1
    }

    /// Records a successful list. The backoff is not reset, or a server whose every watch fails
    /// would be listed in a tight loop.
    pub(super) fn on_list_success(&mut self) {
        self.absent = false;
        self.refused_since = None;
        self.unreadable_after = None;
        self.rejections = 0;
    }

    pub(super) fn on_watch_success(&mut self) {
        self.failing = false;
        self.expiries = 0;
        self.refused_since = None;
    }

    /// Records the end of a watch that was accepted at `opened`. Returns whether watches have
    /// worked for long enough to reset the backoff. Several short watches count together.
    pub(super) fn on_watch_closed(&mut self, opened: Instant, now: Instant) -> bool {
        now - *self.working_since.get_or_insert(opened) >= BACKOFF_RESET_AFTER
    }
}

impl<T> Machine<T> {
    /// Waits briefly after the server closed a working watch early, as it does to a slow reader or
    /// when it shuts down. This does not count as a failure.
    pub(super) fn pause(&mut self, now: Instant) {
        self.status.reconnects += 1;
        let until = now + self.backoff.pause();
        self.wait_without_failure(until, now);
    }

    /// Waits with no watch open, so the source is stale and the server may be restored meanwhile.
    pub(super) fn wait_without_failure(&mut self, until: Instant, now: Instant) {
        if !self.recovery.absent {
            self.status.stale_since.get_or_insert(now);
        }
        self.downgrade(Position::Unchecked);
        self.wait_until(until);
    }

    /// Waits until `until`, or until a `Retry-After` has passed if that is later.
    pub(super) fn wait_until(&mut self, until: Instant) {
        let until = self.recovery.throttled_until.map_or(until, |end| end.max(until));
        self.enter(State::Waiting { until });
    }

    pub(super) fn note_retry_after(&mut self, error: &Error, now: Instant) {
        let end = error.retry_after().map(|asked| now + self.backoff.with_jitter(asked));
        self.recovery.throttled_until = self.recovery.throttled_until.max(end);
    }

    pub(super) fn on_check_input(&mut self, input: Input<T>, now: Instant) {
        // An unsupported or invalid check counts as passed, or such a server would never be watched
        // again. If the request itself is wrong, the watch will fail too.
        if let Input::Failed(error) = input
            && !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid)
        {
            return self.fail("list", error, now);
        }
        self.status.heard_at = Some(now);
        self.position = Position::Trusted;
        self.start_next(now);
    }

    /// Reports a failed request, decides whether the version is still usable, and backs off.
    pub(super) fn fail(&mut self, verb: &'static str, error: Error, now: Instant) {
        let error = error.during(verb, &*self.status.name);
        let position = self.position_after(&error, verb);
        self.downgrade(position);
        self.count_rejection(&error, verb);
        self.recovery.expiries += u32::from(error.kind() == ErrorKind::Expired);
        self.status.reconnects += u64::from(verb == "watch");
        self.recovery.failing = true;
        self.recovery.working_since = None;

        let mut delay = self.backoff.after_failure();
        // An unusable version shows that the server answers again, so the list does not wait for
        // the backoff that an outage has built up. If the error repeats, the backoff applies.
        let unusable = matches!(error.kind(), ErrorKind::Expired | ErrorKind::VersionTooNew);
        if !std::mem::replace(&mut self.recovery.version_unusable, unusable) && unusable {
            delay = self.backoff.pause();
        }
        let absent = error.kind() == ErrorKind::Absent;
        let was_absent = std::mem::replace(&mut self.recovery.absent, absent);
        if absent {
            self.finish_catching_up(now);
        }
        if absent && self.optional {
            self.recovery.refused_since = None;
            let empty = self.attempt(now);
            self.apply_list(empty, now);
        } else {
            if absent {
                self.clear();
            }
            if let Some(give_up_at) = self.record_refusal(&error, now) {
                // Retry exactly then, so that waits fail on time and with a fresh error.
                delay = delay.min(give_up_at - now);
            }
            // Between two watches nothing can have arrived since the server was last heard.
            let between = self.status.heard_at.filter(|_| self.status.phase == Phase::Connecting);
            self.status.stale_since.get_or_insert(between.unwrap_or(now));
            self.status.last_error = Some(error.clone());
            if !(absent && was_absent) {
                self.contents.update.events.push(Event::Error(error.clone()));
            }
        }
        self.wait_until(self.shorten_wait(now + delay, now));
    }

    /// Counts the failures of a watch that may be caused by its version. A server answers 500 to
    /// a watch that would have to send a corrupt object, and 400 to a version that it cannot parse.
    fn count_rejection(&mut self, error: &Error, verb: &str) {
        let recovery = &mut self.recovery;
        let is_rejection = matches!(
            (error.kind(), error.code()),
            (ErrorKind::Transport, Some(500)) | (ErrorKind::Invalid, None | Some(400 | 422))
        );
        // If a list or a check fails too, this is an outage and our version may still be good.
        if verb != "watch" || recovery.rejected_version != self.status.resource_version {
            recovery.rejected_version.clone_from(&self.status.resource_version);
            recovery.rejections = 0;
        }
        recovery.rejections += u32::from(verb == "watch" && is_rejection);
    }

    fn position_after(&mut self, error: &Error, verb: &str) -> Position {
        match error.kind() {
            ErrorKind::VersionTooNew => Position::Restored,
            ErrorKind::Expired | ErrorKind::Absent => Position::Lost,
            // One unreadable event may come from a damaged connection. A second one after the same
            // version will keep recurring, and only a list skips it.
            ErrorKind::Undecodable if verb == "watch" => {
                let here = self.status.resource_version.clone();
                let before = std::mem::replace(&mut self.recovery.unreadable_after, here.clone());
                if before == here { Position::Lost } else { Position::Unchecked }
            }
            _ => Position::Unchecked,
        }
    }

    /// Sets `status.refusal`, which fails the waits on this source, once errors of this kind have
    /// lasted for too long. If that time is still ahead, returns it.
    fn record_refusal(&mut self, error: &Error, now: Instant) -> Option<Instant> {
        let give_up_at = match error.kind().patience() {
            Some(Duration::ZERO) => Some(now),
            Some(patience) => Some(*self.recovery.refused_since.get_or_insert(now) + patience),
            None => {
                self.recovery.refused_since = None;
                None
            }
        };
        self.status.refusal = give_up_at.filter(|at| *at <= now).map(|_| error.clone());
        give_up_at.filter(|at| *at > now)
    }
}
