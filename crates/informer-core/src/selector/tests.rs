//! The grammar, the canonical form and the meaning of selectors.

use std::collections::{BTreeMap, HashSet};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn parse(text: &str) -> Selector {
    text.parse().unwrap()
}

#[test]
fn every_spelling_has_one_canonical_text() {
    for (text, canonical) in [
        (" \t\r\n", ""),
        ("b==2, a=1", "a=1,b=2"),
        ("a in (1),a=1,a == 1", "a=1"),
        ("a notin(y,x,y)", "a notin (x,y)"),
        ("! a,b", "!a,b"),
        ("a=,b!=", "a=,b!="),
        ("a in ()", "a="),
        ("a in (,)", "a="),
        ("a in (x,)", "a in (,x)"),
        ("a in (y,,x)", "a in (,x,y)"),
        ("tier in (web,,)", "tier in (,web)"),
        ("a notin (,,)", "a!="),
        ("a in (x,,,)", "a in (,x)"),
        ("in in (in,notin),notin", "in in (in,notin),notin"),
        ("a<9,a>007", "a>7,a<9"),
        ("x-1.example.com/A_b.c=D-e", "x-1.example.com/A_b.c=D-e"),
    ] {
        assert_eq!(parse(text).to_string(), canonical);
        assert_eq!(HashSet::from([parse(text), parse(canonical)]).len(), 1, "{text}");
    }
    assert_eq!(parse(""), Selector::default());
    assert_ne!(parse("a=1"), parse("a!=1"));
}

#[test]
fn errors_point_at_the_fault() {
    for (text, column, why) in [
        ("a=1,", 5, "expected a key, found the end"),
        (",a", 1, r#"expected a key, found ",""#),
        ("!!a", 2, r#"expected a key, found "!""#),
        ("!a=1", 3, r#"expected "," or the end, found "=""#),
        ("a===1", 4, r#"expected a value, found "=""#),
        ("a=1 b=2", 5, r#"expected "," or the end, found "b""#),
        ("a IN (x)", 3, "expected an operator (=, ==, !=, in, notin, >, <)"),
        ("a in x", 6, r#"expected "(", found "x""#),
        ("a in (x", 8, r#"expected "," or ")", found the end"#),
        ("a in (x,,", 10, "expected a value, found the end"),
        ("a>=1", 3, r#"expected an integer, found "=""#),
        ("a>-1", 3, r#"the bound "-1" must be an integer from 0"#),
        ("a<9223372036854775808", 3, "the bound"),
        ("a=é", 3, r#"the value "é" holds 'é'"#),
        ("a=1\0b", 3, r#"the value "1\0b" holds '\0'"#),
        ("a,b-", 3, r#"the key "b-" must start and end with a letter or digit"#),
        ("X.io/a", 1, "the prefix of the key"),
        ("a..b/c", 1, "the prefix of the key"),
        ("/a", 1, "the prefix of the key"),
        ("a/", 1, "the name after the prefix"),
        ("a/b/c", 1, r#"the name after the prefix of the key "a/b/c" holds '/'"#),
    ] {
        let error = text.parse::<Selector>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        let start = format!("invalid label selector {text:?} at column {column}: {why}");
        assert!(error.message().starts_with(&start), "{error}");
    }
}

#[test]
fn lengths_are_limited() {
    let valid = |prefix: usize, name: usize, value: usize| {
        let [prefix, name, value] = [prefix, name, value].map(|length| "a".repeat(length));
        format!("{prefix}/{name}={value}").parse::<Selector>().is_ok()
    };
    let results = [valid(253, 63, 63), valid(254, 1, 1), valid(1, 64, 1), valid(1, 1, 64)];
    assert_eq!(results, [true, false, false, false]);
}

#[test]
fn labels_and_expressions_cannot_smuggle_in_grammar() {
    assert_eq!(Selector::from_labels([("b", ""), ("a", "1")]).unwrap(), parse("a=1,b="));
    for (key, operator, values, why) in [
        ("a,b", "Exists", &[][..], "holds ','"),
        ("a", "In", &["1,b=2"], "holds ','"),
        ("a", "In", &[], "In needs at least one value"),
        ("a", "DoesNotExist", &["1"], "DoesNotExist takes no values"),
        ("a", "Gt", &["1", "1"], "Gt takes exactly one value"),
        ("a", "Lt", &["x"], "must be an integer"),
        ("a", "in", &["1"], r#"the operator is "in""#),
    ] {
        let error = Selector::from_expressions([(key, operator, values)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.message().contains(why), "{error}");
    }
}

const KEYS: &[&str] = &["a", "in", "x.io/b"];
const VALUES: &[&str] = &["", "1", "02", "3", "notin"];

fn expressions() -> impl Strategy<Value = Vec<(&'static str, &'static str, Vec<&'static str>)>> {
    let shape = prop_oneof![
        (select(&["In", "NotIn"][..]), vec(select(VALUES), 1..4)),
        (select(&["Exists", "DoesNotExist"][..]), Just(vec![])),
        (select(&["Gt", "Lt"][..]), vec(select(&VALUES[1..4]), 1)),
    ];
    vec((select(KEYS), shape).prop_map(|(key, (operator, values))| (key, operator, values)), 0..3)
}

fn holds(operator: &str, values: &[&str], label: Option<&str>) -> bool {
    let number = |text: &str| text.parse::<u8>().ok();
    match (operator, label) {
        (_, None) => matches!(operator, "NotIn" | "DoesNotExist"),
        ("In", Some(label)) => values.contains(&label),
        ("NotIn", Some(label)) => !values.contains(&label),
        ("Gt", Some(label)) => number(label) > number(values[0]),
        ("Lt", Some(label)) => number(label).is_some() && number(label) < number(values[0]),
        _ => operator == "Exists",
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_selector_matches_when_each_expression_holds(
        left in expressions(), right in expressions(),
        labels in btree_map(select(KEYS), select(VALUES), 0..4)
    ) {
        let labels: BTreeMap<&str, &str> = labels;
        let expected = (left.iter().chain(&right))
            .all(|(key, operator, values)| holds(operator, values, labels.get(key).copied()));
        let [left, right] = [left, right].map(|side| Selector::from_expressions(side).unwrap());
        let both = left.clone().and(right.clone());
        prop_assert_eq!(both.matches(|key| labels.get(key).copied()), expected);
        prop_assert_eq!(&parse(&both.to_string()), &both);
        prop_assert_eq!(right.and(left), both);
    }

    #[test]
    fn any_text_is_refused_or_survives_printing(text in "(a|1|in|notin| in \\(|[ =!(),<>/é\0]){0,8}") {
        match text.parse::<Selector>() {
            Ok(selector) => prop_assert_eq!(parse(&selector.to_string()), selector),
            Err(error) => prop_assert!(error.message().contains(" at column ")),
        }
    }
}
