//! The events that a watch event or a new list produces.

use super::*;
use crate::{Header, Item};

const BAD: &str = "Error: cannot read pods: a: bad";

#[test]
fn a_relist_reports_only_real_differences() {
    let mut rig = Rig::watching("a@1=1 b@2=2 c@3=3 d@4=4");
    rig.expire().list("e@12=5 b@11=6 a@1=1", "20").holds("a=1, b=6, e=5");
    rig.expire().list("f@22 e@21 a@1=1", "30");
    rig.heard("Deleted b (relist), Modified e (relist), Added f (relist)");
}

#[test]
fn a_name_with_a_new_uid_is_deleted_and_then_added() {
    let mut rig = Rig::watching("a#1@1=1");
    rig.expire().list("a#2@1=2", "20").heard("Deleted a (relist), Added a (relist)");
    rig.open().modify("a#3@21=3").heard("Deleted a (watch), Added a (watch)").holds("a=3");
}

#[test]
fn a_relist_does_not_decode_what_it_holds() {
    let mut rig = Rig::watching("a@1=1 b@2~2");
    rig.expire().list("a@1! b@2~2!", "20").heard("").holds("a=1, b=2");
}

#[test]
fn an_item_without_a_version_counts_as_changed_unless_its_fingerprint_is_equal() {
    let mut rig = Rig::watching("a=1 b~2 c~3");
    rig.expire().list("a=1 b~2 c~4", "20").heard("Modified a (relist), Modified c (relist)");
}

#[test]
fn of_two_entries_for_one_key_the_later_counts() {
    let mut rig = Rig::watching("a@1=1 b@2=2");
    rig.expire().list("a@11=3 a@1=1 b@2=2 b@12=4", "20").heard("Modified b (relist)");
}

#[test]
fn a_watch_event_is_judged_by_the_store_and_not_by_its_label() {
    let mut rig = Rig::watching("a@1");
    rig.add("a@11").modify("b@12").modify("b@12").delete("c@13");
    rig.heard("Modified a (watch), Added b (watch)");
}

#[test]
fn a_deletion_without_a_value_or_of_another_uid_carries_the_cached_object() {
    let mut rig = Rig::watching("a@1=1 b#1@2=2");
    rig.input(Input::Event(WatchEvent::Deleted(Item::without_value(Header::new("a")))));
    let events = rig.delete("b#2@12=9").take_events();
    assert_eq!(joined(&events), "Deleted a (watch), Deleted b (watch)");
    assert_eq!(values(events.iter().filter_map(Event::object).cloned()), "a=1, b=2");
}

#[test]
fn one_bad_object_in_a_list_of_a_hundred_is_one_error() {
    let good: String = (1..100).map(|n| format!("o{n}@{n} ")).collect();
    let mut rig = Rig::new(paged());
    let events = rig.list(&format!("{good} a@100!"), "100").expect("watch 100").take_events();
    assert_eq!(joined(events.iter().filter(|event| event.object().is_none())), BAD);
    assert_eq!((rig.replica.0.len(), joined(&rig.undecodable)), (99, "a".to_owned()));
    rig.open().delete("a@101!").heard("");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_bad_modification_keeps_the_last_good_value_and_its_deletion_still_evicts() {
    let mut rig = Rig::watching("a@1=1");
    rig.modify("a@11!").heard(BAD).holds("a=1");
    assert_eq!((rig.status().resource_version(), rig.undecodable.len()), (Some("11"), 1));
    rig.delete("a@12!").heard("Deleted a (watch)").holds("");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_bad_deletion_is_one_error_and_evicts() {
    let mut rig = Rig::watching("a@1=1");
    rig.delete("a@11!").heard(&format!("{BAD}, Deleted a (watch)")).holds("");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_bad_object_is_reported_once_for_each_state() {
    let mut rig = Rig::watching("a@1=1");
    rig.modify("a@11!").heard(BAD).expire().list("a@11!", "20").heard("").holds("a=1");
    assert_eq!(joined(&rig.undecodable), "a");
    rig.open().modify("a@21!").heard(BAD).modify("a@22=2").heard("Modified a (watch)");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_bad_object_with_a_new_uid_takes_the_last_good_value_with_it() {
    let mut rig = Rig::watching("a#1@1=1");
    rig.expire().list("a#2@11!", "20").heard(&format!("Deleted a (relist), {BAD}")).holds("");
}

#[test]
fn a_bad_object_that_a_relist_lacks_is_forgotten() {
    let mut rig = Rig::watching("a@1=1 b@2!");
    rig.modify("a@11!").heard(BAD).expire().list("", "20").heard("Deleted a (relist)");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_bad_object_that_returns_to_its_last_good_state_is_no_change() {
    let mut rig = Rig::watching("a@1~1");
    rig.modify("a@11!").heard(BAD).expire().list("a@1~1", "20").heard("").holds("a=1");
    assert_eq!(joined(&rig.undecodable), "");
}

#[test]
fn a_last_good_value_from_before_a_restore_does_not_hide_a_change_that_reuses_its_version() {
    let mut rig = Rig::watching("a@9=1");
    rig.fail(ErrorKind::VersionTooNew).retries("list 500").list("a@2!", "8").holds("a=1");
    rig.open().modify("a@9=2").heard("Modified a (watch)").holds("a=2");
}
