//! Files that cannot be used.

use informer_api::for_disk::Compressed;
use serde::Deserialize;

use super::*;
use crate::directory::Directory;
use crate::file::SavedFile;

/// A file with two saves.
async fn scene() -> (Scene, Vec<u8>) {
    let scene = Scene::saved(&["n/a", "n/b", "n/c"]).await;
    scene.put("n/a", 1);
    scene.cluster.delete("configmaps", "n/c");
    scene.run_once(scene.factory(), maps()).await;
    let bytes = fs::read(scene.file()).unwrap();
    (scene, bytes)
}

/// Starts on `bytes`. Returns the one warning, after which the start must have been cold.
async fn cold_start<T>(scene: &Scene, bytes: &[u8], resource: Resource<T>) -> String
where
    T: Send + Sync + 'static,
{
    let (log, _guard) = Log::start();
    fs::write(scene.file(), bytes).unwrap();
    scene.cluster.fail(Fault::unreachable());
    let informer = scene.factory().informer(resource);
    sleep(SECOND).await;
    let status = informer.status();
    assert!(status.objects() == 0 && !status.is_readable());
    informer.stop();
    informer.stopped().await;
    scene.cluster.heal();
    let [warning] = log.take().try_into().unwrap();
    assert!(warning.contains(&status.storage_error().unwrap().to_string()));
    warning
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_cut_or_changed_anywhere_gives_one_warning_and_a_cold_start() {
    let (scene, bytes) = scene().await;
    for at in 0..bytes.len() {
        let warning = cold_start(&scene, &bytes[..at], maps()).await;
        assert!(warning.ends_with("the file is cut short; starting without it"), "{warning}");
        let mut changed = bytes.clone();
        changed[at] ^= 1 << (at % 8);
        let warning = cold_start(&scene, &changed, maps()).await;
        let causes: &[&str] = match at {
            0..8 => &["is not a saved cache"],
            8..12 => &["newer than this release", "is damaged"],
            _ => &["is damaged"],
        };
        assert!(causes.iter().any(|cause| warning.contains(cause)), "{at}: {warning}");
    }
    scene.run_once(scene.factory(), maps()).await;
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=1", "n/b=0"]);
}

#[tokio::test(start_paused = true)]
async fn a_newer_file_and_one_that_no_longer_fits_the_type_say_so() {
    #[derive(Deserialize)]
    struct Other {
        #[expect(dead_code)]
        data: u32,
    }
    let (scene, mut bytes) = scene().await;
    let warning = cold_start(&scene, &bytes, maps().decode_as::<Other>()).await;
    assert!(warning.contains("n/a: it does not fit") && warning.contains("at data"), "{warning}");
    let panics = maps().transform(|_| -> u32 { std::panic::resume_unwind(Box::new("no")) });
    assert!(cold_start(&scene, &bytes, panics).await.contains("transform panicked: no"));
    bytes[8] = 2;
    let warning = cold_start(&scene, &bytes, maps()).await;
    assert!(warning.contains("the file has format 2, which is newer than this release"));
}

#[tokio::test(start_paused = true)]
async fn a_save_that_stops_at_any_byte_leaves_the_state_before_it() {
    let scene = Scene::saved(&["n/a", "n/b"]).await;
    let before = fs::read(scene.file()).unwrap();
    scene.put("n/a", 1);
    scene.run_once(scene.factory(), maps()).await;
    let after = fs::read(scene.file()).unwrap();
    assert!(after.len() > before.len() && after[36..].starts_with(&before[36..]));
    for end in before.len()..=after.len() {
        fs::write(scene.file(), [&before, &after[before.len()..end]].concat()).unwrap();
        assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=0", "n/b=0"]);
    }
    scene.put("n/b", 2);
    scene.run_once(scene.factory(), maps()).await;
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=1", "n/b=2"]);
}

#[tokio::test(start_paused = true)]
async fn sizes_and_depths_that_a_file_only_claims_are_not_trusted() {
    let (scene, bytes) = scene().await;
    let identity = str::from_utf8(&bytes[42..][..bytes[41].into()]).unwrap();
    let file = SavedFile::new(Directory::new(Folder::new(scene.dir.path())), identity.to_owned());
    let deep = format!(r#"{{"a":{}1{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let deep = Compressed::from_json(&deep);
    let with_depth = |depth| {
        Compressed::from_parts(&deep.block, deep.dictionary.clone(), deep.length, depth, None)
    };
    let mut huge = Compressed::from_json("{}");
    huge.length = u32::MAX as usize;
    let cases = [
        (with_depth(2), "past the limit"),
        (with_depth(40), "past the limit"),
        (Ok(huge), "damaged"),
    ];
    for (object, cause) in cases {
        let object = Object::new(Header::new("n/a"), object.unwrap());
        file.save(&StateToSave::new([object], Checkpoint::new(std::time::SystemTime::now())))
            .unwrap();
        let warning = cold_start(&scene, &fs::read(scene.file()).unwrap(), maps()).await;
        assert!(warning.contains(cause), "{warning}");
    }
}
