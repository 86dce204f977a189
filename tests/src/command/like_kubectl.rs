//! kubectl's habits, each compared with what a real kubectl does.

use super::*;
use crate::rig::unique;

/// A namespaced resource with any fields in a new group, whose name it returns.
async fn install(scene: &Scene, names: Value, columns: Value) -> String {
    let group = format!("{}.informer.test", unique("group"));
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": columns,
    });
    let name = format!("{}.{group}", names["plural"].as_str().unwrap());
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    scene.admin.install_crd(json!({"metadata": {"name": name}, "spec": spec})).await;
    group
}

/// Creates a `Gadget` called `g`, and returns its resource.
async fn gadget(scene: &Scene, mut names: Value, columns: Value, spec: Value) -> String {
    (names["kind"], names["plural"]) = ("Gadget".into(), "gadgets".into());
    let group = install(scene, names, columns).await;
    let api_version = format!("{group}/v1");
    let object = json!({"apiVersion": api_version, "kind": "Gadget", "metadata": {"name": "g"}, "spec": spec});
    let path = scene.fill(&format!("/apis/{api_version}/namespaces/NS/gadgets"));
    scene.admin.create(&path, object).await;
    format!("gadgets.{group}")
}

fn spec() -> Value {
    json!({
        "n": 3, "f": 0.5, "on": true, "none": null, "a.b/c": "dots", "map": {"k": "v"},
        "born": "2001-01-01T00:00:00Z",
        "parts": [
            {"type": "Ready", "size": 1, "tags": ["x", "y"]},
            {"type": "Two words", "size": 2, "ok": true},
            {"size": 3, "ok": false},
        ],
    })
}

impl Scene {
    /// What kubectl and the command print for `get ARGS`.
    async fn both_get(&self, args: &[&str]) -> [Outcome; 2] {
        let (args, once) = ([&["get"], args].concat(), [&["get", "--once"], args].concat());
        let outcomes: [Outcome; 2] = tokio::join!(self.kubectl(&args), self.informer(&once)).into();
        assert!(outcomes.iter().all(|it| it.code == Some(0)), "{args:?}: {outcomes:?}");
        outcomes
    }
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[tokio::test]
async fn templates_and_custom_columns_print_what_kubectl_prints() {
    let scene = Scene::on(Server::cached()).await;
    let resource = gadget(&scene, json!({}), json!([]), spec()).await;
    let template = [
        r"{.kind} {$.spec.n} {@.spec.f} {.spec.on} {.spec.none} {.spec.missing} {.spec.a\.b/c}",
        r"{.spec.map} {.spec.map.*} {.spec['n']} {.spec['a\.b/c']} {.spec.parts[0].tags}",
        "{.spec.parts[*].size} {.spec.parts[-1].size} {.spec.parts[1:].size} {.spec.parts[].size}",
        "{.spec.parts[0,2].size} {.spec.parts[::2].size} {.spec.parts[0]['type','size']} {..size}",
        r#"{.spec.parts[?(@.type=="Two words")].size} {.spec.parts[?(@.type!='Ready')].size}"#,
        "{.spec.parts[?(@.size>=2)].size} {.spec.parts[?(@.ok==true)].size} { .spec.parts[1].ok }",
        "{.spec.parts[?(@.ok)].size} {.spec.parts[?(@.tags[0] == 'x')].size}",
        r#"{range .spec.parts[*]}{.size}{"\t"}{range .tags[*]}<{@}>{end}{'}'}{end}{"\n"}"#,
    ];
    let template = format!("jsonpath={}", template.join("\n"));
    let of_list = r#"jsonpath={range .items[*]}{.kind} {.metadata.name}{"\n"}{end}"#;
    let columns = "custom-columns=N:.spec.n,Name:metadata.name,SIZES:{.spec.parts[*].size},\
                   NO:.spec.missing,READY:.spec.parts[?(@.type==\"Ready\")].size";
    for args in [
        &[&resource, "g", "-o", &template][..],
        &[&resource, "-o", columns],
        &["cm", "-o", of_list],
        &["cm", "-o", "custom-columns=KIND:.kind,V:.apiVersion,NAME:.metadata.name"],
        &["cm", "a", "--no-headers", "-o", "custom-columns=:.metadata.name,:.data.v"],
    ] {
        let [theirs, ours] = scene.both_get(args).await;
        assert_eq!(ours.stdout, theirs.stdout, "{args:?}");
    }
}

#[tokio::test]
async fn kubectl_reads_the_yaml_back_as_the_same_object() {
    let scene = Scene::on(Server::cached()).await;
    let long = "word  and ".repeat(30);
    let texts = [
        "",
        " ",
        "~",
        "null",
        "no",
        "On",
        "1e3",
        "0x1f",
        "0o7",
        "0b1",
        "1_000",
        "+1",
        ".5",
        ".inf",
        "1:30",
        "2001-01-01",
        "<<",
        "=",
        "- a",
        "? a",
        "a: b",
        "a #b",
        "a:",
        "*a",
        "!a",
        "'",
        "\"",
        "\\",
        "---",
        "...",
        "a\n",
        "a\n\n",
        "\n",
        " a\nb",
        "a \n\tb",
        "a\r\nb",
        "a\n---\nb",
        "é語",
        "\u{1b}[2J\u{7f}\u{85}\u{9b}\u{2028}\u{202e}\u{feff}",
        &long,
        &format!("{long}\n {long}"),
        &"k".repeat(2000),
    ];
    let mut spec = spec();
    spec["list"] = json!([texts.to_vec(), [[], {}, [texts.to_vec()]], 1e-7, 1.5e300, i64::MIN]);
    spec["names"] = texts.iter().map(|text| (text.to_string(), json!({"v": text}))).collect();
    let resource = gadget(&scene, json!({}), json!([]), spec.clone()).await;
    let yaml = scene.informer(&[&resource, "--once", "-o", "yaml"]).await.stdout;
    let file = scene.server.scratch_dir().join("gadget.yaml");
    std::fs::write(&file, &yaml).unwrap();
    let read = ["create", "--dry-run=client", "--validate=false", "-ojson", "-f"];
    let outcome = scene.kubectl(&[&read[..], &[file.to_str().unwrap()]].concat()).await;
    assert_eq!(outcome.code, Some(0), "{outcome:?}\n{yaml}");
    assert_eq!(outcome.stdout.parse::<Value>().unwrap()["spec"], spec, "{yaml}");
}

#[tokio::test]
async fn printer_columns_and_labels_have_the_headings_and_cells_of_kubectl() {
    let scene = Scene::on(Server::cached()).await;
    let columns = json!([
        {"name": "Count", "type": "integer", "jsonPath": ".spec.n"},
        {"name": "Part", "type": "string", "jsonPath": ".spec.parts[?(@.size>1)].type"},
        {"name": "First", "type": "integer", "jsonPath": ".spec.parts[*].size"},
        {"name": "Map", "type": "string", "jsonPath": ".spec.map"},
        {"name": "Wrong", "type": "boolean", "jsonPath": ".spec.n"},
        {"name": "Missing", "type": "string", "jsonPath": ".spec.missing"},
        {"name": "Born", "type": "date", "jsonPath": ".spec.born"},
        {"name": "Share", "type": "number", "jsonPath": ".spec.f", "priority": 1},
        {"name": "On", "type": "boolean", "jsonPath": ".spec.on", "priority": 1},
    ]);
    let resource = gadget(&scene, json!({}), columns, spec()).await;
    scene.kubectl(&["label", &resource, "g", "x.io/tier=web", "b=2"]).await;
    for flags in [&[][..], &["-o", "wide"], &["-L", "x.io/tier,none", "--show-labels"]] {
        let [theirs, ours] = scene.both_get(&[&[&*resource], flags].concat()).await;
        let words = |text: &str, skipped| -> Vec<String> {
            let words = text.lines().flat_map(|line| line.split_whitespace().skip(skipped));
            words.filter(|word| *word != "CHANGES").map(str::to_owned).collect()
        };
        assert_eq!(words(&ours.stdout, 4), words(&theirs.stdout, 1), "{flags:?}");
    }

    let user = scene.server.fresh_user();
    scene.admin.grant(&user, Some(&scene.namespace), &["list", "watch"], &resource).await;
    let line = scene.fill(&format!("{resource} -n NS --once -o wide"));
    let plain = start(&line, &scene.server.kubeconfig(&user)).finish().await;
    assert!(plain.code == Some(0) && !plain.stdout.contains("COUNT"), "{plain:?}");
    assert!(plain.stderr.starts_with("warning: the printer columns of"), "{plain:?}");
}

#[tokio::test]
async fn categories_names_and_short_names_select_what_kubectl_selects() {
    let scene = Scene::on(Server::cached()).await;
    let (category, short) = (unique("category"), unique("short"));
    let names = json!({"categories": [category], "shortNames": [short]});
    for _ in 0..2 {
        gadget(&scene, names.clone(), json!([]), json!({})).await;
    }
    let role = scene.fill("NS,b");
    for args in [
        &["create", "deploy", "web", "--image=a"][..],
        &["create", "job", "once", "--image=a"],
        &["create", "clusterrole", &role, "--verb=get", "--resource=pods"],
    ] {
        assert_eq!(scene.kubectl(args).await.code, Some(0));
    }
    let format = r#"jsonpath={range .items[*]}{.apiVersion} {.metadata.name}{"\n"}{end}"#;
    let (with_category, named_role) = (format!("{category},cm"), format!("clusterrole/{role}"));
    for (words, count) in [
        (&["all"][..], 2),
        (&[&with_category], 4),
        (&[&short], 1),
        (&["cm", "a", "b"], 2),
        (&["cm/b", "deploy/web", &named_role], 3),
    ] {
        let [theirs, ours] = scene.both_get(&[words, &["-o", format]].concat()).await;
        assert_eq!(sorted_lines(&ours.stdout), sorted_lines(&theirs.stdout), "{words:?}");
        assert_eq!(ours.stdout.lines().count(), count, "{words:?}");
        let warning = theirs.stderr.trim_end().rsplit_once("lower priority resource ");
        assert_eq!(warning.is_some(), words == [&short], "{theirs:?}");
        match warning {
            Some((_, other)) => {
                assert!(ours.stderr.ends_with(&format!("also mean {other}\n")), "{ours:?}")
            }
            None => assert_eq!(ours.stderr, ""),
        }
    }
    let two = scene.informer(&["cm/a,deploy", "--once", "-o", "name"]).await.stdout;
    let expected = scene.fill("ADDED NS/a configmaps\nADDED NS/web deployments.apps");
    assert_eq!(sorted_lines(&two), sorted_lines(&expected));
}
