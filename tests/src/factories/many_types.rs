//! Every type of a server that has hundreds, and one API group that fails.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use informer_http::Phase;

use super::*;
use crate::rig::{Options, PrivateServer};

const TYPES: usize = 300;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_hundred_types_sync_and_stay_live_beside_a_group_that_fails() {
    let server = PrivateServer::start(Options::default()).await;
    let (admin, user) = (&server.admin(), server.fresh_admin());
    let types = || {
        stream::iter(0..TYPES).map(|n| (format!("g{}.informer.test", n % 30), format!("Type{n}")))
    };
    types()
        .for_each_concurrent(8, async |(group, kind)| {
            _ = admin.create(CRDS, definition(&group, &kind, &["v1"])).await
        })
        .await;
    // Its service does not exist, so the server has no address to call.
    let service = json!({"namespace": "default", "name": "missing"});
    let spec = json!({
        "group": "broken.informer.test", "version": "v1", "service": service,
        "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true,
    });
    let broken = json!({"metadata": {"name": "v1.broken.informer.test"}, "spec": spec});
    admin.create("/apis/apiregistration.k8s.io/v1/apiservices", broken).await;
    let factory = connect(&server, &user).await;
    eventually("all are served", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let catalog = factory.discovery().refresh().await.unwrap();
        let custom = catalog.resources().into_iter().filter(|each| each.group().ends_with(".test"));
        custom.count() == TYPES && catalog.failures().len() == 1
    })
    .await;

    let start = Instant::now();
    let all = factory.discovering().spawn();
    let mut events = all.subscribe().filter(|of, _| of.group().ends_with(".test")).events();
    all.synced_within(3 * PATIENCE).await.unwrap();
    let informers = all.informers();
    println!("{} types synced in {:?}", informers.len(), start.elapsed());
    assert!(informers.len() > TYPES + 40, "the built-in types are there too");
    assert!(!all.informer("namespaces").unwrap().store().is_empty());
    let failure = |event: &ResourceEvent<_>| matches!(event, ResourceEvent::Error(_));
    let failures: Vec<_> =
        events.drain().into_iter().filter(failure).map(|each| each.to_string()).collect();
    assert!(
        matches!(&failures[..], [only] if only.contains("broken.informer.test/v1")),
        "{failures:?}"
    );

    eventually("all watch", async || {
        informers.iter().all(|(_, each)| each.status().phase() == Phase::Watching)
    })
    .await;
    types()
        .for_each_concurrent(64, async |(group, kind)| {
            create(admin, &format!("{group}/v1"), &kind, "one").await
        })
        .await;
    let mut unheard: BTreeSet<_> = (0..TYPES).map(|n| format!("+type{n}s one")).collect();
    while !unheard.is_empty() {
        let event = tokio::time::timeout(PATIENCE, events.recv()).await;
        let event = event.unwrap_or_else(|_| panic!("not heard: {unheard:?}")).unwrap();
        assert!(change(&event).is_none_or(|line| unheard.remove(&line)), "{event}");
    }
    assert_eq!(server.open_watches(&user), informers.len() + 1, "and one on CRDs");
}
