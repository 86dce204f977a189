//! Any file gives a state whose objects can be read without a panic, or one error and a cold start.
//!
//! The input is the records of a file. The first bytes are made to fit them, since a fuzzer would
//! never find a checksum. Its first byte chooses the source, the type, and whether to make them fit.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use informer_api::*;
use informer_core::*;
use informer_disk::SaveTo;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

const IDENTITIES: [&str; 2] = [
    r#"["format 1",["east",["api","v1","pods"],"shop","app in (db,web)","spec.nodeName=",[[],[]],null,false,false,false]]"#,
    r#"["format 1",["",["api","v1","configmaps"],"shop","","",[[],[]],null,false,false,false]]"#,
];

struct Silent;

#[async_trait]
impl Transport for Silent {
    async fn send(&self, _: RawRequest) -> Result<RawResponse, Error> {
        std::future::pending().await
    }

    fn identity(&self) -> Option<String> {
        Some("format 1".to_owned())
    }
}

fn with_preamble(records: &[u8]) -> Vec<u8> {
    let (mut rest, mut checksum) = (records, 0);
    while let Some((length, after)) = rest.split_first_chunk()
        && let Some((record, after)) = after.split_at_checked(u32::from_le_bytes(*length) as usize)
    {
        (rest, checksum) = (after, xxh3_64_with_seed(record, checksum));
    }
    let length = (36 + records.len() - rest.len()) as u64;
    let start =
        [&b"INFORMER\x01\0\0\0"[..], &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
    [&start, &xxh3_64(&start).to_le_bytes()[..], records].concat()
}

async fn check<T: Send + Sync + 'static>(informer: Informer<T>, read: fn(&T)) {
    tokio::time::sleep(Duration::from_millis(1)).await;
    let status = informer.status();
    match status.storage_error() {
        Some(error) => assert!(error.kind() != ErrorKind::Panicked && status.objects() == 0),
        None => assert!(status.is_readable() && !status.is_synced()),
    }
    informer.store().snapshot().iter().for_each(|object| read(object));
    informer.stop();
    informer.stopped().await;
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::temp_dir().join(format!("informer-fuzz-{}", std::process::id()))
    });
    let Some((choice, records)) = input.split_first() else { return };
    let (is_maps, is_packed, is_raw) = (choice & 1 == 1, choice & 2 == 2, choice & 28 == 28);
    let name = xxh3_128(IDENTITIES[usize::from(is_maps)].as_bytes());
    let path = FOLDER.join(format!("informer-cache/{name:032x}.cache"));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, if is_raw { records.to_vec() } else { with_preamble(records) }).unwrap();
    informer_fuzz::block_on(async {
        let mut factory = Factory::from_transport(Silent).save_to(&*FOLDER);
        let mut resource = Resource::<Value>::new("v1", "configmaps");
        if !is_maps {
            factory = Factory::from_clusters([("east", factory)]).unwrap();
            resource =
                Resource::new("v1", "pods").labels("app in (db,web)").fields("spec.nodeName=");
        }
        let resource = resource.namespace("shop");
        match is_packed {
            true => {
                check(factory.informer(resource.packed()), |it| drop((it.decode(), it.json())))
                    .await
            }
            false => check(factory.informer(resource), |_| {}).await,
        }
    });
});
