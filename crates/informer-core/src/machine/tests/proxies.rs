//! Proxies that drop a streaming list's end marker, or hold back a watch's headers.

use super::*;

const REPLACED: &str = "Error: cannot watch pods: a watch got no answer and was replaced";
const NO_ANSWER: &str = "Error: cannot watch pods: the server sent nothing for 20s";

fn open_stream() -> Rig {
    let mut rig = Rig::new(Settings::default());
    rig.expect("stream").open();
    rig
}

#[test]
fn creations_at_any_rate_do_not_keep_a_stream_without_its_end_marker_alive() {
    for millis in [5, 200, 1000, 3000, 4900, 7000, 9900] {
        for initial in ["", "a@1 b@2", "a@2 b@1"] {
            let (mut rig, mut asked) = (open_stream(), 0);
            let start = rig.add(initial).now;
            for version in 11.. {
                let next = rig.now + millis * MILLI;
                if rig.machine.poll_deadline() <= next {
                    break;
                }
                rig.now = next;
                if rig.add(&format!("c{version:05}@{version}")).machine.wants_version() {
                    asked += 1;
                    rig.server_is_at(&version.to_string());
                }
            }
            rig.wait();
            let time = rig.retries("list 500").now - start;
            assert!(time < 26 * SECOND && asked == 1, "{millis}: {time:?}, {asked}");
        }
    }
}

#[test]
fn after_any_live_event_creations_are_no_progress_and_no_version_is_asked_for() {
    let events: [fn(&mut Rig) -> &mut Rig; 3] =
        [|rig| rig.modify("a@10"), |rig| rig.delete("a@10"), |rig| rig.bookmark("10")];
    for event in events {
        let mut rig = open_stream();
        event(rig.add("a@1"));
        for version in 11..14 {
            assert!(
                !rig.pass(3 * SECOND).add(&format!("b{version}@{version}")).machine.wants_version()
            );
        }
        rig.gives_up_after(SECOND).retries("list 500");
    }
}

#[test]
fn a_slow_list_is_not_cut_off_and_costs_a_request_only_if_its_versions_keep_rising() {
    for (rising, requests) in [(true, 1), (false, 0)] {
        let (mut rig, mut asked) = (open_stream(), 0);
        for number in 1..=25 {
            let version = if rising { number } else { 100 - number };
            if rig.pass(3 * SECOND).add(&format!("a{number}@{version}")).machine.wants_version() {
                asked += 1;
                rig.server_is_at("100");
            }
        }
        assert_eq!((rig.list_end("100").take_events().len(), asked), (25, requests));
    }
}

/// Its first watch got no headers for five seconds, and a trial watch has just replaced it.
fn on_trial() -> Rig {
    let mut rig = Rig::new(paged());
    assert!(
        !rig.list("", "10").expect("watch 10").pass(5 * SECOND - MILLI).machine.wants_version()
    );
    assert_eq!(rig.pass(MILLI).server_is_at("15").expect("watch 10").timeout, 5 * SECOND);
    rig
}

/// It knows that a proxy holds back headers, and has just asked for a watch.
fn behind_proxy() -> Rig {
    let mut rig = on_trial();
    rig.pass(5 * SECOND).open().end().expect("check 10").end().expect("watch 10");
    rig
}

#[test]
fn a_proxy_that_holds_back_headers_causes_no_error_no_staleness_and_no_wait() {
    let mut rig = behind_proxy();
    for _ in 0..20 {
        for _ in 0..rig.timeout.as_secs() {
            assert_eq!((rig.status().phase, rig.stale_for()), (Phase::Watching, None));
            assert!(!rig.pass(SECOND).machine.wants_version());
        }
        rig.open().end().expect("check 10").end().expect("watch 10").heard("");
    }
    rig.pass(7 * SECOND).open().add("a@16").heard("Added a (watch)");
    rig.pass(8 * SECOND).end().expect("watch 16");
    assert_eq!((rig.timeout, rig.status().reconnects), (15 * SECOND, 0));
}

#[test]
fn behind_such_a_proxy_a_resumed_watch_ends_the_staleness_without_its_headers() {
    let mut rig = behind_proxy();
    rig.pass(3 * SECOND).open().end().heard("").retries("check 10").end().expect("watch 10");
    assert!(rig.stale_for().is_some());
    assert_eq!(rig.pass(SECOND).stale_for(), None);
}

#[test]
fn a_login_behind_such_a_proxy_still_makes_the_store_stale() {
    let mut rig = behind_proxy();
    for _ in 0..60 {
        rig.machine.handle_hold(rig.now);
        assert!(rig.pass(SECOND - MILLI).stale_for().is_some());
    }
}

#[test]
fn a_black_hole_is_found_after_twenty_seconds_whatever_else_is_answered() {
    on_trial().gives_up_after(15 * SECOND).heard(NO_ANSWER);

    let mut rig = behind_proxy();
    assert_eq!(rig.gives_up_after(20 * SECOND).heard(NO_ANSWER).stale_for(), Some(20 * SECOND));
    assert!(rig.retries("check 10").end().pass(4 * SECOND).stale_for().is_some());

    let mut rig = Rig::new(paged());
    rig.list("", "10").expect("watch 10").pass(5 * SECOND);
    rig.machine.handle_version(Err(error(ErrorKind::Unsupported)), rig.now);
    assert!(!rig.machine.wants_version());
    rig.gives_up_after(15 * SECOND).heard(NO_ANSWER);
}

#[test]
fn a_watch_whose_own_connection_is_dead_is_replaced_and_reported() {
    let mut rig = on_trial();
    rig.open().pass(SECOND).heard(REPLACED);
    assert_eq!((rig.status().phase, rig.status().reconnects), (Phase::Watching, 1));
    assert!(rig.pass(4 * SECOND).end().end().expect("watch 10").timeout >= 90 * SECOND);

    on_trial().open().add("a@15").heard(&format!("{REPLACED}, Added a (watch)"));
    // A change that is newer than the trial says nothing about the watch before it.
    on_trial().open().add("a@16").pass(SECOND).heard("Added a (watch)");
}

#[test]
fn watches_are_long_again_once_headers_come_without_an_event() {
    let mut rig = behind_proxy();
    rig.open().pass(15 * SECOND).end().expect("check 10").end().expect("watch 10").heard("");
    assert!(rig.timeout >= 90 * SECOND);
}

#[test]
fn a_login_postpones_the_trial_of_an_unanswered_watch_by_as_long_as_it_took() {
    let mut rig = Rig::new(paged());
    rig.list("", "10").expect("watch 10").pass(3 * SECOND);
    rig.machine.handle_hold(rig.now);
    assert!(!rig.pass(5 * SECOND - MILLI).machine.wants_version());
    assert!(rig.pass(MILLI).machine.wants_version());
}

#[test]
fn a_login_does_not_make_an_open_watch_stale() {
    let mut rig = Rig::watching("a@1");
    rig.pass(2 * SECOND);
    rig.machine.handle_hold(rig.now);
    assert_eq!(rig.stale_for(), None);
}

#[test]
fn a_version_that_comes_after_the_watchs_headers_starts_no_trial() {
    let mut rig = Rig::new(paged());
    assert!(rig.list("", "10").expect("watch 10").pass(5 * SECOND).machine.wants_version());
    rig.open();
    rig.machine.handle_version(Ok("15".into()), rig.now);
    rig.expect("nothing");
}

#[test]
fn the_version_is_asked_for_once_versions_have_risen_for_half_the_idle_timeout() {
    for (falls, asks_at) in [(false, 5), (true, 7)] {
        let mut rig = open_stream();
        let asks = |second: &u32| {
            let version = if falls && *second == 2 { 1 } else { 10 + second };
            rig.pass(SECOND).add(&format!("a{second}@{version}")).machine.wants_version()
        };
        assert_eq!((1..20).find(asks), Some(asks_at));
    }
}
