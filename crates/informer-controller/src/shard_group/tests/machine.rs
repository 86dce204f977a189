//! The decisions of one machine, and their exact times. Times are in milliseconds.

use std::time::Duration;

use fastrand::Rng;
use informer_core::internal::Slots;
use informer_core::{Error, ErrorKind};
use tokio::time::Instant;

use crate::election::Timing;
use crate::shard_group::leases::{MemberLease, Table, View};
use crate::shard_group::machine::{Machine, Options, Request};

const ALL: Slots = Slots::MAX;
const LOW: Slots = ALL >> 64;
const HIGH: Slots = !LOW;
const IDLE: Slots = 0;
const NONE: &str = "none";
const SECOND: Duration = Duration::from_secs(1);

/// A replica that has joined at time 0, so its first renewal is due at 2000. The other member is
/// `z`, whose Lease lasts for a second. A drain may last for a second too.
struct Replica {
    machine: Machine,
    start: Instant,
    name: String,
    view: View,
}

impl Replica {
    fn joined() -> Self {
        let (group, settings, start) = ("g".into(), String::new(), Instant::now());
        let options = Options { group, settings, timing: Timing::DEFAULT, drain_timeout: SECOND };
        let mut machine = Machine::new(options, Rng::with_seed(1), start);
        assert!(machine.poll_request(start, IDLE).is_none(), "it has no view yet");
        machine.handle_view(View::default(), start);
        machine.handle_step_aside();
        let Some(Request::Join(name)) = machine.poll_request(start, IDLE) else { panic!() };
        assert!(machine.poll_request(start, IDLE).is_none(), "a request is in flight");
        machine.handle_answer(Ok(()), start);
        let mut replica = Self { machine, start, name, view: View::default() };
        replica.see_lease(0, &replica.name.clone(), "1");
        replica
    }

    fn beside_z(ours: Slots, theirs: Slots) -> Self {
        let mut replica = Self::joined();
        replica.see_lease(0, "z", "1");
        replica.see_table(0, ours, theirs);
        replica
    }

    fn at(&self, time: u64) -> Instant {
        self.start + Duration::from_millis(time)
    }

    fn see(&mut self, time: u64, change: impl FnOnce(&mut View)) {
        change(&mut self.view);
        self.machine.handle_view(self.view.clone(), self.at(time));
    }

    fn see_lease(&mut self, time: u64, name: &str, version: &str) {
        let duration = if name == "z" { SECOND } else { 60 * SECOND };
        let lease = MemberLease { version: version.into(), settings: String::new(), duration };
        self.see(time, |view| _ = view.members.insert(name.into(), lease));
    }

    fn see_table(&mut self, time: u64, ours: Slots, theirs: Slots) {
        let holders = [(self.name.clone(), ours), ("z".into(), theirs)];
        let holders = holders.into_iter().filter(|(_, slots)| *slots != 0).collect();
        let version = Some(format!("{ours} {theirs}"));
        self.see(time, |view| view.table = Some(Table { version, holders, ..Table::default() }));
    }

    fn poll(&mut self, time: u64, busy: Slots) -> String {
        match self.machine.poll_request(self.at(time), busy) {
            None => NONE.into(),
            Some(Request::Join(_)) => "join".into(),
            Some(Request::Renew(_)) => "renew".into(),
            Some(Request::Delete(_, None)) => "leave".into(),
            Some(Request::Delete(name, Some(version))) => format!("delete {name} at {version}"),
            Some(Request::Write(table)) => hold(*table.holders.get(&self.name).unwrap_or(&0)),
        }
    }

    fn answer(&mut self, time: u64, failure: Option<ErrorKind>) {
        let answer = failure.map_or(Ok(()), |kind| Err(Error::new(kind, "failed")));
        self.machine.handle_answer(answer, self.at(time));
    }

    fn deadline(&self, time: u64) -> u128 {
        (self.machine.poll_deadline(self.at(time)).unwrap() - self.start).as_millis()
    }

    fn usable(&self, time: u64) -> Slots {
        self.machine.usable(self.at(time))
    }
}

/// The write of a table in which this replica has these slots.
fn hold(slots: Slots) -> String {
    format!("hold {slots:x}")
}

#[test]
fn idle_slots_are_given_up_at_once_or_after_half_a_second_if_others_are_busy() {
    let mut replica = Replica::beside_z(ALL, 0);
    assert_eq!(replica.poll(0, HIGH), hold(HIGH));
    assert_eq!(replica.usable(0), HIGH);

    let mut replica = Replica::beside_z(ALL, 0);
    assert_eq!([replica.poll(100, 1), replica.poll(599, 1)], [NONE; 2]);
    assert_eq!((replica.deadline(100), replica.machine.kept()), (600, HIGH));
    assert_eq!((replica.poll(600, 1), replica.usable(600)), (hold(HIGH | 1), HIGH | 1));
}

#[test]
fn work_on_a_draining_slot_may_go_on_until_the_drain_timeout() {
    let mut replica = Replica::beside_z(ALL, 0);
    assert_eq!(replica.poll(0, ALL), NONE);
    replica.see_lease(900, "z", "2");
    assert_eq!((replica.poll(999, ALL), replica.usable(999)), (NONE.into(), ALL));
    assert_eq!(replica.deadline(999), 1000);
    assert_eq!((replica.poll(1000, ALL), replica.usable(1000)), (NONE.into(), HIGH));
}

#[test]
fn a_whole_share_is_taken_at_once_and_a_part_of_one_after_half_a_second() {
    assert_eq!(Replica::beside_z(0, HIGH).poll(0, IDLE), hold(LOW));

    let mut replica = Replica::beside_z(0, ALL);
    assert_eq!((replica.poll(0, IDLE), replica.deadline(0)), (NONE.into(), 1000));
    replica.see_table(400, 0, !3);
    assert_eq!([replica.poll(400, IDLE), replica.poll(899, IDLE)], [NONE; 2]);
    assert_eq!((replica.deadline(400), replica.poll(900, IDLE)), (900, hold(3)));
}

#[test]
fn the_slots_of_a_deleted_lease_are_taken_only_once_it_would_have_expired() {
    let mut replica = Replica::beside_z(LOW, HIGH);
    replica.see(0, |view| _ = view.members.remove("z"));
    assert_eq!([replica.poll(999, IDLE), replica.poll(1000, IDLE)], [NONE, &hold(ALL)]);
}

#[test]
fn an_expired_lease_is_deleted_again_only_after_the_view_has_had_time() {
    let deleting = || {
        let mut replica = Replica::beside_z(LOW, HIGH);
        assert_eq!([replica.poll(999, IDLE), replica.poll(1000, IDLE)], [NONE, "delete z at 1"]);
        replica
    };
    let mut deleted = deleting();
    deleted.answer(1000, None);
    assert_eq!([deleted.poll(1049, IDLE), deleted.poll(1050, IDLE)], [NONE, "delete z at 1"]);

    let mut renewed = deleting();
    renewed.answer(1000, Some(ErrorKind::Conflict));
    assert_eq!(renewed.poll(1999, IDLE), NONE);

    // The view shows the renewal before the answer comes, so that renewal's own expiry counts.
    let mut shown = deleting();
    shown.see_lease(1000, "z", "2");
    shown.answer(1000, Some(ErrorKind::Conflict));
    assert_eq!(shown.poll(2000, IDLE), "renew");
    shown.answer(2000, None);
    assert_eq!(shown.poll(2000, IDLE), "delete z at 2");
}

#[test]
fn after_a_write_the_next_waits_for_a_new_table_and_after_a_failure_for_the_retry_period() {
    let writing = || {
        let mut replica = Replica::beside_z(0, HIGH);
        assert_eq!(replica.poll(0, IDLE), hold(LOW));
        replica
    };
    for (failure, next) in [(ErrorKind::Conflict, &*hold(HIGH)), (ErrorKind::Transport, NONE)] {
        let mut answered_first = writing();
        answered_first.answer(0, Some(failure));
        answered_first.see_lease(100, "z", "2");
        assert_eq!(answered_first.poll(100, IDLE), NONE);
        answered_first.see_table(200, 0, LOW);
        assert_eq!(answered_first.poll(200, IDLE), next);

        let mut shown_first = writing();
        shown_first.see_table(0, 0, LOW);
        shown_first.answer(0, Some(failure));
        assert_eq!(shown_first.poll(0, IDLE), next);
    }
}

#[test]
fn a_stop_ends_the_pause_after_a_failure_once_and_not_that_after_a_write() {
    for (failure, next) in [(Some(ErrorKind::Transport), "leave"), (None, NONE)] {
        let mut replica = Replica::beside_z(0, HIGH);
        assert_eq!(replica.poll(0, IDLE), hold(LOW));
        replica.answer(0, failure);
        replica.machine.handle_stop(replica.at(100));
        assert_eq!(replica.poll(100, IDLE), next);
    }
    let mut replica = Replica::beside_z(0, ALL);
    replica.machine.handle_stop(replica.at(0));
    assert_eq!(replica.poll(0, IDLE), "leave");
    replica.answer(0, Some(ErrorKind::Transport));
    replica.machine.handle_stop(replica.at(100));
    replica.machine.handle_step_aside();
    assert_eq!([replica.poll(499, IDLE), replica.poll(500, IDLE)], [NONE, "leave"]);
    replica.answer(500, Some(ErrorKind::NotFound));
    assert!(replica.machine.has_stopped() && !replica.machine.is_changing());
}

#[test]
fn a_replica_that_steps_aside_joins_again_after_three_retry_periods() {
    let mut replica = Replica::beside_z(0, ALL);
    replica.machine.handle_step_aside();
    assert_eq!(replica.poll(0, IDLE), "leave");
    replica.answer(0, None);
    replica.see_table(100, 0, HIGH);
    assert_eq!([replica.poll(5999, IDLE), replica.poll(6000, IDLE)], [NONE, "join"]);
}

#[test]
fn a_deleted_table_is_written_again_by_a_replica_that_has_slots() {
    for (ours, theirs, next) in [(LOW, HIGH, &*hold(LOW)), (0, ALL, NONE)] {
        let mut replica = Replica::beside_z(ours, theirs);
        replica.see(0, |view| view.table = None);
        assert_eq!(replica.poll(0, IDLE), next);
    }
}

#[test]
fn a_due_renewal_goes_first_unless_the_last_request_was_one() {
    let mut replica = Replica::beside_z(LOW, HIGH);
    assert_eq!([replica.poll(0, IDLE), replica.poll(2000, IDLE)], [NONE, "renew"]);
    replica.answer(4500, None);
    assert_eq!(replica.poll(4500, IDLE), "delete z at 1");
}

#[test]
fn a_replica_leaves_after_two_lease_durations_of_renewals_that_it_does_not_see() {
    let mut replica = Replica::joined();
    replica.see_table(0, ALL, 0);
    for time in (1..=15).map(|count| count * 2000) {
        assert_eq!([replica.poll(time - 1, IDLE), replica.poll(time, IDLE)], [NONE, "renew"]);
        replica.answer(time, None);
    }
    assert_eq!(replica.poll(30_000, IDLE), "leave");
}

#[test]
fn it_is_changing_until_it_holds_exactly_its_share() {
    let is_changing = |mut replica: Replica| {
        replica.poll(0, ALL);
        replica.machine.is_changing()
    };
    assert!(!is_changing(Replica::beside_z(LOW, HIGH)));
    assert!(is_changing(Replica::beside_z(0, ALL)) && is_changing(Replica::beside_z(ALL, 0)));

    let mut unlisted = Replica::beside_z(0, ALL);
    unlisted.see(0, |view| view.members.retain(|name, _| name == "z"));
    assert!(is_changing(unlisted));
    let mut leaving = Replica::beside_z(LOW, HIGH);
    leaving.machine.handle_step_aside();
    assert!(leaving.machine.is_changing());
    // Slots that have started to drain are given up, even if the newcomer has left again.
    let mut draining = Replica::beside_z(ALL, 0);
    draining.poll(0, ALL);
    draining.see(0, |view| _ = view.members.remove("z"));
    assert!(is_changing(draining));
}

#[test]
fn each_slot_has_the_number_of_its_gain_and_an_end_takes_all_away() {
    let mut replica = Replica::beside_z(1, HIGH);
    replica.see_table(0, 3, HIGH);
    replica.see_table(0, 3, 0);
    let machine = &replica.machine;
    assert_eq!((machine.gain_of(1), machine.gain_of(2), machine.gains()), (1, 2, 2));
    assert_eq!((machine.members(), replica.usable(9999), replica.usable(10_000)), (2, 3, 0));
    replica.machine.handle_end(replica.at(0));
    assert!(replica.machine.has_stopped() && replica.machine.held() == 0);
}
