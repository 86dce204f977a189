//! Resyncs from the server, on demand and periodic.

use super::*;
use crate::Resync;

fn periodic() -> Rig {
    Rig::watching_with(paged().resync_every(MINUTE, Resync::FromServer), "a@1~1")
}

#[test]
fn a_resync_lists_at_once_reports_differences_and_replays_the_rest() {
    let mut rig = Rig::watching("a@1~1 b@2~2 c@3~3");
    rig.resync(7).expect("list 500");
    assert_eq!((rig.status().resyncs_served, rig.stale_for()), (0, Some(Duration::ZERO)));
    rig.list("a@1~1 b@11~4 d@12~5", "12").expect("watch 12");
    rig.heard("Deleted c (relist), Modified b (relist), Added d (relist), Modified a (resync)");
    assert_eq!(rig.status().resyncs_served, 7);
}

#[test]
fn a_resync_finds_a_change_behind_an_equal_version() {
    let mut rig = Rig::watching("a@1~1 b@2=2");
    rig.resync(1).list("a@1~3 b@2=4", "10");
    rig.heard("Modified a (relist), Modified b (resync)").holds("a=3, b=4");
}

#[test]
fn a_resync_replays_an_object_that_is_readable_again_once() {
    let mut rig = Rig::watching("a@1~1");
    rig.modify("a@11!").holds("a=1").resync(1).list("a@1~1", "10").heard("Modified a (resync)");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_list_that_began_before_the_demand_does_not_serve_it() {
    let mut rig = Rig::new(paged());
    rig.expect("list 500").resync(1).resync(2).expect("nothing").list("a@1~1", "10");
    assert_eq!(rig.heard("Added a (initial)").expect("list 500").status().resyncs_served, 0);
    rig.list("a@1~1", "10").heard("Modified a (resync)").expect("watch 10");
    assert_eq!(rig.status().resyncs_served, 2);

    let mut rig = Rig::new(Settings::default());
    rig.expect("stream").open().resync(1).expect("nothing").list_end("10").expect("stream");
    assert_eq!(rig.open().list_end("10").expect("nothing").status().resyncs_served, 1);
}

#[test]
fn a_resync_waits_out_a_backoff_and_outlives_a_failed_list() {
    let mut rig = Rig::watching("a@1~1");
    rig.fail(ErrorKind::Transport).resync(1).retries("list 500");
    rig.fail(ErrorKind::Transport).retries("list 500").take_events();
    rig.list("a@1~1", "10").heard("Modified a (resync)");
}

#[test]
fn a_resync_does_not_wait_for_a_pause_or_a_check() {
    let mut rig = Rig::watching("");
    rig.fail(ErrorKind::Transport).retries("check 10").resync(1).expect("list 500");
    rig.list("", "10").open().pass(SECOND).end().resync(2).expect("list 500");
}

#[test]
fn a_periodic_resync_is_on_time_on_a_quiet_cluster_and_on_a_busy_one() {
    let mut rig = periodic();
    rig.pass(MINUTE - MILLI).expect("nothing").pass(MILLI).expect("list 500");
    rig.list("a@1~1", "10").heard("Modified a (resync)").expect("watch 10").open();
    for version in 11..70 {
        rig.pass(SECOND).modify(&format!("a@{version}~1")).expect("nothing").take_events();
    }
    rig.pass(SECOND).expect("list 500").list("a@69~1", "69").heard("Modified a (resync)");
}

#[test]
fn a_relist_neither_replays_nor_puts_off_the_periodic_resync() {
    let mut rig = periodic();
    let due = rig.now + MINUTE;
    rig.pass(30 * SECOND).expire().list("a@1~1", "11").heard("").expect("watch 11").open();
    let rest = due - rig.now;
    rig.pass(rest - MILLI).expect("nothing").pass(MILLI).expect("list 500");
}

#[test]
fn a_resync_that_falls_due_does_not_prove_a_young_watch() {
    let mut rig = Rig::watching_with(paged().resync_every(SECOND, Resync::FromServer), "");
    rig.fail(ErrorKind::Invalid).retries("check 10").end().open().pass(600 * MILLI);
    assert!(rig.expect("list 500").status().refusal.is_some());
}

#[test]
fn the_shortest_period_counts() {
    let mut rig = periodic();
    rig.pass(50 * SECOND);
    for period in [30 * SECOND, 2 * MINUTE] {
        rig.machine.handle_period(period, rig.now);
    }
    for time in [10 * SECOND, 30 * SECOND] {
        rig.pass(time - MILLI).expect("nothing").pass(MILLI).expect("list 500");
        rig.list("", "10").expect("watch 10").open();
    }
    rig.machine.handle_period(5 * SECOND, rig.now);
    rig.pass(5 * SECOND - MILLI).expect("nothing").pass(MILLI).expect("list 500");
}

#[test]
fn a_period_starts_with_the_first_sync() {
    let mut rig = Rig::new(paged());
    rig.machine.handle_period(5 * SECOND, rig.now);
    rig.pass(10 * SECOND).list("", "10").expect("watch 10").open();
    rig.pass(5 * SECOND - MILLI).expect("nothing").pass(MILLI).expect("list 500");
}
