//! Proving that a source is current.

use super::*;

impl Rig {
    fn catch_up(&mut self, ticket: u64) -> &mut Self {
        self.machine.handle_catch_up(ticket, self.now);
        self.pass(Duration::ZERO)
    }

    #[track_caller]
    pub(super) fn answers_version(&mut self, version: &str) -> &mut Self {
        self.expect("version").input(Input::Version(version.to_owned()))
    }

    #[track_caller]
    fn has_served(&mut self, ticket: u64) -> &mut Self {
        assert_eq!(self.status().caught_up, ticket);
        self
    }
}

#[test]
fn a_source_at_the_servers_version_is_current_at_once() {
    let mut rig = Rig::watching("a@1");
    rig.catch_up(1).has_served(0).answers_version("10").has_served(1).expect("watch 10").heard("");
    assert!(rig.timeout > 3 * SECOND);
}

#[test]
fn a_short_watch_brings_the_bookmark_that_proves_it_with_no_list() {
    let mut rig = Rig::watching("a@1");
    rig.catch_up(1).answers_version("20").expect("watch 10");
    assert_eq!(rig.timeout, 3 * SECOND);
    rig.open().modify("a@15").bookmark("19").has_served(0).bookmark("20").has_served(1);
    rig.pass(3 * SECOND).expect("nothing").end().expect("watch 20");
    assert!(rig.timeout > 3 * SECOND && rig.status().relists == 0);
}

#[test]
fn with_no_bookmark_a_list_proves_it_and_reports_only_differences() {
    let mut rig = Rig::watching("a@1 b@2");
    rig.catch_up(1).answers_version("20").expect("watch 10").open();
    rig.pass(2399 * MILLI).expect("nothing").pass(MILLI).expect("list 500").has_served(0);
    rig.list("a@1 c@12", "20").has_served(1).heard("Deleted b (relist), Added c (relist)");
}

#[test]
fn after_two_waits_in_vain_it_lists_at_once_and_tries_again_every_ninth_time() {
    let mut rig = Rig::watching("a@1");
    let waited = (1..=21).filter(|ticket| {
        let version = (10 + ticket).to_string();
        let waits =
            rig.pass(SECOND).catch_up(*ticket).answers_version(&version).request() != "list 500";
        if waits {
            rig.open().pass(2400 * MILLI).expect("list 500");
        }
        rig.list("a@1", &version).has_served(*ticket).expect(&format!("watch {version}")).open();
        waits
    });
    assert_eq!(waited.collect::<Vec<_>>(), [1, 2, 11, 20]);
}

#[test]
fn a_source_that_cannot_tell_its_version_lists() {
    for kind in [ErrorKind::Unsupported, ErrorKind::Invalid, ErrorKind::Refused] {
        let mut rig = Rig::watching("a@1");
        rig.catch_up(1).expect("version").fail(kind).expect("list 500").list("a@1", "10");
        rig.has_served(1).heard("");
    }
    for version in ["", "0", "opaque"] {
        Rig::watching("a@1").catch_up(1).answers_version(version).has_served(0).expect("list 500");
    }
}

#[test]
fn only_a_check_or_a_list_that_starts_after_the_request_serves_it() {
    let mut rig = Rig::new(paged());
    rig.expect("list 500").catch_up(1).list("a@1", "10").has_served(0).expect("version");
    rig.catch_up(2).catch_up(3).input(Input::Version("10".into())).has_served(1);
    // The later two share one check, a second after the first.
    rig.expect("watch 10").open().pass(SECOND - MILLI).expect("nothing").pass(MILLI);
    rig.answers_version("10").has_served(3);
}

#[test]
fn a_failed_check_backs_off_and_a_server_that_went_back_is_listed() {
    let mut rig = Rig::watching("a@1");
    rig.catch_up(1).expect("version").fail(ErrorKind::Transport).catch_up(2);
    assert!(rig.machine.is_waiting());
    rig.wait();
    rig.expect("check 10").end().expect("watch 10").open().pass(SECOND).answers_version("7");
    rig.has_served(0).retries("list 500").list("a@1", "7").has_served(2);
}

#[test]
fn an_absent_collection_is_asked_at_once_whatever_its_backoff() {
    let mut rig = Rig::of(SourceSpec { optional: true, ..spec() }, paged());
    rig.expect("list 500");
    (0..10).for_each(|_| _ = rig.fail(ErrorKind::Absent).retries("list 500"));
    rig.catch_up(1).fail(ErrorKind::Absent).has_served(0).pass(Duration::ZERO).expect("list 500");
    rig.fail(ErrorKind::Absent).has_served(1).pass(2 * SECOND).expect("nothing");
    rig.catch_up(2).expect("list 500").fail(ErrorKind::Absent).has_served(2);
}

#[test]
fn a_list_that_may_be_stale_serves_no_catch_up() {
    let mut rig = Rig::new(Settings::default().list_mode(ListMode::Cached));
    rig.expect("list 500 stale").catch_up(1).fail(ErrorKind::Transport).retries("list 500");
}
