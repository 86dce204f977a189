//! `--until`.

use super::*;

#[tokio::test]
async fn it_agrees_with_kubectl_wait_on_what_holds() {
    let scene = Scene::on(Server::cached()).await;
    let crd = scene.admin.crd().await;
    let (path, widget) = (crd.path(&scene.namespace), format!("widgets.{}/w", crd.group));
    scene.admin.create(&path, crd.object("w", json!({"n": 3, "on": true, "a.b": "x=y"}))).await;
    let conditions = json!([
        {"type": "Ready", "status": "True", "observedGeneration": 1},
        {"type": "Old", "status": "True", "observedGeneration": 0},
        {"type": "Failed", "status": "False"},
    ]);
    scene
        .admin
        .patch(&format!("{path}/w/status"), json!({"status": {"conditions": conditions}}))
        .await;
    for (condition, holds) in [
        ("create", true),
        ("delete", false),
        ("condition=ready", true),
        ("condition=Old", false),
        ("condition=Failed", false),
        ("condition=Failed=false", true),
        ("condition=Missing=false", false),
        ("jsonpath={.spec.n}=3", true),
        ("jsonpath={.spec.n}=4", false),
        ("jsonpath=spec.on=true", true),
        (r"jsonpath={.spec.a\.b}", true),
        ("jsonpath={.spec.missing}", false),
        (r#"jsonpath={.status.conditions[?(@.type=="Ready")].status}='True'"#, true),
    ] {
        let timeout = if holds { "--timeout=50s" } else { "--timeout=1s" };
        let args = ["wait", &widget, "--for", condition, timeout];
        let (theirs, ours) = tokio::join!(scene.kubectl(&args), scene.informer(&args));
        let code = Some(i32::from(!holds));
        assert_eq!((theirs.code, ours.code), (code, code), "{condition}: {theirs:?} {ours:?}");
    }
}

#[tokio::test]
async fn it_waits_for_every_name_and_prints_the_change_that_ends_the_wait() {
    let scene = Scene::on(Server::uncached()).await;
    let mut program = scene.start("cm a c --until jsonpath={.data.v}=2 --timeout 0 -o name");
    scene.expect(&mut program, &["ADDED NS/a"]).await;
    let set = async |name: &str| {
        let path = scene.namespace.path(&format!("configmaps/{name}"));
        scene.admin.patch(&path, json!({"data": {"v": "2"}})).await;
    };
    set("a").await;
    scene.expect(&mut program, &["MODIFIED NS/a"]).await;
    scene.create("c").await;
    scene.expect(&mut program, &["ADDED NS/c"]).await;
    set("c").await;
    let Outcome { code, stdout, stderr } = program.finish().await;
    assert_eq!((code, stdout), (Some(0), scene.fill("MODIFIED NS/c\n")));
    assert_eq!(stderr, "--until jsonpath={.data.v}=2 is met\n");
}

#[tokio::test]
async fn the_timeout_says_what_is_unmet_and_its_value() {
    let scene = Scene::on(Server::cached()).await;
    let secret = json!({"metadata": {"name": "a"}, "data": {"v": "aHVudGVy"}});
    scene.admin.create(&scene.namespace.path("secrets"), secret).await;
    let outcome =
        scene.start("cm/a cm/c secret/a --until jsonpath={.data.v}=2 --timeout 5s").finish().await;
    let expected = r#"unmet: configmaps NS/a: {.data.v} is "1"
unmet: secrets NS/a: {.data.v} is "(hidden)"
unmet: configmaps NS/c: it does not exist
error: --until jsonpath={.data.v}=2 was not met within 5s: configmaps NS/a: {.data.v} is "1"
"#;
    assert_eq!((outcome.code, outcome.stderr), (Some(1), scene.fill(expected)));
}

#[tokio::test]
async fn neither_an_outage_nor_a_refusal_is_gone() {
    let scene = Scene::on(Server::cached()).await;
    assert_eq!(scene.start("cm/none --until gone").finish().await.code, Some(0));
    let nobody = scene.server.kubeconfig(&scene.server.fresh_user());
    assert_fails(&start("cm/none --until gone", &nobody).finish().await, 1, &["(HTTP 403)"]);

    let proxy = Proxy::start(&scene.server).await;
    let kubeconfig = proxy.kubeconfig(&scene.server.fresh_admin());
    proxy.refuse();
    let down = start("cm/none --until gone --timeout 1s", &kubeconfig).finish().await;
    assert_fails(&down, 1, &["within 1s"]);
    let line = scene.fill("cm -l is=a -n NS --until gone --timeout 0 -o name");
    let mut program = start(&line, &kubeconfig);
    assert!(program.error_line().await.starts_with("connection lost"));
    proxy.resume();
    scene.expect(&mut program, &["ADDED NS/a"]).await;
    assert_eq!(program.error_line().await, "connection is back");
    proxy.disconnect().await;
    assert!(program.error_line().await.starts_with("connection lost"));
    scene.admin.delete(&scene.namespace.path("configmaps/a")).await;
    proxy.resume();
    let outcome = program.finish().await;
    assert_eq!((outcome.code, outcome.stdout), (Some(0), scene.fill("DELETED NS/a\n")));
}

#[tokio::test]
async fn a_closed_output_or_a_list_of_names_with_commas_does_not_count_as_met() {
    let scene = Scene::on(Server::cached()).await;
    assert_fails(&scene.run("cm a,b --until gone").await, 1, &["put spaces between names"]);
    assert_fails(&scene.run("cm/a,b --until gone").await, 1, &["\"b\""]);

    let mut program = scene.start("cm/a --until gone -o name");
    program.close_output();
    assert_fails(&program.finish().await, 1, &["the output was closed"]);
}
