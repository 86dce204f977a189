//! When events merge, and into what.

use super::*;

impl Rig {
    /// Holds these objects, and has just told its subscriber that it is merging.
    fn merging(keys: &str) -> Self {
        let mut rig = Self::new(0);
        rig.put(keys, Cause::Initial).read();
        assert_eq!(rig.push(bookmark(0)).pop().unwrap().to_string(), "Merging");
        rig
    }

    fn put(&mut self, keys: &str, cause: Cause) -> &mut Self {
        for key in keys.split_whitespace() {
            let event = self.write(key, cause);
            self.push(event);
        }
        self
    }

    fn delete(&mut self, key: &str, cause: Cause) -> &mut Self {
        self.push(Event::Deleted { last: self.store.0[key].clone(), cause })
    }

    fn replay(&mut self, key: &str) -> &mut Self {
        self.push(Event::replay(&self.store.0[key]))
    }

    /// Takes every event, after which the subscriber must agree with the store.
    fn read(&mut self) -> String {
        let events = joined(std::iter::from_fn(|| self.pop()));
        assert_eq!(
            (self.subscriber.values(), self.backlog.is_merging()),
            (self.store.values(), false)
        );
        events.trim_start_matches("Bookmark 0").trim_start_matches(", ").to_owned()
    }
}

#[test]
fn events_are_exact_up_to_the_limit_and_again_once_the_subscriber_has_caught_up() {
    let mut rig = Rig::new(2);
    assert!(!rig.put("a a", Cause::Watch).backlog.is_merging());
    assert_eq!(rig.put("a a a", Cause::Watch).backlog.len(), 4);
    assert_eq!(rig.read(), "Added a (watch), Modified a (watch), Merging, Modified a (watch)");
    assert_eq!(rig.put("a a", Cause::Watch).read(), "Modified a (watch), Modified a (watch)");
}

#[test]
fn lists_and_resyncs_merge_only_beyond_four_times_the_store() {
    let mut rig = Rig::new(3);
    rig.put("a b c d e", Cause::Initial).put("a a", Cause::Watch);
    (5..=3 + 4 * 5).for_each(|_| _ = rig.replay("a"));
    assert!(!rig.push(bookmark(1)).backlog.is_merging());
    assert!(rig.replay("a").backlog.is_merging());
}

#[test]
fn synced_never_starts_the_merging() {
    let mut rig = Rig::new(0);
    rig.put("a a a a a", Cause::Initial).push(Event::Synced);
    assert!(!rig.backlog.is_merging());
}

#[test]
fn an_unseen_add_and_delete_cancel_out() {
    let mut rig = Rig::merging("");
    assert_eq!(rig.put("a a b", Cause::Watch).delete("a", Cause::Watch).read(), "Added b (watch)");
}

#[test]
fn a_delete_and_then_an_add_stay_both() {
    let mut rig = Rig::merging("a");
    for _ in 0..3 {
        rig.put("a", Cause::Watch).delete("a", Cause::Relist).put("a", Cause::Relist);
    }
    assert_eq!(rig.read(), "Deleted a (relist), Added a (relist)");
}

#[test]
fn a_real_change_never_becomes_a_resync() {
    let mut rig = Rig::merging("a b c");
    rig.put("a d", Cause::Watch).replay("a").replay("d").replay("b").replay("c").replay("c");
    let expected = "Modified a (watch), Added d (watch), Modified b (relist), Modified c (resync)";
    assert_eq!(rig.put("b", Cause::Relist).read(), expected);
}

#[test]
fn an_object_that_was_out_of_sight_and_then_went_is_reported_as_gone() {
    let mut rig = Rig::merging("a b");
    rig.delete("a", Cause::Unwatched).put("a", Cause::Initial).delete("a", Cause::Watch);
    rig.delete("b", Cause::Watch).put("b", Cause::Watch).delete("b", Cause::Unwatched);
    assert_eq!(rig.read(), "Deleted a (watch), Deleted b (watch)");
}

#[test]
fn only_the_latest_bookmark_and_error_are_kept_and_a_key_keeps_its_place() {
    let mut rig = Rig::merging("");
    rig.put("a", Cause::Initial).push(failure(1)).push(Event::Synced).push(bookmark(2));
    rig.put("b a", Cause::Watch).push(failure(3)).push(bookmark(4));
    assert_eq!(rig.read(), "Added a (initial), Synced, Added b (watch), Error: 3, Bookmark 4");
}

#[test]
fn a_busy_key_that_has_been_taken_goes_to_the_back_of_the_line() {
    let mut rig = Rig::merging("");
    rig.put("a b", Cause::Watch);
    assert_eq!(joined((0..2).filter_map(|_| rig.pop())), "Bookmark 0, Added a (watch)");
    assert_eq!(rig.put("a", Cause::Watch).read(), "Added b (watch), Modified a (watch)");
}

#[test]
fn a_cleared_backlog_is_empty_and_exact() {
    let mut rig = Rig::merging("a");
    rig.backlog.clear();
    assert_eq!((rig.backlog.len(), rig.backlog.is_merging()), (0, false));
}

#[test]
fn a_million_updates_of_a_hundred_keys_leave_a_hundred_events_and_the_final_state() {
    let mut rig = Rig::new(4096);
    let states: Vec<_> = (0..300).map(|n| item(&format!("k{}@{n}={n}", n % 100))).collect();
    let states: Vec<_> = states.into_iter().map(|item| item.decode().unwrap()).collect();
    for object in &states[..100] {
        rig.backlog.push(Event::Added { object: object.clone(), cause: Cause::Initial }, 100);
    }
    for n in 0..1_000_000 {
        let [old, new] = [n, n + 100].map(|n| states[n % 300].clone());
        rig.backlog.push(Event::Modified { old, new, cause: Cause::Watch }, 100);
    }
    assert_eq!(rig.backlog.len(), 100 + 4096 + 1 + 100);
    states[100..200].iter().for_each(|last| _ = rig.store.0.insert(last.into(), last.clone()));
    rig.read();
}
