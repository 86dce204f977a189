//! What a writer does about a busy server, and about types that come and go.

use std::time::Duration;

use tokio::time::Instant;

use super::{SECOND, pod, pods};
use crate::*;

#[tokio::test(start_paused = true)]
async fn a_throttled_write_is_sent_again_for_as_long_as_its_deadline_allows() {
    for (fault, outcome, requests, millis) in [
        (Fault::throttle(2 * SECOND).times(2), Ok(()), 3, 4000),
        (Fault::throttle(Duration::ZERO).times(3), Ok(()), 4, 300),
        (Fault::throttle(4 * SECOND), Err(ErrorKind::Throttled), 3, 8000),
        (Fault::throttle(60 * SECOND), Err(ErrorKind::Throttled), 1, 0),
        (Fault::status(429), Err(ErrorKind::Throttled), 1, 0),
        (Fault::status(503).times(1), Err(ErrorKind::Transport), 1, 0),
    ] {
        let (cluster, start) = (FakeCluster::new(), Instant::now());
        cluster.fail(fault);
        let writer = cluster.factory().writer(pods(), "test").timeout(10 * SECOND);
        let answer = writer.create("a/web", &pod("a/web")).await;
        assert_eq!(answer.map(drop).map_err(|error| error.kind()), outcome);
        assert_eq!((cluster.take_writes().len(), start.elapsed().as_millis()), (requests, millis));
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_is_gone_with_its_type_but_not_with_one_version_of_it() {
    let cluster = FakeCluster::new();
    for version in ["a.test/v1", "a.test/v2"] {
        cluster.install(ApiResource::new(version, "widgets", "Widget", ResourceScope::Cluster));
    }
    cluster.put(json!({"apiVersion": "a.test/v1", "kind": "Widget", "metadata": {"name": "one"}}));
    let writer = cluster.factory().writer(Resource::<Value>::new("a.test/v1", "widgets"), "test");
    let widget = writer.get("one").await.unwrap();
    let clean_up = async || {
        let deleted = writer.delete_if_present("one", DeleteOptions::new()).await;
        let released = writer.remove_finalizer(&widget, "a.test/cleanup").await;
        [deleted, released].map(|answer| answer.map(drop).map_err(|error| error.kind()))
    };
    cluster.uninstall_version("widgets", "v1");
    assert_eq!(clean_up().await, [Err(ErrorKind::NotFound); 2]);
    cluster.uninstall("widgets");
    assert_eq!(clean_up().await, [Ok(()); 2]);
}
