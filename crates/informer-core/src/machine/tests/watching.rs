//! Following a watch, and what its end leads to.

use super::*;

const AT_ONCE: &str = "Error: cannot watch pods: the watch ended as soon as it began";

#[test]
fn each_change_is_one_event_and_moves_the_version() {
    let mut rig = Rig::watching("a@1=1");
    rig.add("b@11=2").modify("a@12=3").delete("b@13=4");
    let events = rig.take_events();
    assert_eq!(joined(&events), "Added b (watch), Modified a (watch), Deleted b (watch)");
    assert_eq!(values(events.iter().filter_map(Event::object).cloned()), "b=2, a=3, b=4");
    assert_eq!(rig.holds("a=3").status().resource_version(), Some("13"));
}

#[test]
fn a_bookmark_is_no_change_and_the_next_watch_starts_from_it() {
    let mut rig = Rig::watching("a@1");
    let timeout = rig.timeout;
    rig.bookmark("25").bookmark("").heard("Bookmark 25").pass(timeout).end().expect("watch 25");
    assert_eq!((rig.heard("").status().reconnects, rig.stale_for()), (0, None));
}

#[test]
fn a_change_without_a_version_keeps_the_place_to_resume_from() {
    Rig::watching("").add("a").fail(ErrorKind::Transport).retries("check 10");
}

#[test]
fn watch_timeouts_are_spread_over_the_upper_half_of_the_setting() {
    let timeout =
        |seed| Rig::watching_with(paged().watch_timeout(7 * SECOND).seed(seed), "").timeout;
    let timeouts: BTreeSet<_> = (0..40).map(timeout).collect();
    assert_eq!(timeouts, [4, 5, 6, 7].map(Duration::from_secs).into());
}

#[test]
fn a_watch_that_closes_early_resumes_after_a_pause_and_a_version_check() {
    let mut rig = Rig::watching("");
    for version in 11..20 {
        rig.add(&format!("a@{version}")).take_events();
        rig.end().heard("").expect("nothing");
        assert_eq!(
            (rig.status().phase, rig.stale_for()),
            (Phase::BackingOff, Some(Duration::ZERO))
        );
        assert!((400 * MILLI..=800 * MILLI).contains(&rig.wait()));
        assert_eq!((rig.status().phase, rig.status().retry_at), (Phase::Connecting, None));
        rig.expect(&format!("check {version}")).end().expect(&format!("watch {version}")).open();
    }
    assert_eq!((rig.status().reconnects, rig.status().relists), (9, 0));
}

#[test]
fn a_watch_that_ends_at_once_is_a_failure() {
    Rig::watching("").pass(SECOND - MILLI).end().heard(AT_ONCE).retries("check 10");
    Rig::watching("").bookmark("11").end().heard(&format!("Bookmark 11, {AT_ONCE}"));
    Rig::watching("a@10").modify("a@10").end().heard(AT_ONCE);
    Rig::watching("").pass(SECOND).end().heard("").retries("check 10");
    Rig::watching("a@1").delete("b@11").bookmark("12").end().heard("Bookmark 12");
}

#[test]
fn the_age_of_a_streaming_list_does_not_count_for_its_watch() {
    let mut rig = Rig::new(Settings::default());
    rig.open().pass(5 * SECOND).list_end("10").end().heard(AT_ONCE);
}

#[test]
fn a_watch_that_ends_within_a_fiftieth_of_its_timeout_is_on_time() {
    for (early, next) in [(Duration::ZERO, "watch 11"), (MILLI, "nothing")] {
        let mut rig = Rig::watching("");
        let time = rig.timeout - rig.timeout / 50 - early;
        rig.bookmark("11").pass(time).end().expect(next);
    }
}

#[test]
fn a_watch_that_was_silent_to_its_end_is_followed_by_a_version_check() {
    let mut rig = Rig::watching("");
    let timeout = rig.timeout;
    rig.pass(timeout).end().expect("check 10");
    assert_eq!(rig.status().heard_at, Some(rig.now));
    rig.pass(SECOND).end().expect("watch 10").heard("");
    assert_eq!((rig.status().heard_at, rig.stale_for()), (Some(rig.now), None));

    let mut rig = Rig::new(Settings::default());
    let timeout = rig.expect("stream").timeout;
    rig.open().list_end("10").pass(timeout).end().expect("watch 10");
}

#[test]
fn a_watch_that_is_accepted_and_then_silent_for_ever_is_given_up_and_resumed() {
    let mut rig = Rig::watching("");
    let limit = rig.timeout + 20 * SECOND;
    rig.pass(SECOND).bookmark("11").heard("Bookmark 11").gives_up_after(limit - SECOND);
    rig.heard("Error: cannot watch pods: the watch stalled: the server did not end it on time");
    assert_eq!(rig.stale_for(), Some(limit - SECOND));
    rig.retries("check 11").end().expect("watch 11");
}

#[test]
fn a_watch_or_a_check_that_is_never_answered_is_given_up_and_resumed() {
    let mut rig = Rig::new(paged());
    rig.list("", "10").expect("watch 10").gives_up_after(20 * SECOND);
    rig.heard("Error: cannot watch pods: the server sent nothing for 20s");
    rig.retries("check 10").gives_up_after(20 * SECOND);
    rig.heard("Error: cannot list pods: the server sent nothing for 20s");
    rig.retries("check 10").end().expect("watch 10");
    assert_eq!(rig.status().reconnects, 1);
}

#[test]
fn a_login_does_not_extend_a_watch_that_is_open() {
    let mut rig = Rig::watching("");
    let limit = rig.timeout + 20 * SECOND;
    rig.machine.handle_hold(rig.now);
    rig.gives_up_after(limit);
}

#[test]
fn a_watch_that_the_server_does_not_time_is_renewed_quietly() {
    let mut rig = Rig::new(paged());
    let timeout = rig.list("", "10").expect("watch 10").timeout;
    rig.input(Input::Opened { timed_by_server: false }).bookmark("11");
    rig.pass(timeout - MILLI).expect("nothing").pass(MILLI).expect("watch 11").heard("Bookmark 11");
}

#[test]
fn the_store_is_stale_until_a_resumed_watch_has_spoken_or_lasted_a_second() {
    let resumed = || {
        let mut rig = Rig::watching("");
        rig.fail(ErrorKind::Transport).retries("check 10").end().expect("watch 10").open();
        assert_eq!(rig.status().phase, Phase::Watching);
        rig
    };
    let mut rig = resumed();
    assert!(rig.pass(SECOND - MILLI).stale_for().is_some());
    assert_eq!(rig.pass(MILLI).stale_for(), None);
    assert_eq!(resumed().bookmark("11").stale_for(), None);
}

#[test]
fn a_watch_of_the_shortest_timeout_still_ends_the_staleness() {
    let mut rig = Rig::watching_with(paged().watch_timeout(SECOND), "");
    rig.fail(ErrorKind::Transport).retries("check 10").end().expect("watch 10");
    rig.input(Input::Opened { timed_by_server: false }).pass(SECOND).expect("check 10");
    assert_eq!(rig.stale_for(), None);
}

#[test]
fn a_collection_without_a_version_is_listed_after_each_watch() {
    let mut rig = Rig::new(paged());
    rig.list("a@1", "").heard("Added a (initial)").expect("watch ").open().add("a@1 b@7");
    assert_eq!(rig.heard("Added b (watch)").status().resource_version(), None);
    rig.pass(SECOND).end().retries("list 500").list("b@7", "").heard("Deleted a (relist)");
}

#[test]
fn an_answer_that_arrives_while_backing_off_is_ignored() {
    let mut rig = Rig::watching("");
    let until = rig.fail(ErrorKind::Transport).holds("").machine.poll_deadline();
    assert_eq!(rig.add("a@11").end().heard("").machine.poll_deadline(), until);
}

#[test]
fn staleness_counts_from_the_end_of_the_last_watch_if_the_next_never_opens() {
    let mut rig = Rig::watching("");
    let timeout = rig.timeout;
    rig.pass(timeout).end().expect("check 10").gives_up_after(20 * SECOND);
    assert_eq!(rig.stale_for(), Some(20 * SECOND));

    let mut rig = Rig::new(paged());
    rig.list("", "10").pass(5 * SECOND).fail(ErrorKind::Transport);
    assert_eq!(rig.stale_for(), Some(5 * SECOND));
}
