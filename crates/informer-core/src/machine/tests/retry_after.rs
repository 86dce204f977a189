//! No request starts before a `Retry-After` has passed, whichever request it was the answer to.

use super::*;
use crate::Shard;
use crate::internal::SlotBy;

type Step = fn(&mut Rig) -> &mut Rig;

impl Rig {
    /// Answers the request for the current version, which must be under way, with a 429.
    #[track_caller]
    fn throttle_version(&mut self, retry_after: Duration) -> &mut Self {
        assert!(self.machine.wants_version(), "the version was not asked for");
        let throttled = error(ErrorKind::Throttled).with_retry_after(retry_after);
        self.machine.handle_version(Err(throttled), self.now);
        self
    }

    fn ask_to_catch_up(&mut self) -> &mut Self {
        self.machine.handle_catch_up(1, self.now);
        self.pass(Duration::ZERO)
    }

    /// Expects no request until `end`, and this one within the second after it.
    #[track_caller]
    fn waits_until(&mut self, end: Instant, request: &str) {
        while self.now < end {
            self.expect("nothing").pass(100 * MILLI);
        }
        assert!(self.status().retry_at.is_some_and(|at| at > end));
        assert!(self.status().last_error().is_some(), "the status gives no reason");
        self.expect("nothing").pass(SECOND).expect(request);
    }
}

#[test]
fn that_of_a_version_request_holds_however_the_watch_beside_it_ends() {
    let ends: [(Step, &str); 5] = [
        (|rig| rig, "check 10"),
        (|rig| rig.open().pass(2 * SECOND).end(), "check 10"),
        (|rig| rig.open().fail(ErrorKind::Expired), "list 500"),
        (|rig| rig.open().resync(1), "list 500"),
        (|rig| rig.open().ask_to_catch_up(), "version"),
    ];
    for (end_watch, request) in ends {
        let mut rig = Rig::new(paged());
        rig.list("", "10").expect("watch 10").pass(5 * SECOND);
        let end = rig.throttle_version(40 * SECOND).now + 40 * SECOND;
        end_watch(&mut rig).waits_until(end, request);
        assert!(rig.stale_for().is_some(), "no watch was open meanwhile");
    }
}

fn stream_that_asks_for_the_version() -> Rig {
    let mut rig = Rig::new(Settings::default());
    rig.expect("stream").open().add("a@10").pass(5 * SECOND).add("b@20");
    rig
}

#[test]
fn that_of_a_version_request_holds_however_the_stream_beside_it_ends() {
    let ends: [(Step, &str); 3] = [
        (|rig| rig, "list 500"),
        (|rig| rig.fail(ErrorKind::Unsupported), "list 500"),
        (|rig| rig.resync(1).list_end("20"), "stream"),
    ];
    for (end_stream, request) in ends {
        let mut rig = stream_that_asks_for_the_version();
        let end = rig.throttle_version(40 * SECOND).now + 40 * SECOND;
        end_stream(&mut rig).waits_until(end, request);
    }
}

#[test]
fn a_stream_goes_on_and_asks_for_the_version_again_once_it_has_passed() {
    let mut rig = stream_that_asks_for_the_version();
    rig.throttle_version(8 * SECOND).add("c@5");
    assert!(!rig.pass(8 * SECOND).add("d@30").machine.wants_version());
    assert!(rig.pass(SECOND).add("e@40").heard("").machine.wants_version());
    assert!(!rig.list_end("40").machine.wants_version());
}

/// Has the slots `0b01`, and its first list has just failed with a `Retry-After` of 40 s.
fn throttled(kind: ErrorKind) -> (Rig, Instant) {
    let shard = Some(Shard::of_slots(SlotBy::Name, 0b01));
    let mut rig = Rig::of(SourceSpec { shard, ..spec() }, paged());
    rig.expect("list 500").input(Input::Failed(error(kind).with_retry_after(40 * SECOND)));
    let end = rig.now + 40 * SECOND;
    (rig, end)
}

#[test]
fn a_gained_slot_and_a_catch_up_skip_the_backoff_but_not_a_retry_after() {
    let (mut rig, end) = throttled(ErrorKind::Throttled);
    rig.machine.handle_slots(0b11, rig.now);
    rig.waits_until(end, "list 500");

    let (mut rig, end) = throttled(ErrorKind::Absent);
    rig.ask_to_catch_up().waits_until(end, "list 500");
}

#[test]
fn a_source_that_replaces_a_throttled_one_starts_at_once() {
    let (mut rig, _) = throttled(ErrorKind::Throttled);
    rig.machine.handle_replacement(rig.now);
    rig.expect("list 500");
}
