//! Each format, for changes made on the in-memory cluster.

mod formats;
mod managers;

use informer_fake::{ApiResource, FakeCluster, Resource, ResourceScope, Value, json};
use serde_json::value::RawValue;

use super::fields::Field;
use super::*;

/// A printer for a pipe, with the options in `flags`.
fn printer(flags: &str) -> Printer {
    let line = ["informer", "x"].into_iter().chain(flags.split_whitespace());
    let mut printer = Printer::new(&Args::read(line).unwrap());
    (printer.opts.colour, printer.opts.columns) = (false, || None);
    printer
}

fn watched(kind: &str) -> Watched {
    let plural = format!("{}s", kind.to_lowercase());
    Watched::new(ApiResource::new("v1", &plural, kind, ResourceScope::Namespaced), false)
}

/// What is printed when an object `a` is made with `old`, changed to `new`, and deleted.
async fn life(printer: Printer, kind: &str, old: Value, new: Value) -> Vec<String> {
    life_of(printer, &watched(kind), old, new).await
}

async fn life_of(mut printer: Printer, watched: &Watched, old: Value, new: Value) -> Vec<String> {
    let (cluster, kind, plural) = (FakeCluster::new(), watched.api.kind(), &watched.resource);
    let mut events =
        cluster.factory().informer(Resource::<Value>::from(&watched.api).packed()).events();
    cluster.settle().await;
    for mut object in [old, new] {
        (object["apiVersion"], object["kind"], object["metadata"]["name"]) =
            ("v1".into(), kind.into(), "a".into());
        cluster.put(object);
    }
    cluster.delete(plural, "default/a");
    cluster.settle().await;
    let record = |event| {
        let mut out = Vec::new();
        printer.write(&mut out, None, watched, event, || "12:00:00".into()).unwrap();
        String::from_utf8(out).unwrap()
    };
    events.drain().iter().map(record).filter(|record| !record.is_empty()).collect()
}

/// The fields that differ between two JSON texts, each as `path: old → new`.
fn differences(old: &str, new: &str) -> Vec<String> {
    let sides =
        [old, new].map(|text| Some(serde_json::from_str::<&RawValue>(text).unwrap().into()));
    let mut found = Vec::new();
    let describe = |field: &Field<'_>| {
        let [old, new] =
            [field.old, field.new].map(|side| side.map_or("-".into(), |j| j.one_line()));
        found.push(format!("{}: {old} → {new}", field.path));
        Ok(())
    };
    fields::for_each_changed(sides, &Filter::default(), describe).unwrap();
    found
}

fn data(data: Value) -> Value {
    json!({"data": data})
}

#[tokio::test(start_paused = true)]
async fn the_table_shows_the_fields_that_changed() {
    let (old, new) =
        (json!({"n": 2, "s": "a", "gone": "1"}), json!({"n": 3, "s": "b c", "new": {}}));
    assert_eq!(
        life(printer("-o table"), "ConfigMap", data(old), data(new)).await.concat(),
        "TIME      EVENT     CAUSE    KEY        CHANGES\n\
         12:00:00  ADDED     watch    default/a\n\
         12:00:00  MODIFIED  watch    default/a  data.gone: \"1\" → (none), data.n: 2 → 3, \
         data.new: (none) → {}, data.s: a → \"b c\"\n\
         12:00:00  DELETED   watch    default/a\n"
    );
}

#[tokio::test(start_paused = true)]
async fn list_entries_are_matched_by_name_and_a_new_order_is_still_a_change() {
    let (x, y, y2) =
        (json!({"name": "x"}), json!({"name": "y", "v": 1}), json!({"name": "y", "v": 2}));
    let (old, new) = (
        json!({"a": [y], "b": [x, y], "c": [1, 2]}),
        json!({"a": [x, y2], "b": [y, x], "c": [1, 3]}),
    );
    let row = &life(printer("-o table"), "ConfigMap", data(old), data(new)).await[1];
    let paths: Vec<_> =
        row.split("data.").skip(1).filter_map(|field| field.split(':').next()).collect();
    assert_eq!(paths, ["a[x].name", "a[y].v", "b", "c[1]"]);
}

#[tokio::test(start_paused = true)]
async fn on_a_narrow_screen_each_field_gets_a_line_that_fits() {
    let mut narrow = printer("-o table");
    narrow.opts.columns = || Some(40);
    let (old, new) = (json!({"a": "x", "b": "x"}), json!({"a": "y", "b": "語".repeat(30)}));
    assert_eq!(
        life(narrow, "ConfigMap", data(old), data(new)).await[1],
        format!(
            "12:00:00  MODIFIED  watch    default/a\n    data.a: x → y\n    data.b: x → {}…\n",
            "語".repeat(11)
        )
    );
}

#[tokio::test(start_paused = true)]
async fn the_diff_shows_whole_values_and_the_changed_lines_of_a_text() {
    let text = |middle| format!("1\n2\n3\n{middle}\n5\n");
    let (old, new) = (json!({"file": text("old"), "n": 1}), json!({"file": text("new"), "n": 2}));
    let blocks = life(printer("-o diff"), "ConfigMap", data(old), data(new)).await;
    assert_eq!(
        blocks[1],
        "12:00:00 MODIFIED configmaps default/a (watch)\n  data.file:\n    2\n    3\n-   old\n+   new\n    5\n\
         - data.n: 1\n+ data.n: 2\n"
    );
    assert!(
        blocks[0].contains("\n+ data.n: 1\n") && blocks[2].contains("\n- data.n: 2\n"),
        "{blocks:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn secret_values_are_hidden_unless_asked_for() {
    let secret = |value: &str| json!({"data": {"pin": value}, "metadata": {"annotations": {"copy": format!("{value}\n")}}});
    for format in ["-o table", "-o diff", "-o yaml", "-o custom-columns=A:.data.pin,B:{.}"] {
        for show_secrets in [false, true] {
            let mut printer = printer(format);
            printer.opts.show_secrets = show_secrets;
            let text = life(printer, "Secret", secret("hunter1"), secret("hunter2")).await.concat();
            assert!(text.contains("pin"), "{text}");
            assert_eq!(
                (text.contains("hunter"), text.contains("(hidden)")),
                (show_secrets, !show_secrets),
                "{text}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn control_characters_never_reach_the_output_and_json_keeps_its_meaning() {
    let nasty = "\u{1b}[2J\r\u{7f}\u{9b}\u{202e}";
    for format in [
        "-o table",
        "-o diff",
        "-o json",
        "-o yaml",
        "-o jsonpath={.data.*}{.data}",
        "-o custom-columns=A:.data.*",
    ] {
        let new = data(json!({nasty: nasty, "text": format!("{nasty}\n")}));
        let records = life(printer(format), "ConfigMap", data(json!({})), new.clone()).await;
        assert!(
            !records.concat().contains(['\u{1b}', '\r', '\u{7f}', '\u{9b}', '\u{202e}']),
            "{records:?}"
        );
        if format == "-o json" {
            assert_eq!(
                serde_json::from_str::<Value>(&records[1]).unwrap()["object"]["data"],
                new["data"]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn names_say_their_resource_only_among_several() {
    let (old, new) = (data(json!({})), data(json!({"k": "v"})));
    let names = life(printer("-o name"), "ConfigMap", old.clone(), new.clone()).await;
    assert_eq!(names, ["ADDED default/a\n", "MODIFIED default/a\n", "DELETED default/a\n"]);
    let several = Watched { is_one_of_many: true, ..watched("ConfigMap") };
    assert_eq!(
        life_of(printer("-o name"), &several, old, new).await[0],
        "ADDED default/a configmaps\n"
    );
}

#[tokio::test(start_paused = true)]
async fn colour_marks_what_was_removed_and_added() {
    let mut coloured = printer("-o diff");
    coloured.opts.colour = true;
    let block = &life(coloured, "ConfigMap", data(json!({"n": 1})), data(json!({"n": 2}))).await[1];
    assert!(
        block.ends_with("\u{1b}[31m- data.n: 1\u{1b}[0m\n\u{1b}[32m+ data.n: 2\u{1b}[0m\n"),
        "{block:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn every_format_shows_a_float_with_all_its_digits() {
    for (format, expected) in [
        ("-o table", "data.n: 0.9999999999999999 → 95.73333333333333\n"),
        ("-o diff", "- data.n: 0.9999999999999999\n+ data.n: 95.73333333333333\n"),
        ("-o json", r#""n":95.73333333333333}"#),
    ] {
        let [old, new] = [0.9999999999999999, 95.73333333333333].map(|n| data(json!({"n": n})));
        let record = &life(printer(format), "ConfigMap", old, new).await[1];
        assert!(record.contains(expected), "{record}");
    }
}

#[test]
fn numbers_are_compared_and_shown_as_the_server_wrote_them() {
    for (old, new) in [
        ("0.9999999999999999", "1"),
        ("9007199254740992", "9007199254740993"),
        ("-9223372036854775808", "-9223372036854775809"),
        ("18446744073709551616", "18446744073709551617"),
        ("100000000000000000000", "1e+400"),
    ] {
        let found = differences(&format!(r#"{{"n":[{old}]}}"#), &format!(r#"{{"n":[{new}]}}"#));
        assert_eq!(found, [format!("n[0]: {old} → {new}")]);
    }
}

#[test]
fn spacing_escapes_and_the_order_of_members_are_no_change() {
    let old = r#"{"a":{"x":"<","y":[1,{"name":"]"}]},"b":[{"name":"p","v":{}}],"c":"\u0026"}"#;
    let new = r#"{ "b" : [ { "v" : { } , "name" : "\u0070" } ] , "c" : "\u003e",
        "\u0061" : { "y" : [ 1 , { "name" : "]" } ] , "x" : "\u003c" } }"#;
    assert_eq!(differences(old, new), [r#"c: "&" → ">""#]);
}

#[test]
fn the_status_and_the_metadata_come_last_and_a_value_of_another_type_is_one_field() {
    let old = r#"{"metadata":{"a":1,"resourceVersion":"1"},"status":[1],"z":[{"name":"x"},{"name":"x"}]}"#;
    let new =
        r#"{"metadata":{"a":2,"resourceVersion":"2"},"status":{"a":1},"z":[{"name":"x"}],"e":[]}"#;
    assert_eq!(
        differences(old, new),
        ["e: - → []", r#"z[1].name: "x" → -"#, r#"status: [1] → {"a":1}"#, "metadata.a: 1 → 2"]
    );
}

#[test]
fn what_is_deeper_than_a_hundred_levels_is_one_field() {
    let nested = |levels, n| format!("{}{n}{}", "[".repeat(levels), "]".repeat(levels));
    let expected = format!("{}: {} → {}", "[0]".repeat(100), nested(900, 1), nested(900, 2));
    assert_eq!(differences(&nested(1000, 1), &nested(1000, 2)), [expected]);
}

#[tokio::test(start_paused = true)]
async fn a_row_shows_a_thousand_fields_and_counts_the_rest() {
    let [old, new] = [0, 1].map(|n| data(json!({"k".repeat(600): vec![n; 1005]})));
    let row = &life(printer("-o table"), "ConfigMap", old, new).await[1];
    assert_eq!(row.matches(&format!("data.{}…: 0 → 1, ", "k".repeat(506))).count(), 1000);
    assert!(row.ends_with("0 → 1, and 5 more\n"));
}

#[tokio::test(start_paused = true)]
async fn a_very_long_text_is_compared_only_from_its_first_change_to_its_last() {
    let same = "\n".repeat(100_000);
    let lines = async |text: &dyn Fn(&'static str) -> String| {
        let [old, new] = ["old", "new"].map(|word| data(json!({"file": text(word)})));
        let block = life(printer("-o diff"), "ConfigMap", old, new).await.remove(1);
        block.lines().skip(2).map(|line| line.trim_end().to_owned()).collect::<Vec<_>>()
    };
    let near = lines(&|word| format!("{same}{word}\n{same}")).await;
    assert_eq!(near, ["", "", "-   old", "+   new", "", ""]);
    // Changes that are too far apart are shown with all the lines between them.
    let far = lines(&|word| format!("{word}{same}{word}")).await;
    assert_eq!(far.len(), 200_002);
    assert_eq!(far[99_999..100_003], ["-", "-   old", "+   new", "+"]);
}
