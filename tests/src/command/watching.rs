//! Selecting objects, following them, and failing.

use informer_http::{Kubeconfig, Resource};

use super::*;

#[tokio::test]
async fn once_prints_what_is_selected_as_kubectl_would_select_it() {
    let (scene, other) = (Scene::on(Server::cached()).await, Scene::on(Server::cached()).await);
    let both = format!("cm b -n NS -n {}", other.namespace.name);
    let in_both = format!("ADDED NS/b\nADDED {}/b", other.namespace.name);
    for (line, expected) in [
        ("configmaps -n NS", "ADDED NS/a\nADDED NS/b"),
        ("cm,ConfigMap a -n NS", "ADDED NS/a configmaps"),
        ("configmap/b --namespace=NS", "ADDED NS/b"),
        ("cm -n NS -l is!=a", "ADDED NS/b"),
        ("cm -A --field-selector metadata.namespace=NS,metadata.name=a", "ADDED NS/a"),
        ("ns,cm NS -n kube-system", "ADDED NS namespaces"),
        ("svc", "ADDED default/kubernetes"),
        ("deploy,deployments.apps,po -n NS", ""),
        (&both, &in_both),
    ] {
        let outcome = scene.run(&format!("{line} --once -o name")).await;
        let sorted =
            |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{line}");
        assert_eq!(sorted(&outcome.stdout), sorted(&scene.fill(expected)), "{line}");
        assert_eq!(outcome.stdout.lines().count(), expected.lines().count(), "{line}");
    }
}

#[tokio::test]
async fn json_has_one_line_for_each_change_and_sigusr1_resyncs() {
    let scene = Scene::on(Server::uncached()).await;
    let path = scene.namespace.path("configmaps/a");
    let mut program = start(&scene.fill("cm a -n NS -o json"), &scene.kubeconfig);
    let line = |change: &str, cause: &str, mut object: Value| {
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        json!({"type": change, "cause": cause, "resource": "configmaps", "key": scene.fill("NS/a"), "object": object})
    };
    assert_eq!(
        json_line(&mut program).await,
        line("ADDED", "initial", scene.admin.get(&path).await)
    );
    let patched = scene.admin.patch(&path, json!({"data": {"v": "2"}})).await;
    let mut modified = line("MODIFIED", "watch", patched.clone());
    modified["manager"] = "informer-tests".into();
    modified["changes"] = json!([{"path": "data.v", "old": "1", "new": "2"}]);
    assert_eq!(json_line(&mut program).await, modified);
    program.signal("USR1").await;
    let mut replayed = line("MODIFIED", "resync", patched.clone());
    replayed["changes"] = json!([]);
    assert_eq!(json_line(&mut program).await, replayed);

    let kept = scene.run("cm a -n NS -o json --once --show-managed-fields").await;
    assert_eq!(serde_json::from_str::<Value>(&kept.stdout).unwrap()["object"], patched);
    scene.admin.delete(&path).await;
    assert_eq!(json_line(&mut program).await["type"], "DELETED");

    program.signal("INT").await;
    let outcome = program.finish().await;
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(130), "", ""));
}

#[tokio::test]
async fn the_table_shows_a_change_and_a_periodic_resync_comes_from_the_server() {
    let scene = Scene::on(Server::cached()).await;
    let mut table = start(&scene.fill("cm a -n NS"), &scene.kubeconfig);
    assert!(table.line().await.starts_with("TIME "));
    table.line().await;
    scene.admin.patch(&scene.namespace.path("configmaps/a"), json!({"data": {"v": "x"}})).await;
    assert_eq!(
        table.line().await[10..],
        scene.fill("MODIFIED  watch    NS/a  by informer-tests  data.v: \"1\" → x")
    );

    let user = scene.server.fresh_admin();
    let mut resyncing =
        start(&scene.fill("cm a -n NS -o name --resync 200ms"), &scene.server.kubeconfig(&user));
    scene.expect(&mut resyncing, &["ADDED NS/a", "MODIFIED NS/a", "MODIFIED NS/a"]).await;
    assert!(
        scene
            .server
            .requests(&user)
            .iter()
            .filter(|request| request.uri.contains("configmaps"))
            .count()
            >= 3
    );
}

#[tokio::test]
async fn it_outlives_an_outage_at_start_up_and_a_later_one_with_a_line_for_each() {
    let scene = Scene::on(Server::cached()).await;
    let proxy = Proxy::start(&scene.server).await;
    proxy.refuse();
    let mut program =
        start(&scene.fill("cm -n NS -o name"), &proxy.kubeconfig(&scene.server.fresh_admin()));
    for lines in [&["ADDED NS/a", "ADDED NS/b"][..], &["ADDED NS/c"]] {
        assert!(program.error_line().await.starts_with("connection lost, retrying: "));
        proxy.resume();
        scene.expect(&mut program, lines).await;
        assert_eq!(program.error_line().await, "connection is back");
        if lines.len() == 2 {
            proxy.disconnect().await;
            scene.create("c").await;
        }
    }
    program.close_output();
    let outcome = program.finish().await;
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
}

#[tokio::test]
async fn a_failure_ends_it_with_its_cause() {
    let scene = Scene::on(Server::cached()).await;
    let (proxy, nobody) = (Proxy::start(&scene.server).await, scene.server.fresh_user());
    proxy.refuse();
    let down = start("cm --once --timeout 1s", &proxy.kubeconfig(&nobody)).finish();
    let forbidden = start("cm --once", &scene.server.kubeconfig(&nobody)).finish();
    let (down, forbidden) = tokio::join!(down, forbidden);
    assert_fails(&down, 1, &["no sync within 1s", &proxy.url()[8..]]);
    assert_fails(&forbidden, 1, &["cannot list configmaps in default", "forbidden", "(HTTP 403)"]);
    assert_fails(&scene.run("configmpas").await, 1, &["did you mean configmaps?"]);
    assert_fails(&scene.run("cm --field-selector data.v=1").await, 1, &["data.v", "(HTTP 400)"]);
    assert_fails(&scene.run("bindings").await, 1, &["cannot be watched"]);
    assert_fails(&scene.run("cm --context nope").await, 1, &["nope"]);
    assert_fails(&scene.run("cm --kubeconfig /no/such/file").await, 1, &["/no/such/file"]);
    assert_fails(&scene.run("cm --resync 5").await, 2, &["such as 500ms"]);
}

#[tokio::test]
async fn each_repeated_context_has_its_prefix_and_its_namespace_and_one_may_be_down() {
    let (east, west) = (Scene::on(Server::cached()).await, Scene::on(Server::uncached()).await);
    let proxy = Proxy::start(&west.server).await;
    proxy.refuse();
    let mut config = json!({"clusters": [], "users": [], "contexts": []});
    for (name, scene, url) in
        [("east", &east, east.server.access().url()), ("west", &west, proxy.url())]
    {
        let access = scene.server.access();
        for (list, entry) in [
            (
                "clusters",
                json!({"name": name, "cluster": {"server": url, "certificate-authority": access.ca_file()}}),
            ),
            ("users", json!({"name": name, "user": {"token": access.admin().token}})),
            (
                "contexts",
                json!({"name": name, "context": {"cluster": name, "user": name, "namespace": scene.namespace.name}}),
            ),
        ] {
            config[list].as_array_mut().unwrap().push(entry);
        }
    }
    let file = east.server.scratch_dir().join("config");
    std::fs::write(&file, config.to_string()).unwrap();

    let mut program = start("cm a -o name --context east --context west", &file);
    east.expect(&mut program, &["ADDED east|NS/a"]).await;
    assert!(program.error_line().await.starts_with("west: connection lost"));
    proxy.resume();
    west.expect(&mut program, &["ADDED west|NS/a"]).await;
    let alone = start("cm a -o name --once --context west", &file).finish().await;
    assert_eq!(alone.stdout, west.fill("ADDED NS/a\n"));
}

#[tokio::test]
async fn all_follows_every_type_as_metadata_and_one_that_is_installed_later() {
    let scene = Scene::on(Server::cached()).await;
    let mut program = start(&scene.fill("--all -n NS -l is=a -o json"), &scene.kubeconfig);
    let first = json_line(&mut program).await;
    assert_eq!([&first["resource"], &first["key"]], ["configmaps", &scene.fill("NS/a")]);
    assert_eq!(first["object"].get("data"), None);

    let crd = scene.admin.crd().await;
    let mut widget = crd.object("w", json!({}));
    widget["metadata"]["labels"] = json!({"is": "a"});
    scene.admin.create(&crd.path(&scene.namespace), widget).await;
    let later = json_line(&mut program).await;
    assert_eq!(
        [&later["resource"], &later["key"]],
        [&format!("widgets.{}", crd.group), &scene.fill("NS/w")]
    );
}

#[tokio::test]
async fn the_demo_needs_no_cluster_and_shows_every_cause() {
    let outcome = start("--demo -o json", Path::new("/no/such/file")).finish().await;
    let summary = |line| {
        let change: Value = serde_json::from_str(line).unwrap();
        ["type", "key", "cause"]
            .map(|member| change[member].as_str().unwrap().replace("shop/", ""))
            .join(" ")
    };
    assert_eq!(
        outcome.stdout.lines().map(summary).collect::<Vec<_>>().join(", "),
        "ADDED cart initial, ADDED mail initial, ADDED web initial, MODIFIED web watch, ADDED auth watch, \
         MODIFIED web watch, DELETED mail relist, MODIFIED auth relist, DELETED cart relist, ADDED cart relist, \
         MODIFIED auth resync, MODIFIED cart resync, MODIFIED web resync"
    );
    assert_eq!(outcome.code, Some(0));
    assert!(
        outcome.stderr.ends_with("# The cache equals the cluster: 3 objects.\n"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn completions_are_printed_for_a_shell() {
    let outcome = start("--completions bash", Path::new("")).finish().await;
    assert!(outcome.stdout.contains("--all-namespaces") && outcome.code == Some(0), "{outcome:?}");
}

#[tokio::test]
async fn numbers_come_back_exactly_in_a_value_the_table_and_the_diff() {
    let scene = Scene::on(Server::cached()).await;
    let crd = scene.admin.crd().await;
    let path = crd.path(&scene.namespace);
    let old = json!({"big": i64::MAX - 1, "float": 0.9999999999999999});
    let new = json!({"big": i64::MAX, "float": 95.73333333333333});
    scene.admin.create(&path, crd.object("w", old.clone())).await;

    let config = Kubeconfig::new().path(&scene.kubeconfig).load().unwrap();
    let widgets = config
        .connect()
        .await
        .unwrap()
        .informer(Resource::<Value>::new(&crd.api_version(), "widgets"));
    widgets.synced().await.unwrap();
    assert_eq!(widgets.store().list()[0]["spec"], old);

    let line = |format| scene.fill(&format!("widgets.{} -n NS -o {format}", crd.group));
    let [mut table, mut diff] =
        ["table", "diff"].map(|format| start(&line(format), &scene.kubeconfig));
    while !table.line().await.contains("ADDED") {}
    while !diff.line().await.contains("ADDED") {}
    scene.admin.patch(&format!("{path}/w"), json!({"spec": new})).await;
    let row = table.line().await;
    let changes = "spec.big: 9223372036854775806 → 9223372036854775807, \
                   spec.float: 0.9999999999999999 → 95.73333333333333,";
    assert!(row.contains(changes), "{row}");
    while !diff.line().await.contains("MODIFIED") {}
    let changes = [
        "- spec.big: 9223372036854775806",
        "+ spec.big: 9223372036854775807",
        "- spec.float: 0.9999999999999999",
        "+ spec.float: 95.73333333333333",
    ];
    scene.expect(&mut diff, &changes).await;
    crate::rig::eventually("the watch brings them", async || {
        widgets.store().list()[0]["spec"] == new
    })
    .await;
}
