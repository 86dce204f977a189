//! Starting from a saved state.

use std::time::SystemTime;

use super::*;
use crate::{Checkpoint, Saved, Shard};

impl Rig {
    /// Has loaded `items`, which were saved at version 10 after `last_change`, if that is given.
    fn saved(items: &str, last_change: &str) -> Self {
        Self::new(paged()).load(items, last_change)
    }

    fn load(mut self, items: &str, last_change: &str) -> Self {
        let mut checkpoint = Checkpoint::new(SystemTime::now());
        if !last_change.is_empty() {
            checkpoint = checkpoint.with_resume("10", item(last_change).header().clone());
        }
        let saved = Saved::new(items.split_whitespace().map(item), checkpoint);
        assert!(self.machine.wants_saved_state());
        let mut loaded = saved.decode(self.status()).unwrap();
        loaded.age = MINUTE;
        self.machine.handle_saved(Some(loaded), self.now);
        assert!(!self.machine.wants_saved_state());
        self
    }

    /// Has loaded `a` and `b`, and is replaying the history from before `b@7` on a server at 20.
    fn replaying() -> Self {
        let mut rig = Self::saved("a@3~1 b@7#u~2", "b@7#u~2");
        rig.answers_version("20").expect("watch 6").open().take_events();
        rig
    }

    #[track_caller]
    fn is_saved(&mut self, saved: bool) -> &mut Self {
        assert_eq!((self.status().saved_at.is_some(), self.status().synced), (saved, !saved));
        assert_eq!(self.stale_for().is_some_and(|stale| stale >= MINUTE), saved);
        self
    }
}

#[test]
fn saved_objects_are_added_but_not_synced_and_a_list_reports_the_differences() {
    let mut rig = Rig::saved("a@1 b@2#old c@3 d@4", "");
    rig.heard("Added a (initial), Added b (initial), Added c (initial), Added d (initial)");
    rig.is_saved(true).expect("list 500").fail(ErrorKind::Transport).is_saved(true).take_events();
    rig.retries("list 500").list("a@1 b@12#new c@13 e@14", "20").is_saved(false).heard(
        "Deleted d (relist), Deleted b (relist), Added b (relist), Modified c (relist), \
         Added e (relist)",
    );
    assert_eq!(rig.status().relists, 0);
}

#[test]
fn a_history_with_the_last_change_is_resumed_and_synced_once_it_has_caught_up() {
    let mut rig = Rig::replaying();
    rig.modify("b@7#u~2").add("c@8").bookmark("8").delete("c@9").heard("").is_saved(true);
    rig.delete("a@15~1").heard("Deleted a (watch)").is_saved(true);
    rig.pass(2 * SECOND).is_saved(true).bookmark("20").is_saved(false).expect("nothing");
    rig.pass(SECOND).end().expect("watch 20");
}

#[test]
fn a_server_at_the_saved_version_still_has_to_show_the_last_change() {
    let mut rig = Rig::saved("a@10~1", "a@10~1");
    rig.answers_version("10").is_saved(true).expect("watch 9").open().take_events();
    rig.add("a@10~1").is_saved(false).heard("").expect("nothing");

    let mut rig = Rig::saved("a@3~1", "b@10~2");
    rig.answers_version("10").expect("watch 9").open().delete("b@10~2").is_saved(false);
    rig.holds("a=1");
}

#[test]
fn any_other_history_leads_to_a_list_with_no_event_and_no_error() {
    let histories: [fn(&mut Rig) -> &mut Rig; 13] = [
        |rig| rig.modify("b@7#other~2"),
        |rig| rig.modify("b@7#u~9"),
        |rig| rig.modify("a@7#u~2"),
        |rig| rig.modify("b@12#u~2"),
        |rig| rig.delete("b@7#u~2"),
        |rig| rig.bookmark("10"),
        |rig| rig.modify("b@7#u~2").modify("a@8~5"),
        |rig| rig.modify("b@7#u~2").delete("a@8~1"),
        |rig| rig.modify("b@7#u~2").add("c@8").add("d@11"),
        |rig| rig.modify("b@7#u~2").add("c@10"),
        |rig| rig.modify("b@7#u~2").bookmark("opaque"),
        |rig| rig.fail(ErrorKind::Expired),
        |rig| rig.pass(2400 * MILLI),
    ];
    for history in histories {
        let mut rig = Rig::replaying();
        history(&mut rig).expect("list 500").heard("").is_saved(true);
        rig.list("a@3~1", "20").heard("Deleted b (relist)").is_saved(false).expect("watch 20");
        assert!(rig.status().last_error.is_none());
    }
}

#[test]
fn a_replay_that_breaks_starts_again_from_before_the_last_change() {
    let mut rig = Rig::replaying();
    rig.modify("b@7#u~2").add("c@8").fail(ErrorKind::Transport).retries("check 10").end();
    rig.expect("watch 6").open().modify("b@7#u~2").bookmark("20").is_saved(false);
}

#[test]
fn a_server_that_is_behind_the_saved_version_or_cannot_tell_its_own_is_listed() {
    let mut rig = Rig::saved("a@7", "a@7");
    rig.answers_version("9").retries("list 500").take_events();
    rig.list("a@7", "9").heard("Modified a (relist)");
    let mut rig = Rig::saved("a@7", "a@7");
    rig.expect("version").fail(ErrorKind::Unsupported).expect("list 500");
}

#[test]
fn a_last_change_that_gives_no_start_for_a_watch_is_not_resumed() {
    for last_change in ["a", "a@opaque", "a@1", "a@11"] {
        Rig::saved("a@1", last_change).expect("list 500");
    }
    Rig::saved("a@2", "a@2").answers_version("20").expect("watch 1");
}

#[test]
fn a_list_after_a_saved_state_is_never_from_a_cache_that_may_be_behind() {
    Rig::new(Settings::default().list_mode(ListMode::Cached)).load("a@1", "").expect("list 500");
}

#[test]
fn another_shards_changes_play_no_part_in_the_replay() {
    let shard = Some(Shard::by_namespace(6, 10).unwrap());
    let mut rig = Rig::of(SourceSpec { shard, ..spec() }, paged()).load("a/x@7", "a/x@7");
    rig.answers_version("12").expect("watch 6").open().add("a/x@7 foobar/y@8").is_saved(true);
    rig.add("foobar/z@12").is_saved(false).holds("a/x=0");
}

#[test]
fn a_collection_that_is_gone_drops_its_saved_objects() {
    let mut rig = Rig::saved("a@7", "a@7");
    rig.expect("version").fail(ErrorKind::Absent).holds("");
    assert!(!rig.status().is_readable());
    let mut rig = Rig::of(SourceSpec { optional: true, ..spec() }, paged()).load("a@7", "a@7");
    rig.take_events();
    rig.expect("version").fail(ErrorKind::Absent).heard("Deleted a (relist)").is_saved(false);
}

#[test]
fn a_saved_state_with_a_bad_a_repeated_or_a_foreign_object_is_refused_whole() {
    let rig = Rig::of(SourceSpec { scope: Scope::all().in_namespace("n"), ..spec() }, paged());
    for (items, key) in [("n/a n/b!", "n/b"), ("n/a n/b n/a", "n/a"), ("n/a o/b", "o/b")] {
        let saved = Saved::new(items.split(' ').map(item), Checkpoint::new(SystemTime::now()));
        assert_eq!(saved.decode(rig.status()).err().unwrap().key().unwrap(), key);
    }
}
