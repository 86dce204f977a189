//! The formats and columns that come from kubectl, and the options that leave changes out.

use super::*;
use crate::printer_columns::declared;

async fn of_data(flags: &str, old: Value, new: Value) -> Vec<String> {
    life(printer(flags), "ConfigMap", data(old), data(new)).await
}

#[tokio::test(start_paused = true)]
async fn json_lists_the_changes_and_leaves_out_a_value_that_is_missing() {
    let lines = of_data("-o json", json!({"a": 1, "b": null}), json!({"a": 2, "c": "x"})).await;
    let changes = lines.iter().map(|line| line.parse::<Value>().unwrap().get("changes").cloned());
    let expected = json!([
        {"path": "data.a", "old": 1, "new": 2},
        {"path": "data.b", "old": null},
        {"path": "data.c", "new": "x"},
    ]);
    assert_eq!(changes.collect::<Vec<_>>(), [None, Some(expected), None]);
}

#[tokio::test(start_paused = true)]
async fn yaml_keeps_the_type_of_each_value_and_says_what_happened() {
    let new =
        json!({"a": [1, 0.5, null, {}], "b": "1:30", "c": "no", "d": "x\ny\n", "e": i64::MAX});
    let document = &of_data("-o yaml", json!({}), new).await[1];
    let expected = "---\n# MODIFIED configmaps default/a (watch)\napiVersion: v1\ndata:\n  \
        a:\n  - 1\n  - 0.5\n  - null\n  - {}\n  b: \"1:30\"\n  c: \"no\"\n  d: |\n    x\n    y\n  \
        e: 9223372036854775807\nkind: ConfigMap\n";
    assert!(document.starts_with(expected), "{document}");
}

#[tokio::test(start_paused = true)]
async fn a_template_ends_each_record_with_one_line_break_and_hides_no_secret() {
    let (old, new) = (data(json!({"pin": "1\t2"})), data(json!({"pin": "3\n"})));
    let records = life(printer("-o jsonpath={.data.pin}"), "Secret", old, new).await;
    assert_eq!(records, ["1\t2\n", "3\n", "3\n"]);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_path_is_left_out_and_so_is_a_change_with_nothing_else() {
    let object = |beat, n| json!({"list": [{"type": "A", "beat": beat}], "n": n, "nn": n});
    let flags = "--no-headers --ignore data.list[*].beat --ignore {.data.n}";
    assert_eq!(
        of_data(flags, object(1, 1), object(2, 2)).await[1],
        "12:00:00  MODIFIED  watch    default/a  data.nn: 1 → 2\n"
    );
    let names = of_data(&format!("{flags} -o name"), object(1, 1), object(2, 1)).await;
    assert_eq!(names, ["ADDED default/a\n", "DELETED default/a\n"]);
}

#[test]
fn a_new_generation_is_ignored_only_with_the_change_that_caused_it() {
    let state = |spec, generation, version| json!({"spec": spec, "metadata": {"generation": generation, "resourceVersion": version}});
    for (path, new, expected) in [
        ("spec", state(2, 2, "2"), true),
        ("spec", state(1, 1, "1"), false),
        ("metadata.resourceVersion", state(1, 1, "2"), true),
        ("metadata.resourceVersion", state(1, 2, "2"), false),
    ] {
        let texts = [state(1, 1, "1"), new].map(|state| state.to_string());
        let sides = texts.each_ref().map(|text| Some(Json::new(text)));
        let filter = printer(&format!("--ignore {path}")).opts.filter;
        assert_eq!(filter.ignores_all(sides), expected, "{path}: {texts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn printer_columns_have_headings_unless_resources_are_mixed() {
    let columns = json!([
        {"name": "Size", "type": "integer", "jsonPath": ".data.size"},
        {"name": "Bad", "type": "string", "jsonPath": ".data[*,*,*,*,*,*]"},
        {"name": "Wide", "type": "string", "jsonPath": ".kind", "priority": 1},
    ]);
    let crd = json!({"spec": {"versions": [{"name": "v1", "additionalPrinterColumns": columns}]}});
    let columns = declared(Json::new(&crd.to_string()), "v1", false).unwrap();
    let mut watched = Watched { columns, ..watched("ConfigMap") };
    let object = json!({"data": {"size": 3}, "metadata": {"labels": {"x.io/app": "web"}}});
    let first_row = async |watched: &Watched| {
        let printer = printer("-L x.io/app,b --show-labels");
        life_of(printer, watched, object.clone(), object.clone()).await.remove(0)
    };
    assert_eq!(
        first_row(&watched).await,
        "TIME      EVENT     CAUSE    KEY        SIZE  BAD  APP  B  LABELS        CHANGES\n\
         12:00:00  ADDED     watch    default/a  3          web     x.io/app=web\n"
    );
    watched.is_one_of_many = true;
    assert!(first_row(&watched).await.ends_with("default/a  web     x.io/app=web  SIZE=3\n"));
}
