//! Failures: backoff, relists, restores, refusals and absent collections.

use super::*;

/// Answers every request with `answer` for a minute. Returns the waits between the tries.
fn outage(rig: &mut Rig, answer: impl Fn(&mut Rig, &str)) -> Vec<Duration> {
    let (until, mut waits) = (rig.now + MINUTE, Vec::new());
    answer(rig, "watch");
    for requests in 0.. {
        assert!(requests < 30, "too many requests");
        if rig.now >= until {
            break;
        }
        if rig.machine.is_waiting() {
            waits.push(rig.wait());
        }
        let request = rig.request();
        answer(rig, request.split(' ').next().unwrap());
    }
    waits
}

#[track_caller]
fn assert_backs_off(waits: &[Duration]) {
    assert!((6..=9).contains(&waits.len()), "{waits:?}");
    for (wait, most) in waits.iter().zip([800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]) {
        assert!((most * MILLI / 2..most * MILLI).contains(wait), "{waits:?}");
    }
}

#[test]
fn a_minute_of_500s_or_403s_costs_a_few_requests_and_ends_in_recovery() {
    for kind in [ErrorKind::Transport, ErrorKind::Refused, ErrorKind::NotFound] {
        let mut rig = Rig::watching("a@1=1");
        let waits = outage(&mut rig, |rig, _| _ = rig.fail(kind));
        assert!((6..=9).contains(&waits.len()), "{waits:?}");
        assert_eq!(rig.stale_for(), Some(waits.iter().sum()));
        assert_eq!(rig.status().retry_at, Some(rig.machine.poll_deadline()));
        assert_eq!(rig.take_events().len(), waits.len() + 1);
        rig.holds("a=1").retries("check 10").end().expect("watch 10").open().modify("a@11=2");
        assert_eq!(rig.heard("Modified a (watch)").stale_for(), None);
        assert!(rig.status().refusal.is_none());
        assert_eq!(rig.status().last_error().map(Error::kind), Some(kind));
    }
}

#[test]
fn a_minute_of_watches_that_close_at_once_backs_off() {
    let close =
        |rig: &mut Rig, verb: &str| _ = if verb == "watch" { rig.open() } else { rig }.end();
    assert_backs_off(&outage(&mut Rig::watching(""), close));
}

#[test]
fn a_minute_of_429s_obeys_retry_after() {
    let throttled = |delay| Input::Failed(error(ErrorKind::Throttled).with_retry_after(delay));
    let waits = outage(&mut Rig::watching(""), |rig, _| _ = rig.input(throttled(7 * SECOND)));
    assert!(waits.iter().all(|wait| *wait >= 7400 * MILLI), "{waits:?}");
    assert!(waits[0] != waits[1] && waits[1] <= 7800 * MILLI, "{waits:?}");
    assert!(*waits.last().unwrap() > 8 * SECOND, "{waits:?}");

    assert_eq!(Rig::watching("").input(throttled(2 * MINUTE)).wait().as_secs(), 120);
    assert_eq!(Rig::watching("").input(throttled(Duration::MAX)).wait().as_secs(), 3600);
}

#[test]
fn waits_double_up_to_the_cap_and_differ_between_clients() {
    let waits = |seed| {
        let mut rig = Rig::new(paged().seed(seed));
        (0..12).map(|_| rig.fail(ErrorKind::Transport).wait()).collect::<Vec<_>>()
    };
    let clients: Vec<_> = (0..50).map(waits).collect();
    clients.iter().for_each(|waits| assert_backs_off(&waits[..8]));
    let last: BTreeSet<_> = clients.iter().map(|waits| waits[11]).collect();
    assert_eq!(last.len(), 50);
    assert!((15..18).contains(&last.first().unwrap().as_secs()));
    assert!((27..30).contains(&last.last().unwrap().as_secs()));
}

#[test]
fn after_twenty_failures_with_healthy_spells_between_the_last_retry_is_as_quick_as_the_first() {
    let mut rig = Rig::watching("");
    for _ in 0..20 {
        assert!(rig.pass(10 * SECOND).fail(ErrorKind::Transport).wait() < 800 * MILLI);
        rig.expect("check 10").end().expect("watch 10").open();
    }
    assert!(rig.pass(10 * SECOND - MILLI).fail(ErrorKind::Transport).wait() >= 800 * MILLI);
}

#[test]
fn a_healthy_spell_may_span_short_watches_or_end_in_a_resync() {
    let recovered = || {
        let mut rig = Rig::new(paged());
        (0..8).for_each(|_| _ = rig.fail(ErrorKind::Transport).wait());
        rig.list("", "10").open();
        rig
    };
    let mut rig = recovered();
    rig.pass(6 * SECOND).end().retries("check 10").end().open().pass(6 * SECOND);
    assert!(rig.fail(ErrorKind::Transport).wait() < SECOND);
    assert!(recovered().pass(MINUTE).resync(1).fail(ErrorKind::Transport).wait() < SECOND);
}

#[test]
fn a_410_as_an_event_or_as_the_status_leads_to_a_relist() {
    let mut rig = Rig::watching("a@1");
    rig.expire().list("b@11", "20").heard("Deleted a (relist), Added b (relist)");
    rig.expect("watch 20").expire().list("b@11", "30").heard("").expect("watch 30");
    assert_eq!((rig.status().relists, rig.status().reconnects), (2, 2));
}

#[test]
fn relists_back_off_when_every_watch_answers_410() {
    let mut rig = Rig::watching("a@1");
    let waits = outage(&mut rig, |rig, verb| match verb {
        "watch" => _ = rig.open().fail(ErrorKind::Expired),
        "list" => _ = rig.list("a@1", "10"),
        other => panic!("{other}"),
    });
    assert_backs_off(&waits);
    assert_eq!(rig.status().relists, waits.len() as u64);
}

#[test]
fn a_version_that_is_too_large_is_forgotten_and_lower_ones_are_accepted() {
    let mut rig = Rig::watching("a@1~1 b@8~2 c@9~3");
    rig.fail(ErrorKind::Transport).retries("check 10").fail(ErrorKind::VersionTooNew);
    rig.retries("list 500").take_events();
    rig.list("a@1~1 b@8~5 d@2~4", "8").expect("watch 8");
    rig.heard("Deleted c (relist), Modified b (relist), Added d (relist)").holds("a=1, b=5, d=4");
}

#[test]
fn a_server_that_returns_restored_or_without_history_is_listed_without_another_long_wait() {
    let returned = || {
        let mut rig = Rig::watching("a@1");
        outage(&mut rig, |rig, _| _ = rig.fail(ErrorKind::Transport));
        rig.retries("check 10");
        rig
    };
    assert!(returned().fail(ErrorKind::VersionTooNew).wait() < 800 * MILLI);
    let mut rig = returned();
    assert!(rig.end().open().fail(ErrorKind::Expired).wait() < 800 * MILLI);
    rig.expect("list 500").list("a@1", "20").open();
    assert!(rig.fail(ErrorKind::Expired).wait() >= 15 * SECOND);
}

#[test]
fn after_a_restore_an_equal_version_without_a_fingerprint_proves_nothing() {
    let mut rig = Rig::watching("a@8=1");
    rig.fail(ErrorKind::VersionTooNew).retries("list 500");
    rig.fail(ErrorKind::Expired).retries("list 500").take_events();
    rig.list("a@8=2", "8").heard("Modified a (relist)").holds("a=2").expect("watch 8");
    rig.expire().list("a@8=2", "8").heard("").expect("watch 8");
}

#[test]
fn a_relist_that_reveals_a_restore_is_repeated_if_it_relied_on_versions() {
    let mut rig = Rig::watching("a@8=1");
    rig.expire().list("a@8=2", "9").expect("list 500").list("a@8=2", "9");
    rig.heard("Modified a (relist)").holds("a=2").expect("watch 9");
    Rig::watching("a@8~1").expire().list("a@8~1", "9").heard("").expect("watch 9");

    let mut rig = Rig::new(Settings::default());
    rig.open().add("a@8").list_end("10").fail(ErrorKind::Expired).retries("stream");
    rig.open().add("a@8").list_end("9").expect("stream");
}

#[test]
fn a_server_that_cannot_check_versions_is_trusted() {
    for kind in [ErrorKind::Unsupported, ErrorKind::Invalid] {
        let mut rig = Rig::watching("");
        rig.pass(SECOND).end().retries("check 10").fail(kind).expect("watch 10").heard("");
    }
}

#[test]
fn an_unreadable_event_is_fetched_again_and_only_a_second_one_in_that_place_relists() {
    let mut rig = Rig::watching("");
    rig.fail(ErrorKind::Undecodable).retries("check 10").end().open().add("a@11");
    rig.fail(ErrorKind::Undecodable).retries("check 11").fail(ErrorKind::Undecodable);
    rig.retries("check 11").end().open().fail(ErrorKind::Undecodable).retries("list 500");
    rig.list("", "11").open().fail(ErrorKind::Undecodable).retries("check 11");
}

#[test]
fn a_refused_watch_is_one_error_that_carries_the_http_code() {
    let mut rig = Rig::watching("");
    rig.input(Input::Failed(Error::new(ErrorKind::Transport, "Bad Gateway").with_code(502)));
    rig.heard("Error: cannot watch pods: Bad Gateway (HTTP 502)");
}

#[test]
fn a_refusal_is_never_taken_for_an_empty_collection() {
    for kind in [ErrorKind::Refused, ErrorKind::NotFound, ErrorKind::Invalid] {
        let mut rig = Rig::watching("a@1=1");
        rig.expire().fail(kind).retries("list 500").holds("a=1");
        assert!(
            !Rig::of(SourceSpec { optional: true, ..spec() }, paged()).fail(kind).status().synced
        );
    }
}

#[test]
fn a_refusal_counts_after_exactly_five_seconds_and_an_invalid_request_at_once() {
    use ErrorKind::*;
    let verdict = |kind| {
        let mut rig = Rig::new(paged());
        let start = rig.now;
        let time = (0..10).find_map(|_| {
            let time = rig.fail(kind).status().refusal().is_some().then_some(rig.now - start);
            rig.retries("list 500");
            time
        });
        assert!(rig.list("", "10").status().refusal.is_none());
        time
    };
    assert_eq!(verdict(Invalid), Some(Duration::ZERO));
    for kind in [Refused, NotFound, Absent, Panicked, Unsupported] {
        assert_eq!(verdict(kind), Some(5 * SECOND), "{kind:?}");
    }
    for kind in [Transport, Throttled, TimedOut, Expired] {
        assert_eq!(verdict(kind), None, "{kind:?}");
    }
}

#[test]
fn the_patience_with_a_refusal_starts_again_after_any_other_answer() {
    let others: [fn(&mut Rig) -> &mut Rig; 4] = [
        |rig| rig.fail(ErrorKind::Transport),
        |rig| rig.fail(ErrorKind::Absent),
        |rig| rig.list("", "10"),
        |rig| rig.end().open().bookmark("11"),
    ];
    for (case, other) in others.into_iter().enumerate() {
        let mut rig = Rig::of(SourceSpec { optional: true, ..spec() }, paged());
        if case == 3 {
            rig.list("", "10");
        }
        rig.fail(ErrorKind::Refused).wait();
        other(&mut rig).pass(6 * SECOND).fail(ErrorKind::Refused);
        assert!(rig.machine.is_waiting() && rig.status().refusal.is_none(), "case {case}");
    }
}

#[test]
fn a_collection_that_comes_and_goes_is_absent_quietly_and_leaves_no_stale_object() {
    let mut rig = Rig::new(paged());
    for (verb, cause) in [("list", "initial"), ("watch", "relist")] {
        let gone = if verb == "watch" { "Deleted a (relist), " } else { "" };
        rig.fail(ErrorKind::Absent).heard(&format!("{gone}Error: cannot {verb} pods: absent"));
        rig.retries("list 500").fail(ErrorKind::Absent).retries("list 500").heard("").holds("");
        assert_eq!((rig.status().phase, rig.status().synced), (Phase::Absent, verb == "watch"));
        rig.list("a@1", "10").heard(&format!("Added a ({cause})")).expect("watch 10").open();
        assert_eq!(rig.status().phase, Phase::Watching);
    }
}

#[test]
fn an_optional_collection_that_is_absent_is_synced_empty_and_no_error() {
    let mut rig = Rig::of(SourceSpec { optional: true, ..spec() }, paged());
    rig.fail(ErrorKind::Absent).heard("").retries("list 500");
    assert_eq!((rig.status().phase, rig.status().synced), (Phase::Absent, true));
    assert!(rig.stale_for().is_none() && rig.status().last_error.is_none());
    rig.list("a@1", "10").heard("Added a (relist)");
    rig.open().fail(ErrorKind::Absent).heard("Deleted a (relist)").retries("list 500");
    rig.fail(ErrorKind::Transport).heard("Error: cannot list pods: transport");
    assert_eq!((rig.status().phase, rig.stale_for()), (Phase::BackingOff, Some(Duration::ZERO)));
}

#[test]
fn a_replaced_list_watch_is_listed_at_once_and_inherits_no_backoff_and_no_version() {
    let mut rig = Rig::watching("a@1=1 b@2~2");
    (0..8).for_each(|_| _ = rig.fail(ErrorKind::Refused).wait());
    rig.fail(ErrorKind::Refused);
    rig.machine.handle_replacement(rig.now);
    assert!(rig.expect("list 500").status().refusal.is_none());
    assert!(rig.fail(ErrorKind::Transport).wait() < SECOND);
    rig.holds("a=1, b=2").list("a@1=3 b@2~2", "10").heard("Modified a (relist)").holds("a=3, b=2");
}

#[test]
fn three_watches_that_are_rejected_at_one_version_lead_to_a_relist() {
    for (kind, code) in [(ErrorKind::Transport, 500), (ErrorKind::Invalid, 400)] {
        let mut rig = Rig::watching("a@1");
        for version in ["10", "20"] {
            for _ in 0..2 {
                rig.fail_with(kind, code).retries(&format!("check {version}")).end().open();
            }
            rig.fail_with(kind, code).retries("list 500").list("b@11", "20").expect("watch 20");
        }
        assert!(rig.holds("b=0").status().refusal.is_none());
    }
}

#[test]
fn rejections_count_afresh_after_progress_a_whole_watch_or_a_failed_check() {
    let breaks: [fn(&mut Rig); 3] = [
        |rig| _ = rig.add("a@11"),
        |rig| _ = rig.pass(rig.timeout).end().expect("check 10").end().open(),
        |rig| {
            rig.fail(ErrorKind::Transport).retries("check 10").fail_with(ErrorKind::Transport, 500);
            rig.retries("check 10").end().open();
        },
    ];
    for between in breaks {
        let mut rig = Rig::watching("");
        let reject_twice = |rig: &mut Rig| {
            let version = rig.status().resource_version().unwrap().to_owned();
            for _ in 0..2 {
                rig.fail_with(ErrorKind::Transport, 500).retries(&format!("check {version}"));
                rig.end().expect(&format!("watch {version}")).open();
            }
        };
        reject_twice(&mut rig);
        between(&mut rig);
        reject_twice(&mut rig);
    }
}

#[test]
fn watches_that_fail_for_another_reason_than_their_version_never_lead_to_a_relist() {
    use ErrorKind::*;
    let coded =
        [(Transport, 502), (Transport, 503), (Throttled, 429), (Refused, 403), (Invalid, 405)];
    for error in
        coded.map(|(kind, code)| error(kind).with_code(code)).into_iter().chain([error(Transport)])
    {
        let mut rig = Rig::watching("");
        for _ in 0..10 {
            rig.input(Input::Failed(error.clone())).retries("check 10").end().expect("watch 10");
        }
    }
}

#[test]
fn a_relist_for_rejected_watches_outlasts_a_failed_stream_but_not_a_failed_page() {
    let mut rig = Rig::new(Settings::default());
    rig.open().list_end("10");
    for _ in 0..2 {
        rig.fail_with(ErrorKind::Transport, 500).retries("check 10").end();
    }
    rig.fail_with(ErrorKind::Transport, 500).retries("stream");
    rig.fail_with(ErrorKind::Transport, 500).retries("list 500");
    rig.fail_with(ErrorKind::Transport, 500).retries("check 10").end().expect("watch 10");
}
