//! The bare machine against a model server, under any order of writes, faults and resyncs.

mod checker;
mod server;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use proptest::prelude::*;
use proptest::sample::select;

use self::checker::Checker;
use self::server::{Reply, Server, Thing, Things};
use super::*;
use crate::{ListRequest, Object, Resync};

const KEYS: RangeInclusive<char> = 'a'..='e';

#[derive(Clone, Copy, Debug)]
struct Setup {
    mode: ListMode,
    /// The server has streaming lists.
    streams: bool,
    fingerprints: bool,
    period: Duration,
    seed: u64,
}

#[derive(Clone, Debug)]
enum Step {
    /// The server sends this many pieces, after any backoff.
    Serve(u8),
    Put(char),
    Delete(char),
    Recreate(char),
    PutUndecodable(char),
    Bookmark,
    /// The server says nothing for this long.
    Hang(Duration),
    Close,
    /// An open watch runs to its timeout.
    RunOut,
    Fail(ErrorKind),
    /// The request fails with a 500.
    Reject,
    /// This many watches in a row end in a 500, while other requests work.
    RejectWatches(u8),
    /// A watch gets no headers for this long, while the server tells its version if it is asked.
    DelayHeaders(Duration),
    Throttle(Duration),
    Garble,
    Compact,
    /// The server loses this many versions.
    Restore(usize),
    RemoveCollection,
    Resync,
}

fn setup() -> impl Strategy<Value = Setup> {
    let mode =
        select(&[ListMode::Streaming, ListMode::Streaming, ListMode::Paged, ListMode::Cached]);
    let period = select(&[0, 0, 7, 100]).prop_map(Duration::from_secs);
    (mode, prop::bool::weighted(0.8), any::<bool>(), period, 0..100u64).prop_map(
        |(mode, streams, fingerprints, period, seed)| Setup {
            mode,
            streams,
            fingerprints,
            period,
            seed,
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let key = || prop::char::range(*KEYS.start(), *KEYS.end());
    let time = || select(&[300, 1000, 6000, 25_000, 250_000]).prop_map(Duration::from_millis);
    let failure = select(&[ErrorKind::Transport, ErrorKind::Expired, ErrorKind::Refused]);
    prop_oneof![
        24 => (1..12u8).prop_map(Step::Serve),
        12 => key().prop_map(Step::Put),
        4 => key().prop_map(Step::Delete),
        3 => key().prop_map(Step::Recreate),
        3 => key().prop_map(Step::PutUndecodable),
        4 => time().prop_map(Step::Hang),
        4 => failure.prop_map(Step::Fail),
        1 => Just(Step::Reject),
        2 => (1..5u8).prop_map(Step::RejectWatches),
        3 => time().prop_map(Step::DelayHeaders),
        1 => time().prop_map(Step::Throttle),
        2 => (1..6usize).prop_map(Step::Restore),
        10 => select(&[Step::Bookmark, Step::Close, Step::RunOut, Step::Compact, Step::Resync]),
        3 => select(&[Step::Garble, Step::Garble, Step::Garble, Step::RemoveCollection]),
    ]
}

fn run_step(checker: &mut Checker, step: &Step) {
    let server = &mut checker.server;
    let mut interrupt = None;
    match *step {
        Step::Serve(pieces) => {
            for _ in 0..pieces {
                if checker.rig.machine.is_waiting() {
                    checker.pass_until(checker.rig.machine.poll_deadline());
                }
                let Some(reply) = checker.server.reply() else { break };
                checker.send(reply);
            }
        }
        Step::Put(key) => server.put(key, false),
        Step::Delete(key) => server.delete(key),
        Step::Recreate(key) => {
            server.delete(key);
            server.put(key, false);
        }
        Step::PutUndecodable(key) => server.put(key, true),
        Step::Bookmark => interrupt = server.bookmark(),
        Step::Hang(time) => checker.pass_until(checker.rig.now + time),
        // A version check that ends without an error has passed, so it cannot be cut off.
        Step::Close if server.is_checked() => {}
        Step::Close => interrupt = Some(Reply::Ended),
        Step::RunOut if server.is_watched() => {
            checker.pass_until(checker.watch_ends);
            interrupt = checker.server.is_watched().then_some(Reply::Ended);
        }
        Step::RunOut => {}
        Step::Fail(kind) => interrupt = Some(Reply::Failed(error(kind))),
        Step::Reject => interrupt = Some(Reply::Failed(error(ErrorKind::Transport).with_code(500))),
        Step::RejectWatches(watches) => {
            for _ in 0..watches {
                run_step(checker, &Step::Serve(2));
                if checker.server.is_watched() {
                    run_step(checker, &Step::Reject);
                }
            }
        }
        Step::DelayHeaders(time) => {
            for step in [Step::Close, Step::Serve(1), Step::Hang(5 * SECOND)] {
                run_step(checker, &step);
            }
            checker.answer_version_request();
            checker.pass_until(checker.rig.now + time);
        }
        Step::Throttle(delay) => {
            interrupt = Some(Reply::Failed(error(ErrorKind::Throttled).with_retry_after(delay)));
        }
        Step::Garble => {
            interrupt = server.is_watched().then(|| Reply::Failed(error(ErrorKind::Undecodable)));
        }
        Step::Compact => server.oldest = server.version(),
        Step::Restore(versions) => {
            let version = server.version().saturating_sub(versions);
            checker.restore(version);
        }
        Step::RemoveCollection => {
            KEYS.for_each(|key| server.delete(key));
            interrupt = Some(Reply::Failed(error(ErrorKind::Absent)));
        }
        Step::Resync => checker.resync(),
    }
    if let Some(reply) = interrupt.filter(|_| checker.server.is_connected()) {
        checker.send(reply);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// The checker verifies every step, and the rig's replica verifies every event.
    #[test]
    fn under_any_faults_each_event_and_request_is_right_and_the_store_converges(
        setup in setup(), steps in steps(step())
    ) {
        let mut checker = Checker::new(setup);
        steps.0.iter().for_each(|step| run_step(&mut checker, step));
        if checker.has_hidden_restore() {
            checker.resync();
        }
        for step in [Step::Serve(250), Step::RunOut, Step::Serve(250), Step::RunOut, Step::Serve(250)] {
            run_step(&mut checker, &step);
        }
        checker.assert_holds(checker.server.things());
        prop_assert_eq!(checker.rig.status().phase, Phase::Watching);
    }
}
