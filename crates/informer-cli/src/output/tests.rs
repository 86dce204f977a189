//! Each format, for changes made on the in-memory cluster.

use informer_fake::{FakeCluster, Resource, json};

use super::*;

fn printer(format: Format) -> Printer {
    let look = Look { colour: false, columns: || None, many_resources: false, show_secrets: false };
    Printer { format, look, table: Table::default() }
}

/// What is printed when an object `a` is made with `old`, changed to `new`, and deleted.
async fn life(mut printer: Printer, kind: &str, old: Value, new: Value) -> Vec<String> {
    let (cluster, plural) = (FakeCluster::new(), format!("{}s", kind.to_lowercase()));
    let mut events =
        cluster.factory().informer(Resource::<Value>::new("v1", &plural).packed()).events();
    cluster.settle().await;
    for mut object in [old, new] {
        (object["apiVersion"], object["kind"], object["metadata"]["name"]) =
            ("v1".into(), kind.into(), "a".into());
        cluster.put(object);
    }
    cluster.delete(&plural, "default/a");
    cluster.settle().await;
    events
        .drain()
        .iter()
        .filter_map(|event| printer.record(None, &plural, event, || "12:00:00".into()))
        .collect()
}

fn data(data: Value) -> Value {
    json!({"data": data})
}

#[tokio::test(start_paused = true)]
async fn the_table_shows_the_fields_that_changed() {
    let (old, new) =
        (json!({"n": 2, "s": "a", "gone": "1"}), json!({"n": 3, "s": "b c", "new": {}}));
    assert_eq!(
        life(printer(Format::Table), "ConfigMap", data(old), data(new)).await.concat(),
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
    let row = &life(printer(Format::Table), "ConfigMap", data(old), data(new)).await[1];
    let paths: Vec<_> =
        row.split("data.").skip(1).filter_map(|field| field.split(':').next()).collect();
    assert_eq!(paths, ["a[x].name", "a[y].v", "b", "c[1]"]);
}

#[tokio::test(start_paused = true)]
async fn on_a_narrow_screen_each_field_gets_a_line_that_fits() {
    let mut narrow = printer(Format::Table);
    narrow.look.columns = || Some(40);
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
    let blocks = life(printer(Format::Diff), "ConfigMap", data(old), data(new)).await;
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
    for format in [Format::Table, Format::Diff] {
        for show_secrets in [false, true] {
            let mut printer = printer(format);
            printer.look.show_secrets = show_secrets;
            let text = life(printer, "Secret", secret("hunter1"), secret("hunter2")).await.concat();
            assert!(text.contains("data.pin: "), "{text}");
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
    for format in [Format::Table, Format::Diff, Format::Json] {
        let new = data(json!({nasty: nasty, "text": format!("{nasty}\n")}));
        let records = life(printer(format), "ConfigMap", data(json!({})), new.clone()).await;
        assert!(
            !records.concat().contains(['\u{1b}', '\r', '\u{7f}', '\u{9b}', '\u{202e}']),
            "{records:?}"
        );
        if format == Format::Json {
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
    let names = life(printer(Format::Name), "ConfigMap", old.clone(), new.clone()).await;
    assert_eq!(names, ["ADDED default/a\n", "MODIFIED default/a\n", "DELETED default/a\n"]);
    let mut several = printer(Format::Name);
    several.look.many_resources = true;
    assert_eq!(life(several, "ConfigMap", old, new).await[0], "ADDED default/a configmaps\n");
}

#[tokio::test(start_paused = true)]
async fn colour_marks_what_was_removed_and_added() {
    let mut coloured = printer(Format::Diff);
    coloured.look.colour = true;
    let block = &life(coloured, "ConfigMap", data(json!({"n": 1})), data(json!({"n": 2}))).await[1];
    assert!(
        block.ends_with("\u{1b}[31m- data.n: 1\u{1b}[0m\n\u{1b}[32m+ data.n: 2\u{1b}[0m\n"),
        "{block:?}"
    );
}
