//! A discovering factory while a CRD is installed, changed, removed and installed again.

use std::time::{Duration, Instant};

use informer_http::{CrdResources, DiscoveringBuilder, ServedResources};

use super::*;

/// Far beyond the tests' patience, so whatever arrives has not come by a poll.
const NEVER: Duration = Duration::from_secs(3600);
/// An informer that was left behind would have tried again within this.
const QUIET: Duration = Duration::from_secs(2);

async fn live_through(
    name: &str,
    user: &User,
    group: &str,
    set_up: impl FnOnce(&Factory) -> DiscoveringBuilder,
) {
    let server = Server::cached();
    let (admin, crd, ours) = (server.admin(), format!("{CRDS}/widgets.{group}"), group.to_owned());
    let all = set_up(&connect(&server, user).await).only(move |each| each.group() == ours).spawn();
    let mut events = all.events();
    all.synced_within(PATIENCE).await.unwrap();
    assert!(all.informers().is_empty());
    let about_widgets = || {
        let mut requests = server.requests(user);
        requests.retain(|request| request.uri.contains(group) && request.uri.contains("/widgets"));
        requests
    };
    let watched_at = async |version: Option<&str>| {
        eventually(&format!("the only watch is at {version:?}"), async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let open = about_widgets().into_iter().filter(|request| request.open);
            let open: Vec<_> =
                open.map(|request| request.uri.split('/').nth(3).unwrap().to_owned()).collect();
            open == version.as_slice() && all.informers().len() == open.len()
        })
        .await;
    };

    let start = Instant::now();
    admin.create(CRDS, definition(group, "Widget", &["v1beta1"])).await;
    create(&admin, &format!("{group}/v1beta1"), "Widget", "one").await;
    let created = start.elapsed();
    expect(&mut events, &["+widgets one"]).await;
    println!(
        "{name}: the object was made {created:?} and heard {:?} after its CRD",
        start.elapsed()
    );
    let informer = all.informer(&format!("widgets.{group}")).unwrap();

    // One edit replaces the only served version.
    let mut both = versions(&["v1", "v1beta1"]);
    both[1]["served"] = false.into();
    admin.patch(&crd, json!({"spec": {"versions": both}})).await;
    watched_at(Some("v1")).await;
    create(&admin, &format!("{group}/v1"), "Widget", "two").await;
    expect(&mut events, &["+widgets two"]).await;
    assert_eq!(informer.store().keys(), ["one", "two"]);
    admin.delete(&format!("/apis/{group}/v1/widgets/one")).await;
    expect(&mut events, &["-widgets one"]).await;

    admin.delete(&crd).await;
    expect(&mut events, &["-widgets two"]).await;
    watched_at(None).await;
    assert!(informer.is_stopped() && informer.store().is_empty());
    assert!(events.drain().iter().all(|event| change(event).is_none()));
    let before = about_widgets().len();
    tokio::time::sleep(QUIET).await;
    assert_eq!(about_widgets().len(), before);
    assert_eq!(format!("{:?}", events.drain()), "[]");

    admin.create(CRDS, definition(group, "Widget", &["v1"])).await;
    create(&admin, &format!("{group}/v1"), "Widget", "one").await;
    expect(&mut events, &["+widgets one"]).await;
    all.stop();
    eventually("no watch is left", async || server.open_watches(user) == 0).await;
}

#[tokio::test]
async fn the_crd_source_follows_a_type_through_its_life() {
    let set_up = |factory: &Factory| factory.discovering().source(CrdResources::new(factory));
    live_through("CRD source", &Server::cached().fresh_admin(), &fresh_group(), set_up).await;
}

#[tokio::test]
async fn the_default_source_follows_a_type_through_its_life_between_two_polls() {
    let set_up = |factory: &Factory| factory.discovering().poll_every(NEVER);
    live_through("default source", &Server::cached().fresh_admin(), &fresh_group(), set_up).await;
}

#[tokio::test]
async fn polling_follows_a_type_through_its_life_for_a_user_who_may_not_read_crds() {
    let (user, group) = (Server::cached().fresh_user(), fresh_group());
    Server::cached()
        .admin()
        .grant(&user, None, &["list", "watch"], &format!("widgets.{group}"))
        .await;
    let set_up = |factory: &Factory| {
        let served = ServedResources::new(factory, Duration::from_secs(1));
        factory.discovering().source(served.following_crds())
    };
    live_through("polled each second", &user, &group, set_up).await;
}
