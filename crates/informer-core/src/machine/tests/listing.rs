//! Streaming lists, paged lists, and the fallback from streaming to pages.

use super::*;
use crate::list_watch::RetryAtOnce;

const CUT: &str = "Error: cannot list pods: the answer ended before the list did";

fn streaming() -> Rig {
    let mut rig = Rig::new(Settings::default());
    rig.expect("stream");
    rig
}

#[test]
fn a_streaming_list_comes_first_and_goes_on_as_the_watch() {
    let mut rig = streaming();
    rig.open().add("b@2=2 a@1=1").bookmark("9").heard("");
    assert_eq!((rig.status().phase, rig.status().synced), (Phase::Listing, false));
    rig.list_end("10").heard("Added a (initial), Added b (initial)").expect("nothing");
    assert_eq!((rig.status().phase, rig.status().synced), (Phase::Watching, true));
    assert_eq!((rig.status().listed, rig.status().relists, rig.stale_for()), (2, 0, None));
    assert_eq!(rig.status().resource_version(), Some("10"));
    rig.modify("a@11=3").heard("Modified a (watch)").holds("a=3, b=2");
}

#[test]
fn changes_before_the_end_marker_are_part_of_the_list() {
    let mut rig = streaming();
    rig.open().add("a@1=1 b@2 c@3").modify("a@4=2").delete("b@5").list_end("10");
    rig.heard("Added a (initial), Added c (initial)").holds("a=2, c=0");
    rig.fail(ErrorKind::Expired).retries("stream").take_events();
    rig.open().add("a@4=2 c@3").delete("c@11").list_end("12").heard("Deleted c (relist)");
}

#[test]
fn a_server_without_streaming_lists_is_paged_at_once_and_not_asked_again() {
    let mut rig = streaming();
    rig.fail(ErrorKind::Unsupported)
        .expect("list 500")
        .list("a@1", "10")
        .heard("Added a (initial)");
    assert!(rig.status().last_error.is_none());
    for _ in 0..300 {
        rig.expect("watch 10").expire().list("a@1", "10");
    }
}

#[test]
fn a_stream_that_is_found_invalid_is_paged_at_once_and_tried_again_next_time() {
    for is_open in [false, true] {
        let mut rig = streaming();
        if is_open {
            rig.open();
        }
        assert!(!rig.fail(ErrorKind::Invalid).expect("list 500").status().synced);
        rig.list("a@1", "10").heard("Added a (initial)");
        assert!(rig.status().last_error.is_none());
        rig.expect("watch 10").fail(ErrorKind::Expired).retries("stream");
    }
}

#[test]
fn streams_that_never_complete_are_tried_ever_more_seldom_until_one_does() {
    let faults: [fn(&mut Rig); 4] = [
        |rig| _ = rig.open().end().retries("list 500"),
        |rig| _ = rig.open().gives_up_after(10 * SECOND).retries("list 500"),
        |rig| _ = rig.gives_up_after(20 * SECOND).retries("list 500"),
        |rig| _ = rig.fail(ErrorKind::Invalid).expect("list 500"),
    ];
    for fault in faults {
        let (mut rig, mut streamed) = (Rig::new(Settings::default()), Vec::new());
        for list in 0..602 {
            if rig.request() == "stream" {
                streamed.push(list);
                fault(&mut rig);
            }
            rig.list("", "10").fail(ErrorKind::Expired).wait();
        }
        assert_eq!(streamed, [0, 1, 6, 23, 88, 345]);
        rig.expect("stream").open().list_end("10").fail(ErrorKind::Expired).retries("stream");
        fault(&mut rig);
        rig.list("", "10").fail(ErrorKind::Expired).retries("stream");
    }
}

/// Waits for the next list, and returns the version that a cache must have to answer it.
fn min_version(rig: &mut Rig) -> Option<String> {
    if rig.machine.is_waiting() {
        rig.wait();
    }
    let Some(Request::List(request)) = rig.machine.poll_request() else { panic!("no list") };
    request.min_version().map(str::to_owned)
}

#[test]
fn a_cache_may_serve_a_relist_from_our_version_after_one_410_and_otherwise_only_if_current() {
    let (ours, current) = (Some("10".to_owned()), Some(String::new()));
    let synced = || {
        let mut rig = streaming();
        assert_eq!(min_version(rig.fail(ErrorKind::Unsupported)), None);
        rig.list("", "10").open();
        rig
    };
    let mut rig = synced();
    assert_eq!(min_version(rig.fail(ErrorKind::Expired)), ours);
    assert_eq!(min_version(rig.list("", "10").open().fail(ErrorKind::Expired)), current);
    assert_eq!(min_version(rig.list("", "10").open().pass(SECOND).fail(ErrorKind::Expired)), ours);
    assert_eq!(min_version(rig.fail(ErrorKind::Transport)), None);

    assert_eq!(min_version(synced().resync(1)), current);
    assert_eq!(min_version(synced().fail(ErrorKind::Expired).resync(1)), current);
    assert_eq!(min_version(synced().fail(ErrorKind::VersionTooNew)), None);
    assert_eq!(min_version(Rig::watching("").fail(ErrorKind::Expired)), None);

    let mut rig = synced();
    for _ in 0..2 {
        rig.fail_with(ErrorKind::Transport, 500).retries("check 10").end();
    }
    assert_eq!(min_version(rig.fail_with(ErrorKind::Transport, 500)), current);
}

#[test]
fn a_failed_streaming_list_is_followed_by_pages_and_tried_again_next_time() {
    let mut rig = streaming();
    rig.open().add("a@1").fail(ErrorKind::Transport).heard("Error: cannot list pods: transport");
    rig.retries("list 500").fail(ErrorKind::Transport).retries("list 500").list("b@2", "10");
    rig.holds("b=0").expect("watch 10").fail(ErrorKind::Expired).retries("stream");
}

#[test]
fn a_streaming_list_that_closes_before_its_end_marker_is_dropped_for_a_paged_one() {
    let mut rig = streaming();
    rig.open().add("a@1").end().heard(CUT);
    rig.retries("list 500").list("b@2", "10").heard("Added b (initial)");
    rig.fail(ErrorKind::Expired).retries("stream");
}

#[test]
fn a_streaming_list_that_stays_open_without_its_end_marker_is_dropped_for_a_paged_one() {
    let mut rig = streaming();
    rig.open().pass(9 * SECOND).add("a@1").pass(5 * SECOND).modify("a@2").bookmark("3");
    rig.gives_up_after(5 * SECOND);
    rig.heard("Error: cannot list pods: the streaming list never came to its end");
    rig.retries("list 500").list("b@2", "10").heard("Added b (initial)");
    rig.fail(ErrorKind::Expired).retries("stream");
}

#[test]
fn a_trickle_of_additions_does_not_keep_a_streaming_list_alive_for_ever() {
    let mut rig = streaming();
    rig.open();
    for _ in 0..rig.timeout.as_secs() + 5 {
        rig.pass(SECOND).add("a@1");
    }
    rig.gives_up_after(5 * SECOND).retries("list 500");
}

#[test]
fn one_cut_does_not_rule_out_streaming_lists_that_have_worked() {
    let mut rig = streaming();
    rig.open().list_end("10").fail(ErrorKind::Expired).retries("stream");
    rig.open().end().retries("list 500").list("", "11").fail(ErrorKind::Expired).retries("stream");
}

#[test]
fn a_streaming_list_that_is_never_accepted_times_out() {
    let mut rig = streaming();
    rig.gives_up_after(20 * SECOND);
    rig.heard("Error: cannot list pods: the server sent nothing for 20s").retries("list 500");
    rig.list("", "10").fail(ErrorKind::Expired).retries("stream");
}

#[test]
fn pages_become_visible_together_and_the_watch_starts_from_the_first() {
    let mut rig = Rig::new(paged().page_size(2));
    rig.expect("list 2").page("a@1 b@2", "10", Some("t")).heard("").expect("list 2 from t");
    assert_eq!((rig.status().listed, rig.status().synced), (2, false));
    rig.list("c@3", "11").heard("Added a (initial), Added b (initial), Added c (initial)");
    assert_eq!((rig.status().listed, rig.status().phase), (3, Phase::Connecting));
    rig.expect("watch 10");
}

#[test]
fn an_empty_token_ends_a_list_and_an_empty_page_does_not() {
    let mut rig = Rig::new(paged());
    rig.page("", "10", Some("t")).expect("list 500 from t");
    rig.page("a@1", "10", Some("")).heard("Added a (initial)").expect("watch 10");
}

#[test]
fn an_expired_page_restarts_the_list_and_nothing_is_inferred_from_it() {
    let mut rig = Rig::watching("a@1 b@2 c@3");
    rig.expire().page("a@1 aa@11", "20", Some("2")).expect("list 500 from 2");
    rig.fail(ErrorKind::Expired).heard("Error: cannot list pods: expired").retries("list 500");
    assert_eq!((rig.status().resource_version(), rig.status().listed), (Some("10"), 0));
    rig.list("b@2 c@3", "21").heard("Deleted a (relist)").expect("watch 21");
}

#[test]
fn tokens_that_keep_expiring_lead_to_one_unpaged_list() {
    let mut rig = Rig::new(paged());
    for _ in 0..2 {
        rig.fail(ErrorKind::Expired).retries("list 500");
        rig.page("", "10", Some("t")).fail(ErrorKind::Transport).retries("list 500");
    }
    rig.page("", "10", Some("t")).fail(ErrorKind::Expired).retries("list 500");
    rig.page("", "10", Some("t")).fail(ErrorKind::Expired).retries("list all");
    rig.list("", "10").holds("").expire();
}

#[test]
fn pages_that_point_in_a_circle_are_an_error() {
    let mut rig = Rig::new(paged());
    rig.page("a@1", "10", Some("t")).page("b@2", "10", Some("u")).page("a@1", "10", Some("t"));
    rig.heard("Error: cannot list pods: the pages point to each other in a circle");
    rig.retries("list 500").page("a@1", "10", Some("t")).expect("list 500 from t");
}

#[test]
fn a_cut_list_changes_nothing() {
    let mut rig = Rig::watching("a@1=1 b@2=2");
    rig.expire().items("a@11=3 c@12").end().heard(CUT).holds("a=1, b=2").retries("list 500");
}

#[test]
fn a_list_that_stalls_times_out_and_gets_longer_each_time() {
    let mut rig = Rig::new(paged());
    rig.expect("list 500").pass(19 * SECOND).items("a@1").gives_up_after(20 * SECOND);
    rig.heard("Error: cannot list pods: the server sent nothing for 20s");
    for seconds in [40, 80, 80] {
        rig.retries("list 500").gives_up_after(seconds * SECOND);
    }
    rig.retries("list 500").list("", "10").holds("").expire().gives_up_after(20 * SECOND);
}

#[test]
fn only_the_first_list_may_come_from_the_servers_cache() {
    let cached = || Settings::default().list_mode(ListMode::Cached);
    let mut rig = Rig::new(cached());
    rig.expect("list 500 stale").list("", "10").expire();

    let mut rig = Rig::new(cached());
    rig.resync(1).fail(ErrorKind::Transport).retries("list 500");
}

#[test]
fn an_entry_without_a_key_is_reported_and_the_list_goes_on() {
    let mut rig = Rig::new(paged());
    rig.input(Input::Part(ListPart::Skipped(error(ErrorKind::Undecodable)))).list("a@1", "10");
    rig.heard("Error: cannot read pods: undecodable, Added a (initial)");
}

#[test]
fn keys_get_the_sources_cluster_and_those_outside_its_scope_are_left_out() {
    let scope = Scope::all().in_cluster("east").in_namespace("shop");
    let outside = "Error: cannot read pods: east|lab/b: it is outside the source's scope";
    let mut rig = Rig::of(SourceSpec { scope, ..spec() }, paged());
    rig.list("shop/a@1 lab/b@2", "10").heard(&format!("{outside}, Added east|shop/a (initial)"));
    rig.open().add("lab/b@11").heard(outside);
    rig.delete("shop/a@12").heard("Deleted east|shop/a (watch)");
}

#[test]
fn a_login_restarts_the_deadline_of_any_request() {
    let held = |rig: &mut Rig| {
        rig.request();
        rig.pass(15 * SECOND);
        rig.machine.handle_hold(rig.now);
        rig.gives_up_after(20 * SECOND);
    };
    held(&mut Rig::new(Settings::default()));
    held(&mut Rig::new(paged()));
    held(Rig::new(paged()).list("", "10"));
    held(Rig::watching("").fail(ErrorKind::Transport).retries("check 10"));
}

#[test]
fn the_time_of_a_login_does_not_count_as_time_spent_streaming() {
    let mut rig = streaming();
    for _ in 0..20 {
        rig.pass(15 * SECOND);
        rig.machine.handle_hold(rig.now);
    }
    rig.open().pass(5 * SECOND).list_end("10").heard("");
    assert_eq!(rig.status().phase, Phase::Watching);
}

#[test]
fn a_source_that_changes_how_it_reads_is_asked_again_at_once_and_no_error_is_reported() {
    let again = || Input::Failed(error(ErrorKind::Undecodable).with_extension(RetryAtOnce));
    let mut rig = streaming();
    rig.fail(ErrorKind::Unsupported).expect("list 500").page("a@1", "9", Some("next"));
    rig.expect("list 500 from next").input(again()).expect("stream").heard("");
    rig.open().add("b@2").list_end("10").heard("Added b (initial)");
    rig.modify("b@11").input(again()).expect("watch 11").heard("Modified b (watch)");
    assert_eq!((rig.status().relists, rig.status().last_error.is_none()), (0, true));
}
