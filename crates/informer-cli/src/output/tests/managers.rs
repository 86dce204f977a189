//! Who is named for a change, and when nobody is.

use super::super::managers::Managers;
use super::*;

/// An entry of `managedFields`, written at this second, that owns these fields of the spec.
fn entry(manager: &str, second: u8, spec: Value) -> Value {
    let time = format!("2025-01-01T00:00:0{second}Z");
    json!({"manager": manager, "operation": "Update", "time": time, "fieldsV1": {"f:spec": spec}})
}

/// The manager of the whole change, and then that of each field, with `-` for nobody.
fn named(writes: Writes, states: [(Value, &[Value]); 2]) -> String {
    let texts = states.map(|(spec, entries)| {
        json!({"spec": spec, "metadata": {"managedFields": entries}}).to_string()
    });
    let sides = texts.each_ref().map(|text| Some(Json::new(text)));
    let managers = Managers::new(sides, writes);
    let mut names = managers.of_change().unwrap_or("-").to_owned();
    let add = |field: &Field<'_>| {
        names.extend([" ", managers.of_field(field).unwrap_or("-")]);
        Ok(())
    };
    fields::for_each_changed(sides, &Filter::default(), add).unwrap();
    names
}

#[test]
fn a_second_write_in_the_same_second_is_told_by_who_owns_the_field() {
    let port = json!({"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:to": {}}}});
    let entries = [entry("a", 1, json!({"f:ports": {}})), entry("b", 1, port)];
    let spec = |to| json!({"ports": [{"protocol": "TCP", "port": 80, "to": to}]});
    assert_eq!(named(Writes::One, [(spec(1), &entries), (spec(2), &entries)]), "b -");
}

#[test]
fn after_several_writes_each_field_has_its_own_manager() {
    let old = [entry("a", 1, json!({"f:x": {}, "f:y": {}, "f:z": {}}))];
    let new = [entry("a", 2, json!({"f:x": {}})), entry("b", 3, json!({"f:y": {}}))];
    let specs = [json!({"x": [1], "y": 1, "z": 1}), json!({"x": [2], "y": 2})];
    let [before, after] = specs;
    assert_eq!(named(Writes::Any, [(before, &old), (after, &new)]), "- a b -");
}

#[test]
fn a_removal_is_named_only_if_it_is_part_of_a_known_write() {
    let old = [entry("a", 1, json!({"f:x": {}, "f:y": {}}))];
    for (writes, second, expected) in
        [(Writes::One, 1, "- -"), (Writes::One, 2, "a -"), (Writes::Any, 2, "- -")]
    {
        let new = [entry("a", second, json!({"f:x": {}}))];
        let states = [(json!({"x": 1, "y": 1}), &old[..]), (json!({"x": 1}), &new)];
        assert_eq!(named(writes, states), expected);
    }
}

#[test]
fn an_entry_that_only_moved_up_in_its_list_does_not_name_its_owner() {
    let owns = |manager| entry(manager, 1, json!({"f:set": {format!("v:\"{manager}\""): {}}}));
    let (old, new) = ([owns("a"), owns("b")], [owns("b")]);
    let states = [(json!({"set": ["a", "b"]}), &old[..]), (json!({"set": ["b"]}), &new)];
    assert_eq!(named(Writes::One, states), "- - -");
}

#[test]
fn a_shared_field_an_owner_that_has_not_written_and_a_placeholder_name_nobody() {
    let x = json!({"f:x": {}});
    for entries in [
        vec![entry("a", 1, x.clone()), entry("b", 1, x.clone())],
        vec![entry("a", 1, x.clone()), entry("b", 2, json!({"f:y": {}}))],
        vec![entry("before-first-apply", 1, x.clone())],
        vec![json!(7), json!({"fieldsV1": [], "manager": {}})],
        vec![],
    ] {
        let states = [(json!({"x": 1}), &entries[..]), (json!({"x": 2}), &entries)];
        assert_eq!(named(Writes::One, states), "- -", "{entries:?}");
    }
}
