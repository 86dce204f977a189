//! What may cross threads stays that way: losing `Send` or `Sync` breaks users' programs.

use std::time::Duration;

use informer_controller::*;
use informer_fake::*;

fn shared<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}

/// It has no traits beyond those that the informer asks for.
struct Plain;

#[tokio::test(start_paused = true)]
async fn handles_and_their_futures_cross_threads() {
    shared::<(Informer<Plain>, AnyInformer, Store<Plain>, Snapshot<Plain>, Index<Plain, u8>)>();
    shared::<(Object<Plain>, Lookup<Plain>, Event<Plain>, Events<Plain>, Handler, Status, Error)>();
    shared::<(OrderedIndex<Plain, u8>, IndexRange<Plain, u8>, Page<Plain, u8>, Cursor<u8>)>();
    shared::<(
        Recent<Plain>,
        Polling<Plain>,
        Reader<Plain>,
        StateToSave<Plain>,
        Checkpoint,
        informer_disk::Folder,
    )>();
    shared::<(Source<Plain>, Sources<Plain>, Resource<Plain>, Packed<Plain>, NamespaceSet)>();
    shared::<(Factory, Discovery, Catalog, Writer<Plain>, Written<Plain>, informer_http::Config)>();
    shared::<(DiscoveringFactory<Plain>, ResourceEvents<Plain>, ResourceIndex<Plain, u8>)>();
    shared::<(ResourceHandler, ResourceChanges, FakeCluster, Script<Plain>)>();
    shared::<(Controller, ControllerStatus, Election, Term, WorkQueue<Key>, Work<Key>)>();

    let work = tokio::spawn(async {
        let (factory, maps) =
            (FakeCluster::new().factory(), Resource::<Value>::new("v1", "configmaps"));
        let (informer, writer) = (factory.informer(maps.clone()), factory.writer(maps, "test"));
        let (store, limit) = (informer.store(), Duration::from_secs(5));
        factory.synced().await?;
        factory.discovery().resolve("configmaps").await?;
        writer.create("a/b", &json!({})).await?.seen_by(&store, limit).await?;
        writer.add_finalizer(&store.wait_present("a/b", limit).await?, "test/hold").await?;
        informer.resync(Resync::FromServer).await?;
        let held = store.lookup("a/b").known()?;
        factory.shutdown().await;
        Ok::<_, Error>(held.is_some_and(|map| map.header().has_finalizer("test/hold")))
    });
    assert!(work.await.unwrap().unwrap());
}
