//! Who made a change, and which changes are shown.

use super::*;
use crate::rig::eventually;

impl Scene {
    async fn patch_as(&self, manager: &str, patch: Value) {
        let path = self.namespace.path(&format!("configmaps/a?fieldManager={manager}"));
        self.admin.patch(&path, patch).await;
    }
}

#[tokio::test]
async fn each_write_is_put_down_to_its_manager_or_to_nobody() {
    let scene = Scene::on(Server::cached()).await;
    let mut program = scene.start("deploy -o json");
    let file = scene.server.scratch_dir().join("apply.json");
    let applied = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web"}, "spec": {"minReadySeconds": 5},
    });
    std::fs::write(&file, applied.to_string()).unwrap();
    let apply = format!("apply --server-side --field-manager=gitops -f {}", file.display());
    scene.kubectl(&["create", "deploy", "web", "--image=a"]).await;
    assert_eq!(json_line(&mut program).await["type"], "ADDED");
    for (line, manager, path) in [
        ("set image deploy/web a=b", Some("kubectl-set"), "spec.template.spec.containers[a].image"),
        ("set image deploy/web a=c", Some("kubectl-set"), "spec.template.spec.containers[a].image"),
        ("scale deploy web --replicas=2", Some("kubectl"), "spec.replicas"),
        ("scale deploy web --replicas=3", Some("kubectl"), "spec.replicas"),
        (&apply, Some("gitops"), "spec.minReadySeconds"),
        // The label is the creator's, who did not remove it.
        ("label deploy web app-", None, "metadata.labels.app"),
        ("create deploy new --image=a --field-manager=maker", Some("maker"), ""),
        ("delete deploy new", None, ""),
    ] {
        let outcome = scene.kubectl(&line.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
        let change = json_line(&mut program).await;
        assert_eq!(change.get("manager"), manager.map(Value::from).as_ref(), "{line}");
        assert_eq!(change["changes"][0]["path"].as_str().unwrap_or_default(), path, "{line}");
        assert_eq!(change["object"]["metadata"].get("managedFields"), None);
    }
}

#[tokio::test]
async fn after_a_relist_each_field_names_its_own_manager() {
    let scene = Scene::on(Server::cached()).await;
    let (crd, proxy) = (scene.admin.crd().await, Proxy::start(&scene.server).await);
    let path = crd.path(&scene.namespace);
    scene.admin.create(&path, crd.object("w", json!({"a": 1, "b": 1, "c": 1}))).await;
    let line = scene.fill(&format!("widgets.{} -n NS --no-headers", crd.group));
    let mut program = start(&line, &proxy.kubeconfig(&scene.server.fresh_admin()));
    assert!(program.line().await.contains("ADDED"));
    proxy.disconnect().await;
    for (manager, spec) in [("x", json!({"a": 2})), ("y", json!({"b": 2, "c": null}))] {
        scene.admin.patch(&format!("{path}/w?fieldManager={manager}"), json!({"spec": spec})).await;
    }
    scene.admin.expire(&crd).await;
    proxy.resume();
    let expected = "MODIFIED  relist   NS/w  spec.a: 1 → 2 (by x), spec.b: 1 → 2 (by y), \
                    spec.c: 1 → (none), metadata.generation: 1 → 3";
    assert_eq!(program.line().await[10..], scene.fill(expected));
}

#[tokio::test]
async fn changes_only_leaves_out_the_first_list_and_ignore_the_noise() {
    let scene = Scene::on(Server::cached()).await;
    let mut program = scene.start("get cm -w --watch-only --ignore data.beat* -o diff");
    // Nothing shows when the first list is over, so the writes go on until one is printed.
    let mut round = 1;
    let writes = eventually("a change is printed", async || {
        round += 1;
        for (manager, data) in [
            ("noisy", json!({"beat-1": format!("{round}")})),
            ("person", json!({"beat-1": "", "v": format!("{round}")})),
        ] {
            scene.patch_as(manager, json!({"data": data})).await;
        }
        false
    });
    let first = tokio::select! { line = program.line() => line, () = writes => unreachable!() };
    assert_eq!(first[9..], scene.fill("MODIFIED configmaps NS/a (watch) by person"));
    assert!(program.line().await.starts_with("- data.v: "));
    assert!(program.line().await.starts_with("+ data.v: "));
}

#[tokio::test]
async fn namespaced_narrows_all_to_the_types_that_live_in_namespaces() {
    let scene = Scene::on(Server::cached()).await;
    let labels = json!({"metadata": {"labels": {"of": scene.namespace.name}}});
    scene.patch_as("x", labels.clone()).await;
    scene.admin.patch(&scene.fill("/api/v1/namespaces/NS"), labels).await;
    for (flag, expected) in [
        ("--namespaced", "ADDED NS/a configmaps\n"),
        ("--namespaced=false", "ADDED NS namespaces\n"),
    ] {
        let outcome = scene.run(&format!("--all {flag} -n NS -l of=NS --once -o name")).await;
        assert_eq!(outcome.stdout, scene.fill(expected), "{outcome:?}");
    }
    let kinds = scene.run("--all --namespaced -n NS -l of=NS --once -o jsonpath={.kind}").await;
    assert_eq!(kinds.stdout, "ConfigMap\n", "{kinds:?}");
}
