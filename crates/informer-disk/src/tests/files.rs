//! Which files there are, who may read them, and when they are written.

use std::fs::{File, FileTimes};
use std::time::SystemTime;

use super::*;

#[tokio::test(start_paused = true)]
async fn state_of_another_server_user_resource_or_selector_is_never_used() {
    let scene = Scene::with(&["n/a"]);
    let at =
        |who| Factory::from_transport(At(scene.cluster.clone(), who)).save_to(scene.dir.path());
    scene.run_once(at(Some("ann")), maps()).await;
    let saved = scene.file();
    for who in [Some("bob"), None] {
        assert_eq!(scene.offline(at(who), maps()).await, NOTHING);
    }
    let others = [
        Resource::new("v1", "pods"),
        maps().namespace("n"),
        maps().labels("!app"),
        maps().name("a"),
        maps().keep_managed_fields(),
        maps().metadata_only().decode_as(),
        maps().shard(0, 1).unwrap(),
    ];
    for other in others {
        assert_eq!(scene.offline(at(Some("ann")), other).await, NOTHING);
    }
    assert_eq!(scene.offline(at(Some("ann")), maps()).await, ["n/a=0"]);

    // Not even under that one's file name.
    scene.run_once(at(Some("bob")), maps()).await;
    let of_bob = scene.files().into_iter().find(|path| *path != saved).unwrap();
    fs::rename(saved, of_bob).unwrap();
    assert_eq!(scene.offline(at(Some("bob")), maps()).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_transport_with_no_identity_saves_nothing_and_says_why() {
    let scene = Scene::with(&["n/a"]);
    let factory =
        Factory::from_transport(At(scene.cluster.clone(), None)).save_to(scene.dir.path());
    let informer = factory.informer(maps());
    let status = informer.wait_for_status(|it| it.storage_error().is_some()).await.unwrap();
    assert!(
        status.storage_error().unwrap().message().starts_with("the transport has no `identity`")
    );
    assert!(scene.files().is_empty() && status.is_synced());
}

#[tokio::test(start_paused = true)]
async fn secrets_are_saved_only_when_asked_for() {
    let scene = Scene::with(&[]);
    let metadata = json!({"namespace": "n", "name": "s"});
    let data = json!({"v": "aHVudGVyMg=="});
    scene
        .cluster
        .put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
    let secrets = || Resource::<Value>::new("v1", "secrets");
    scene.run_once(scene.factory(), secrets()).await;
    scene.run_once(scene.factory(), secrets().metadata_only()).await;
    scene.run_once(scene.cluster.factory(), secrets().save_to(scene.dir.path())).await;
    assert!(scene.files().is_empty());

    let asking =
        || scene.cluster.factory().save_to(Folder::new(scene.dir.path()).including_secrets());
    scene.run_once(asking(), secrets()).await;
    assert_eq!(scene.offline(asking(), secrets()).await, ["n/s=aHVudGVyMg=="]);
    assert_eq!(scene.offline(scene.factory(), secrets()).await, NOTHING);
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn files_and_folders_are_private_and_a_link_in_their_place_is_not_followed() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (scene, mode) = (Scene::with(&["n/a"]), |path: &Path| {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    });
    let nested = scene.dir.path().join("a/b");
    let factory = || scene.cluster.factory().save_to(&nested);
    scene.run_once(factory(), maps()).await;
    let subfolder = nested.join("informer-cache");
    assert_eq!([nested.parent().unwrap(), &nested, &subfolder].map(mode), [0o700; 3]);
    assert_eq!([&*cache_files(&nested)[0], &subfolder.join("lock")].map(mode), [0o600; 2]);
    fs::set_permissions(&subfolder, PermissionsExt::from_mode(0o770)).unwrap();
    assert_eq!(scene.offline(factory(), maps()).await, ["n/a=0"]);
    assert_eq!(mode(&subfolder), 0o700);

    symlink(&subfolder, scene.subfolder()).unwrap();
    assert_eq!(scene.offline(scene.factory(), maps()).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_informer_writes_nothing_and_a_busy_one_only_its_changes() {
    let keys: Vec<String> = (0..200).map(|number| format!("n/{number}")).collect();
    let scene = Scene::saved(&keys.iter().map(|key| &**key).collect::<Vec<_>>()).await;
    let (first, _informer) = (fs::read(scene.file()).unwrap(), scene.factory().informer(maps()));
    for name in ["p", "q", "r"] {
        scene.cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}));
        scene.cluster.send_bookmarks();
        sleep(HOUR).await;
    }
    assert!(fs::read(scene.file()).unwrap() == first);

    // The first change is saved at once, and the next hundred together.
    for value in 1..=101 {
        scene.put("n/7", value);
        sleep(SECOND / 20).await;
    }
    sleep(20 * SECOND).await;
    let second = fs::read(scene.file()).unwrap();
    assert!(second[36..].starts_with(&first[36..]) && second.len() < first.len() + 1000);
    assert!(scene.offline(scene.factory(), maps()).await.contains(&"n/7=101".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_file_stays_near_the_size_of_its_state() {
    let scene = Scene::with(&[]);
    (0..200).for_each(|number| scene.put(&format!("n/{number}"), 0));
    let (_informer, size) =
        (scene.factory().informer(maps()), || fs::metadata(scene.file()).unwrap().len());
    sleep(SECOND).await;
    let first = size();
    for round in 1..20 {
        (0..100).for_each(|number| scene.put(&format!("n/{number}"), round));
        sleep(20 * SECOND).await;
        assert!(size() < 3 * first);
    }
    (1..200).for_each(|number| scene.cluster.delete("configmaps", format!("n/{number}")));
    sleep(20 * SECOND).await;
    assert!(size() < first / 10);
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/0=19"]);
}

#[tokio::test(start_paused = true)]
async fn files_that_nobody_has_used_for_a_week_are_removed_and_no_others() {
    let scene = Scene::with(&["m/a", "n/a", "o/a", "p/a"]);
    scene.run_once(scene.factory(), maps().namespaces(["m", "n", "o"])).await;
    let foreign = scene.subfolder().join("notes.txt");
    fs::write(&foreign, "").unwrap();
    let long_ago = SystemTime::now() - 8 * 24 * HOUR;
    let times = FileTimes::new().set_accessed(long_ago).set_modified(long_ago);
    scene.files().iter().for_each(|path| File::open(path).unwrap().set_times(times).unwrap());
    assert_eq!(scene.offline(scene.factory(), maps().namespace("n")).await, ["n/a=0"]);

    scene.run_once(scene.factory(), maps().namespaces(["o", "p"])).await;
    let all = maps().namespaces(["m", "n", "o", "p"]);
    assert_eq!(scene.offline(scene.factory(), all).await, ["n/a=0", "o/a=0", "p/a=0"]);
    assert!(foreign.exists());
}

#[tokio::test(start_paused = true)]
async fn two_programs_that_share_a_file_always_leave_a_whole_state() {
    let scene = Scene::saved(&["n/a", "n/b"]).await;
    let _programs = [scene.factory().informer(maps()), scene.factory().informer(maps())];
    for value in 1..20 {
        scene.put(["n/a", "n/b"][value as usize % 2], value);
        sleep(60 * SECOND).await;
        let mut expected = [value, value - 1];
        expected.rotate_left(value as usize % 2);
        let expected = [format!("n/a={}", expected[0]), format!("n/b={}", expected[1])];
        assert_eq!(scene.offline(scene.factory(), maps()).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_save_is_one_warning_and_a_status_and_stops_nothing() {
    let (scene, (log, _guard)) = (Scene::saved(&["n/a", "n/b"]).await, Log::start());
    let informer = scene.factory().informer(maps());
    informer.synced().await.unwrap();
    let lock = scene.subfolder().join("lock");
    fs::remove_file(&lock).and_then(|()| fs::create_dir(&lock)).unwrap();
    for key in ["n/a", "n/b"] {
        scene.put(key, 1);
        sleep(60 * SECOND).await;
    }
    assert_eq!(values(&informer), ["n/a=1", "n/b=1"]);
    let error = informer.status().storage_error().unwrap().to_string();
    assert!(error.starts_with("cannot write the saved cache of configmaps: /"), "{error}");
    assert!(log.take().len() == 1 && informer.check_ready(SECOND).is_ok());
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=0", "n/b=0"]);

    fs::remove_dir(lock).unwrap();
    informer.wait_for_status(|status| status.storage_error().is_none()).await.unwrap();
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=1", "n/b=1"]);
}

#[tokio::test(start_paused = true)]
async fn a_file_has_no_part_of_another_sources_object_or_of_a_secret_that_has_gone() {
    let scene = Scene::with(&[]);
    let put = |kind, namespace, name, value| {
        let metadata = json!({"namespace": namespace, "name": name});
        scene.cluster.put(
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"v": value}}),
        );
    };
    let files_with = |text: &str| {
        let has_text =
            |path: &&PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text);
        scene.files().iter().filter(has_text).count()
    };
    put("ConfigMap", "a", "x", "qzjxkvbw");
    put("ConfigMap", "b", "x", "mfhgypud");
    put("Secret", "a", "first", "aHVudGVyMg==");
    put("Secret", "a", "second", "b3RoZXI=");
    let folder = Folder::new(scene.dir.path()).including_secrets();
    let factory = scene.cluster.factory().save_to(folder).namespaces(["a", "b"]);
    factory.informer(maps().packed());
    factory.informer(Resource::<Value>::new("v1", "secrets"));
    sleep(SECOND).await;
    assert_eq!(["qzjxkvbw", "mfhgypud", "aHVudGVyMg"].map(files_with), [1, 1, 1]);

    scene.cluster.delete("secrets", "a/first");
    scene.files().iter().for_each(|file| fs::remove_file(file).unwrap());
    sleep(60 * SECOND).await;
    assert_eq!(["aHVudGVyMg", "b3RoZXI"].map(files_with), [0, 1]);
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn of_two_informers_with_one_file_one_writes_and_the_other_takes_over() {
    use std::os::unix::fs::MetadataExt;
    let keys: Vec<_> = (0..50).map(|number| format!("n/m{number:02}")).collect();
    let scene = Scene::saved(&keys.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let factory = scene.factory();
    let (first, _open) = (factory.informer(maps().packed()), fs::File::open(scene.file()).unwrap());
    let inode = || scene.file().metadata().unwrap().ino();
    let before = inode();
    for value in 1..5 {
        scene.put("n/m00", value);
        sleep(60 * SECOND).await;
        factory.informer(maps());
    }
    assert_eq!(inode(), before);
    first.stop();
    first.stopped().await;
    scene.put("n/m00", 7);
    sleep(60 * SECOND).await;
    assert_eq!(scene.offline(scene.factory(), maps()).await[0], "n/m00=7");
}
