//! `--cache`.

use super::*;

/// A scene whose command goes through a proxy, and the flags for its cache and its namespace.
async fn scene() -> (Scene, Proxy, String, PathBuf) {
    let mut scene = Scene::on(Server::cached()).await;
    let (proxy, dir) = (Proxy::start(&scene.server).await, scene.server.scratch_dir());
    scene.kubeconfig = proxy.kubeconfig(&scene.server.fresh_admin());
    (scene, proxy, format!("--cache {} -n NS", dir.display()), dir.join("informer-cache"))
}

fn is_age(line: &str) -> bool {
    line.starts_with("starting from saved objects that are ") && line.ends_with("s old")
}

#[tokio::test]
async fn saved_objects_are_printed_while_the_server_is_away_and_then_the_differences() {
    let (scene, proxy, cache, _) = scene().await;
    let first = scene.run(&format!("cm --once {cache}")).await;
    assert_eq!((first.code, &*first.stderr), (Some(0), ""));
    scene.admin.delete(&scene.namespace.path("configmaps/a")).await;
    scene.create("c").await;

    proxy.refuse();
    let mut program = start(&scene.fill(&format!("cm -o name {cache}")), &scene.kubeconfig);
    scene.expect(&mut program, &["ADDED NS/a", "ADDED NS/b"]).await;
    let notes = [program.error_line().await, program.error_line().await];
    assert!(notes.iter().any(|line| is_age(line)), "{notes:?}");
    let wait = scene.run(&format!("cm --until exists --timeout 2s -o name {cache}")).await;
    assert_eq!((wait.code, wait.stdout.lines().count()), (Some(1), 2), "{wait:?}");
    proxy.resume();
    scene.expect(&mut program, &["DELETED NS/a", "ADDED NS/c"]).await;

    // This change comes within the interval between saves, so only the last save has it.
    scene.create("d").await;
    scene.expect(&mut program, &["ADDED NS/d"]).await;
    scene.create("e").await;
    scene.expect(&mut program, &["ADDED NS/e"]).await;
    program.signal("INT").await;
    assert_eq!(program.finish().await.code, Some(130));
    scene.create("f").await;
    let since = scene.run(&format!("cm --once --changes-only -o name {cache}")).await;
    assert_eq!((since.code, since.stdout), (Some(0), scene.fill("ADDED NS/f\n")));
    assert!(is_age(since.stderr.trim_end()), "{}", since.stderr);
}

#[tokio::test]
async fn every_type_is_saved_but_secrets_only_when_asked_for() {
    let (scene, proxy, cache, _) = scene().await;
    let secret = json!({"metadata": {"name": "s"}, "stringData": {"v": "hunter2"}});
    scene.admin.create(&scene.namespace.path("secrets"), secret).await;
    let offline = async |line: String| {
        assert_eq!(scene.run(&format!("{line} --once {cache}")).await.code, Some(0));
        proxy.refuse();
        let outcome = scene.run(&format!("{line} --once --timeout 3s -o name {cache}")).await;
        proxy.resume();
        assert_eq!(outcome.code, Some(1));
        outcome
    };
    let all = offline("--all --namespaced".to_owned()).await;
    assert_eq!(all.stdout, scene.fill("ADDED NS/a configmaps\nADDED NS/b configmaps\n"));
    let plain = offline("secrets".to_owned()).await;
    assert!(plain.stdout.is_empty() && plain.stderr.contains("--cache-secrets"), "{plain:?}");
    assert_eq!(
        offline("secrets --cache-secrets".to_owned()).await.stdout,
        scene.fill("ADDED NS/s\n")
    );
}

#[tokio::test]
async fn a_damaged_file_or_a_folder_that_cannot_be_used_is_a_warning() {
    let (scene, _proxy, cache, dir) = scene().await;
    let line = format!("cm --once -o name {cache}");
    scene.run(&line).await;
    for file in std::fs::read_dir(&dir).unwrap() {
        std::fs::write(file.unwrap().path(), "INFORMER").unwrap();
    }
    let listed = (Some(0), scene.fill("ADDED NS/a\nADDED NS/b\n"));
    let cut = scene.run(&line).await;
    // One is for the ConfigMaps, and one for discovery.
    assert_eq!(
        cut.stderr.matches("the file is cut short; starting without it").count(),
        2,
        "{cut:?}"
    );
    assert_eq!((cut.code, cut.stdout), listed);

    std::fs::remove_dir_all(&dir).and_then(|()| std::fs::write(&dir, "")).unwrap();
    let blocked = scene.run(&line).await;
    assert!(blocked.stderr.contains("cannot write the saved cache of configmaps"), "{blocked:?}");
    assert_eq!((blocked.code, blocked.stdout), listed);
}
