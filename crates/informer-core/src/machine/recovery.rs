//! What a failure leads to: how long to wait, and whether to resume or list again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Input, Machine, Position, State};
use crate::{Error, ErrorKind, Event, Phase};

/// After this long without a failure, earlier ones no longer lengthen the backoff.
const HEALTHY_SPELL: Duration = Duration::from_secs(10);

/// After this many rejected watches from one version, only a list is likely to get past it.
const MAX_REJECTIONS: u32 = 3;

/// The failures since the source last worked.
#[derive(Default)]
pub(super) struct Recovery {
    pub(super) failing: bool,
    pub(super) absent: bool,
    /// The last failure was word that the version is of no use.
    pub(super) outdated: bool,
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
}

impl Recovery {
    /// Whether watches from our version keep being rejected, so that a list is to be tried.
    pub(super) fn is_stuck(&self) -> bool {
        self.rejections >= MAX_REJECTIONS
    }

    /// Whether the last failure was a 410, and the first one since a watch last worked.
    pub(super) fn has_just_expired(&self) -> bool {
        self.outdated && self.expiries == 1
    }

    /// A list succeeded. The backoff stays, or a server whose every watch fails would be listed
    /// in a tight loop.
    pub(super) fn listed(&mut self) {
        self.absent = false;
        self.refused_since = None;
        self.unreadable_after = None;
        self.rejections = 0;
    }

    pub(super) fn watching(&mut self) {
        self.failing = false;
        self.expiries = 0;
        self.refused_since = None;
    }

    /// Notes that a watch accepted at `opened` is over. Returns whether watches have worked for long
    /// enough that the backoff can start again. Several short watches count together.
    pub(super) fn watched(&mut self, opened: Instant, now: Instant) -> bool {
        now - *self.working_since.get_or_insert(opened) >= HEALTHY_SPELL
    }
}

impl<T> Machine<T> {
    /// The server closed a working watch early, as it does to a slow reader or when it shuts down.
    pub(super) fn pause(&mut self, now: Instant) {
        self.status.reconnects += 1;
        self.status.stale_since.get_or_insert(now);
        self.downgrade(Position::Unchecked);
        let until = now + self.backoff.pause();
        self.enter(State::Waiting { until });
    }

    pub(super) fn on_check_input(&mut self, input: Input<T>, now: Instant) {
        // A server that cannot check would never be watched again. If the request itself is
        // wrong, the watch will say so.
        if let Input::Failed(error) = input
            && !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid)
        {
            return self.fail("list", error, now);
        }
        self.status.heard_at = Some(now);
        self.position = Position::Trusted;
        self.proceed(now);
    }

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
        // This news ends an outage, whose long waits should not delay the list. Repeats back off.
        let outdated = matches!(error.kind(), ErrorKind::Expired | ErrorKind::VersionTooNew);
        if !std::mem::replace(&mut self.recovery.outdated, outdated) && outdated {
            delay = self.backoff.pause();
        }
        let absent = error.kind() == ErrorKind::Absent;
        let was_absent = std::mem::replace(&mut self.recovery.absent, absent);
        if absent && self.optional {
            self.recovery.refused_since = None;
            let nothing = self.attempt(now);
            self.adopt(nothing, now);
        } else {
            if absent {
                self.clear();
            }
            if let Some(verdict) = self.weigh_refusal(&error, now) {
                // One more try just then, so that the verdict is prompt and rests on fresh news.
                delay = delay.min(verdict - now);
            }
            // Between two watches nothing can have arrived since the server was last heard.
            let between = self.status.heard_at.filter(|_| self.status.phase == Phase::Connecting);
            self.status.stale_since.get_or_insert(between.unwrap_or(now));
            self.status.last_error = Some(error.clone());
            if !(absent && was_absent) {
                self.contents.update.events.push(Event::Error(error.clone()));
            }
        }
        if let Some(retry_after) = error.retry_after() {
            delay = delay.max(self.backoff.obey(retry_after));
        }
        self.enter(State::Waiting { until: now + delay });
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
            // Once may be a damaged connection. Twice in one place, only a list gets past it.
            ErrorKind::Undecodable if verb == "watch" => {
                let here = self.status.resource_version.clone();
                let before = std::mem::replace(&mut self.recovery.unreadable_after, here.clone());
                if before == here { Position::Lost } else { Position::Unchecked }
            }
            _ => Position::Unchecked,
        }
    }

    /// Records whether waiters should give up. Returns when that is due, if it is still open.
    fn weigh_refusal(&mut self, error: &Error, now: Instant) -> Option<Instant> {
        let verdict = match error.kind().patience() {
            Some(Duration::ZERO) => Some(now),
            Some(patience) => Some(*self.recovery.refused_since.get_or_insert(now) + patience),
            None => {
                self.recovery.refused_since = None;
                None
            }
        };
        self.status.refusal = verdict.filter(|verdict| *verdict <= now).map(|_| error.clone());
        verdict.filter(|verdict| *verdict > now)
    }
}
