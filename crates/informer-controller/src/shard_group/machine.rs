//! The state machine that decides which slots one replica takes, holds and gives up.
//!
//! It does no I/O and reads no clock. The group's Leases, answers and the time go in through
//! `handle_*`, and the next request and the next deadline come out through `poll_*`. One request is
//! in flight at a time.
//!
//! These rules keep two replicas from working on one slot:
//!
//! - Every write of the table is conditional on the version that it was computed from.
//! - A replica works on a slot only while the table names it, and until one renew deadline after it
//!   *sent* the last successful renewal of its own Lease.
//! - It gives a slot up only once no work on it is left.
//! - To take another member's slots, a replica first waits until that member's Lease has not changed
//!   for the lease duration. Then that Lease has to be deleted. The deletion is conditional too, so a
//!   replica whose watch lags cannot expel a member that has renewed.
//! - A member's name is never used again, so a deleted Lease cannot come back.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use informer_core::internal::{SLOTS, Slots, jitter};
use informer_core::{Error, ErrorKind};
use tokio::time::Instant;

use super::balance::{each, lowest, quota};
use super::leases::{Table, View};
use crate::election::{PERIODS_ASIDE, Timing};

/// Each gain of slots costs a list, so slots that change hands this close together go in one step.
const GATHER: Duration = Duration::from_millis(500);

/// A request for the driver to send. Its result goes to [`Machine::handle_answer`].
#[derive(Clone, Debug)]
pub(super) enum Request {
    /// Creates the Lease of a member with this name.
    Join(String),
    Renew(String),
    /// Deletes a member's Lease, if it is at this version or none is given.
    Delete(String, Option<String>),
    /// Creates the table, or writes it if it is still at its version.
    Write(Table),
}

pub(super) struct Options {
    pub(super) group: String,
    pub(super) settings: String,
    pub(super) timing: Timing,
    pub(super) drain_timeout: Duration,
}

struct Membership {
    name: String,
    term_end: Instant,
    renew_at: Instant,
}

/// What is known of another member's Lease, or of a holder that has none.
struct Seen {
    version: Option<String>,
    /// When it expires unless it changes, on our clock.
    expires: Instant,
    has_renewed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Member,
    /// Leave, and join again later.
    Aside,
    Stop,
}

/// One replica's side of a shard group.
pub(crate) struct Machine {
    options: Options,
    rng: Rng,
    goal: Goal,
    /// `None` until the first one has arrived.
    view: Option<View>,
    /// The last table that was seen. It outlasts a deletion, after which it is created again.
    table: Table,
    seen: HashMap<String, Seen>,
    me: Option<Membership>,
    in_flight: Option<(Request, Instant)>,
    has_just_renewed: bool,
    /// How many renewals have succeeded since the last view arrived.
    unseen_renewals: u32,
    /// No request but a renewal is sent before this.
    paused_until: Instant,
    /// The slots that the table gives to this replica.
    held: Slots,
    /// Those of them on which no new work may start, and since when there have been any.
    draining: (Slots, Instant),
    /// Those of the draining slots on which work may not even continue.
    revoked: Slots,
    free_since: Option<Instant>,
    /// Counts the gains of slots. Each slot has the number of the gain that brought it.
    gains: u64,
    gained_in: [u64; SLOTS],
    /// Why the last request failed, if it did.
    pub(crate) error: Option<Error>,
    /// Why this replica cannot be a member at all.
    pub(crate) failure: Option<Error>,
}

impl Machine {
    pub(super) fn new(options: Options, rng: Rng, now: Instant) -> Self {
        let (view, table, seen, me, in_flight, free_since, error, failure) = Default::default();
        Self {
            options,
            rng,
            goal: Goal::Member,
            view,
            table,
            seen,
            me,
            in_flight,
            has_just_renewed: false,
            unseen_renewals: 0,
            paused_until: now,
            held: 0,
            draining: (0, now),
            revoked: 0,
            free_since,
            gains: 0,
            gained_in: [0; SLOTS],
            error,
            failure,
        }
    }

    /// The slots whose objects are to be cached.
    pub(crate) fn held(&self) -> Slots {
        self.held
    }

    /// The slots that this replica holds and is not giving up.
    pub(crate) fn kept(&self) -> Slots {
        self.held & !self.draining.0
    }

    pub(crate) fn gains(&self) -> u64 {
        self.gains
    }

    /// The number of the gain that brought this one slot.
    pub(crate) fn gain_of(&self, slot: Slots) -> u64 {
        self.gained_in[slot.trailing_zeros() as usize]
    }

    /// Until when this replica may work unless it renews its Lease, or `None` if it may not now.
    pub(crate) fn term_end(&self, now: Instant) -> Option<Instant> {
        Some(self.me.as_ref()?.term_end).filter(|end| now < *end)
    }

    /// The slots on which work that has started may go on at `now`.
    pub(crate) fn usable(&self, now: Instant) -> Slots {
        self.term_end(now).map_or(0, |_| self.held & !self.revoked)
    }

    pub(super) fn members(&self) -> usize {
        self.shares().len()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.goal == Goal::Stop && self.me.is_none() && self.in_flight.is_none()
    }

    /// Whether this replica is about to join, leave, take slots or give some up.
    pub(super) fn is_changing(&self) -> bool {
        let is_balanced = self.me.as_ref().is_some_and(|me| {
            let shares = self.shares();
            self.goal == Goal::Member
                && shares.iter().any(|it| it.0 == me.name)
                && self.held.count_ones() == quota(&shares, &me.name)
        });
        self.error.is_none() && !self.has_stopped() && !(is_balanced && self.draining.0 == 0)
    }

    /// Takes the group's Leases. Views must come in the order of the server's changes.
    pub(super) fn handle_view(&mut self, view: View, now: Instant) {
        let table_version = view.table.as_ref().and_then(|table| table.version.clone());
        if self.table.version != table_version && self.error.is_none() && self.me.is_some() {
            self.paused_until = now;
        }
        self.table = view.table.clone().unwrap_or(Table { version: None, ..self.table.clone() });
        let mut before = std::mem::take(&mut self.seen);
        for name in view.members.keys().chain(self.table.holders.keys()) {
            let (lease, old) = (view.members.get(name), before.remove(name));
            let version = lease.map(|lease| lease.version.clone());
            let duration = lease.map_or(self.options.timing.lease_duration, |lease| lease.duration);
            self.seen.entry(name.clone()).or_insert_with(|| match old {
                Some(old) if version.is_none() || version == old.version => Seen { version, ..old },
                old => Seen { version, expires: now + duration, has_renewed: old.is_some() },
            });
        }
        (self.view, self.unseen_renewals) = (Some(view), 0);
        self.update_held();
        let is_alive =
            |name| self.seen.get(name).is_some_and(|it| it.has_renewed && it.version.is_some());
        if self.table.settings != self.options.settings && self.table.holders.keys().any(is_alive) {
            let (theirs, ours) = (&self.table.settings, &self.options.settings);
            let why = format!(
                "its replicas use {theirs:?} and this one {ours:?}; stop them all first, or name \
                 another group"
            );
            self.handle_failure(Error::new(ErrorKind::Invalid, why), now);
        }
    }

    /// Takes a reason why this replica can never be a member, and leaves the group.
    pub(super) fn handle_failure(&mut self, error: Error, now: Instant) {
        self.failure.get_or_insert(error);
        self.handle_stop(now);
    }

    /// Gives up every slot and leaves the group for good.
    pub(super) fn handle_stop(&mut self, now: Instant) {
        // A pause after a write that succeeded must last until the view shows that write.
        if std::mem::replace(&mut self.goal, Goal::Stop) != Goal::Stop && self.error.is_some() {
            self.paused_until = now;
        }
    }

    /// Ends all work at once, whether or not the slots could be given up.
    pub(super) fn handle_end(&mut self, now: Instant) {
        (self.goal, self.in_flight) = (Goal::Stop, None);
        self.leave(now);
    }

    /// Gives up every slot, and joins again a few retry periods later.
    pub(crate) fn handle_step_aside(&mut self) {
        if self.goal == Goal::Member && self.me.is_some() {
            self.goal = Goal::Aside;
        }
    }

    /// The request to send now, if there is one. `busy` has the slots on which work is running.
    pub(super) fn poll_request(&mut self, now: Instant, busy: Slots) -> Option<Request> {
        self.update_draining(now);
        if self.in_flight.is_some() || self.view.is_none() {
            return None;
        }
        // If renewals are slow, the next is due at once. One other request may then go first.
        let may_wait = std::mem::take(&mut self.has_just_renewed);
        let due = self.me.as_ref().filter(|me| me.renew_at <= now);
        let request = match due.map(|me| Request::Renew(me.name.clone())) {
            Some(renewal) if !may_wait => renewal,
            renewal => self.other_request(now, busy).or(renewal)?,
        };
        self.in_flight = Some((request.clone(), now));
        Some(request)
    }

    fn other_request(&mut self, now: Instant, busy: Slots) -> Option<Request> {
        let Timing { lease_duration, retry_period, .. } = self.options.timing;
        // A replica whose watch is dead cannot take its share, which the others would leave free. So
        // it leaves, and joins again once a view has arrived.
        let is_view_stale = retry_period.saturating_mul(self.unseen_renewals) >= lease_duration * 2;
        match self.me.as_ref().map(|me| me.name.clone()) {
            _ if now < self.paused_until => None,
            Some(name) if is_view_stale => Some(Request::Delete(name, None)),
            Some(name) => {
                let change = self.table_change(&name, now, busy);
                change.map(Request::Write).or_else(|| self.deletion(name, now))
            }
            None if self.goal == Goal::Stop || is_view_stale => None,
            None => Some(Request::Join(format!(
                "{}-{:012x}",
                self.options.group,
                self.rng.u64(..) >> 16
            ))),
        }
    }

    /// When to call [`poll_request`](Self::poll_request), unless something else happens first.
    pub(super) fn poll_deadline(&self, now: Instant) -> Option<Instant> {
        let (slots, since) = self.draining;
        let drain = [GATHER, self.options.drain_timeout].map(|limit| since.checked_add(limit));
        let times = (drain.into_iter().flatten().filter(|_| slots != 0))
            .chain(self.me.as_ref().map(|me| me.renew_at))
            .chain(self.free_since.map(|since| since + GATHER))
            .chain(self.seen.values().map(|seen| seen.expires))
            .chain([self.paused_until]);
        times.filter(|time| now < *time).min()
    }

    /// Takes the result of the request in flight.
    pub(super) fn handle_answer(&mut self, answer: Result<(), Error>, now: Instant) {
        use ErrorKind::{AlreadyExists, Conflict, NotFound};
        let Some((request, sent)) = self.in_flight.take() else { return };
        let Timing { renew_deadline, retry_period, .. } = self.options.timing;
        let kind = answer.as_ref().err().map(Error::kind);
        // These only mean that another replica came first. The next view will show what it did.
        let is_race = matches!(kind, Some(AlreadyExists | Conflict | NotFound));
        self.error = answer.err().filter(|_| !is_race || matches!(request, Request::Join(_)));
        let (term_end, renew_at) = (sent + renew_deadline, sent + retry_period);
        let later = now + jitter(retry_period, 1.0..1.2, &mut self.rng);
        match (request, kind) {
            (Request::Join(name) | Request::Renew(name), None) => {
                self.me = Some(Membership { name, term_end, renew_at });
                (self.has_just_renewed, self.unseen_renewals) = (true, self.unseen_renewals + 1);
            }
            (Request::Renew(_), Some(NotFound)) => self.leave(now),
            (Request::Renew(_), _) => self.me.iter_mut().for_each(|me| me.renew_at = renew_at),
            (Request::Delete(_, None), None | Some(NotFound)) => self.leave(now),
            (Request::Delete(_, None), _) => self.paused_until = now + GATHER,
            (Request::Delete(name, Some(version)), None | Some(NotFound | Conflict)) => {
                // Do not try again before the view has had time to show what happened.
                let seen = self
                    .seen
                    .get_mut(&name)
                    .filter(|it| it.version == Some(version) && kind == Some(Conflict));
                seen.into_iter().for_each(|seen| seen.expires = later);
                self.paused_until = now + GATHER / 10;
            }
            (Request::Write(table), _)
                if table.version != self.table.version && self.error.is_none() => {}
            _ => self.paused_until = later,
        }
    }

    fn leave(&mut self, now: Instant) {
        let periods = if self.goal == Goal::Aside { PERIODS_ASIDE } else { 0 };
        self.paused_until = now + self.options.timing.retry_period * periods;
        self.goal = if self.goal == Goal::Stop { Goal::Stop } else { Goal::Member };
        self.me = None;
        self.update_held();
    }

    fn update_held(&mut self) {
        let held =
            self.me.as_ref().and_then(|me| self.table.holders.get(&me.name)).map_or(0, |it| *it);
        let gained = held & !std::mem::replace(&mut self.held, held);
        self.gains += u64::from(gained != 0);
        each(gained).for_each(|index| self.gained_in[index] = self.gains);
        (self.draining.0, self.revoked) = (self.draining.0 & held, self.revoked & held);
    }

    /// Each member with our settings, and its slots.
    fn shares(&self) -> Vec<(&str, Slots)> {
        let members = self.view.iter().flat_map(|view| &view.members);
        let share = |name: &String| self.table.holders.get(name).map_or(0, |slots| *slots);
        let agreeing = members.filter(|(_, lease)| lease.settings == self.options.settings);
        agreeing.map(|(name, _)| (&**name, share(name))).collect()
    }

    /// Starts to drain the slots that are too many. That is never undone, because a write that gives
    /// them up may still be on its way.
    fn update_draining(&mut self, now: Instant) {
        let me = self.me.as_ref().filter(|_| self.goal == Goal::Member);
        let wanted = me.map_or(0, |me| quota(&self.shares(), &me.name));
        let surplus = self.kept().count_ones().saturating_sub(wanted);
        // To balance the load, this does not prefer idle slots, which may have no keys at all.
        let chosen = lowest(self.kept(), surplus);
        let since = if self.draining.0 == 0 { now } else { self.draining.1 };
        self.draining = (self.draining.0 | chosen, since);
        if now - since >= self.options.drain_timeout {
            self.revoked = self.draining.0;
        }
    }

    /// The table with the slots that this replica can give up or take now, if there are any.
    fn table_change(&mut self, me: &str, now: Instant, busy: Slots) -> Option<Table> {
        let mut table = self.table.clone();
        let is_gone = |seen: &Seen| seen.version.is_none() && seen.expires <= now;
        table.holders.retain(|name, _| name == me || !self.seen.get(name).is_some_and(is_gone));
        if table.settings != self.options.settings && !table.holders.is_empty() {
            return None;
        }
        let (draining, since) = self.draining;
        let given =
            if draining & busy == 0 || now - since >= GATHER { draining & !busy } else { 0 };
        self.revoked |= given;

        let free = !table.holders.values().fold(0, |all, slots| all | slots);
        let wanted = if self.goal == Goal::Member { quota(&self.shares(), me) } else { 0 };
        let missing = wanted.saturating_sub(self.kept().count_ones());
        self.free_since = (free != 0 && missing != 0).then(|| self.free_since.unwrap_or(now));
        let is_due = |since| free.count_ones() >= missing || now - since >= GATHER;
        let taken = if self.free_since.is_some_and(is_due) { lowest(free, missing) } else { 0 };

        table.settings.clone_from(&self.options.settings);
        table.holders.insert(me.to_owned(), self.held & !given | taken);
        table.holders.retain(|_, slots| *slots != 0);
        let must_restore = table.version.is_none() && self.held != 0;
        (given | taken != 0 || must_restore).then_some(table)
    }

    /// The deletion of our own Lease if we are leaving, or else of one that has expired.
    fn deletion(&self, me: String, now: Instant) -> Option<Request> {
        if self.goal != Goal::Member {
            return (self.held == 0).then_some(Request::Delete(me, None));
        }
        let expired = self.seen.iter().filter(|(name, seen)| **name != me && seen.expires <= now);
        let (name, version) =
            expired.filter_map(|(name, it)| Some((name, it.version.clone()?))).min()?;
        Some(Request::Delete(name.clone(), Some(version)))
    }
}
