//! The files in `format-1` were saved from a real server. Every release must open them, so they are
//! never changed.

use super::kinds::Values;
use super::*;

/// A server with these objects, which refuses watches. With none, it is down.
struct Lists(Arc<Mutex<Vec<Value>>>);

#[async_trait]
impl Transport for Lists {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let mut items = self.0.lock().clone();
        let kind = if request.path().ends_with(&["pods".to_owned()]) { "Pod" } else { "ConfigMap" };
        items.retain(|item| item["kind"] == kind);
        let status = if items.is_empty() {
            503
        } else if request.is_watch() {
            400
        } else {
            200
        };
        let metadata = json!({"resourceVersion": "99999"});
        let list = json!({"kind": format!("{kind}List"), "metadata": metadata, "items": items});
        Ok(RawResponse::new(status, list.to_string()))
    }

    fn identity(&self) -> Option<String> {
        Some("format 1".to_owned())
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_of_the_first_format_opens_whole_and_its_objects_count_as_unchanged() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("informer-cache")).unwrap();
    for file in cache_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/format-1")) {
        fs::copy(&file, dir.path().join("informer-cache").join(file.file_name().unwrap())).unwrap();
    }
    let listed = Arc::default();
    let factory = Factory::from_transport(Lists(Arc::clone(&listed))).save_to(dir.path());
    let found = factory.discovery().resolve("deploy").await.unwrap();
    assert_eq!((found.api_version(), found.scope()), ("apps/v1", ResourceScope::Namespaced));

    let numbers = Informer::builder(Values::<Vec<u32>>(vec![])).name("numbers").save_to(dir.path());
    let numbers = numbers.spawn();
    let fleet = Factory::from_clusters([("east", factory.clone())]).unwrap().namespace("shop");
    let pods =
        Resource::<Value>::new("v1", "pods").labels("app in (db,web)").fields("spec.nodeName=");
    let (pods, maps) = (fleet.informer(pods), factory.informer(maps().namespace("shop")));
    sleep(SECOND).await;
    assert_eq!(*numbers.store().get("primes").unwrap(), [2, 3, 5]);
    assert_eq!(
        maps.store().get("shop/settings").unwrap()["data"],
        json!({"greeting": "grüß dich"})
    );
    let [first, second] = pods.store().list().try_into().unwrap();
    assert_eq!([first.key(), second.key()], ["east|shop/web-1", "east|shop/web-2"]);
    assert_eq!(first["spec"]["containers"][0]["image"], "web:2");
    let header = second.header();
    assert_eq!((header.label("app"), header.controller().unwrap().name()), (Some("web"), "web"));
    assert!(header.is_deleting() && header.has_finalizer("example.com/wait"));
    assert_eq!(header.generation(), second["metadata"]["generation"].as_i64());

    let mut events = [pods.events(), maps.events()];
    events.iter_mut().for_each(|events| _ = events.drain());
    listed
        .lock()
        .extend([&pods, &maps].iter().flat_map(|it| it.store().list()).map(|it| Value::clone(&it)));
    for (informer, events) in [pods, maps].iter().zip(&mut events) {
        informer.synced().await.unwrap();
        assert_eq!(changes(events), ["Synced"]);
    }
}
