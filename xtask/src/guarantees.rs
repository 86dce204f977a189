//! Checks that the tests named in `docs/guarantees.md` exist.

use std::fs;
use std::path::Path;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The functions marked as tests in this file, or in any file under this folder.
fn tests_in(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| tests_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    let marked = text.split("#[test]").skip(1).chain(text.split("#[tokio::test").skip(1));
    let name = |rest: &str| Some(rest.split_once("fn ")?.1.split_once('(')?.0.to_owned());
    marked.filter_map(name).collect()
}

/// The entries of the form "- PLACE: `TEST`" that name no test in that place.
fn entries_without_test(page: &str) -> Vec<&str> {
    let exists = |entry: &str| {
        let Some((place, test)) = entry.split_once(": ") else { return false };
        let folder = if place == "e2e" { "tests" } else { &format!("crates/informer-{place}") };
        let tests = tests_in(&Path::new(ROOT).join(folder).join("src"));
        tests.iter().any(|name| name == test.trim_matches('`'))
    };
    page.lines().filter_map(|line| line.strip_prefix("- ")).filter(|entry| !exists(entry)).collect()
}

#[test]
fn each_guarantee_names_tests_that_exist() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/guarantees.md")).unwrap();
    for number in 1..=24 {
        let section = page.split("\n## ").find(|text| text.starts_with(&format!("{number}. ")));
        assert!(section.is_some_and(|text| text.contains("\n- ")), "no test for {number}");
    }
    assert_eq!(entries_without_test(&page), [""; 0]);
}

#[test]
fn a_missing_test_a_wrong_place_and_a_plain_function_are_all_found_out() {
    let wrong = ["core: `no_such_test`", "api: `a_cut_list_changes_nothing`", "core: `proceed`"];
    let page = format!("- core: `a_cut_list_changes_nothing`\n- {}", wrong.join("\n- "));
    assert_eq!(entries_without_test(&page), wrong);
}
