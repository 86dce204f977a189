//! A real server behind a network that fails, and rights that come and go.

use std::time::Instant;

use futures_util::future::join_all;
use informer_http::{Config, HttpVersion};
use serde_json::json;

use super::oracle::{CAST, RELISTED, RESUMED};
use super::served::{Served, config};
use super::*;
use crate::rig::{Proxy, Server, User};

const VERSIONS: [HttpVersion; 2] = [HttpVersion::Negotiated, HttpVersion::Http1Only];

/// A collection that holds [`CAST`], and the way to it through a proxy.
async fn proxied(server: &Server, served: &Served, user: &User) -> (Proxy, Config) {
    served.fill(CAST).await;
    let proxy = Proxy::start(server).await;
    let config = config(server, proxy.url(), user);
    (proxy, config)
}

#[tokio::test]
async fn a_reset_in_mid_event_loses_nothing_and_costs_no_list() {
    for (server, version) in [Server::cached(), Server::uncached()].into_iter().zip(VERSIONS) {
        let (maps, user) = (Served::config_maps(&server).await, server.fresh_admin());
        let (proxy, config) = proxied(&server, &maps, &user).await;
        let informer = maps.informer(config.with_http_version(version), brisk()).await;
        let (mut oracle, before) =
            (Oracle::settled(informer, &maps).await, server.requests(&user).len());
        proxy.refuse();
        proxy.reset_after(50_000);
        maps.put("large", json!(noise(100_000))).await;
        assert_error(&oracle.error().await, ErrorKind::Transport, "broke off");
        maps.stir().await;
        assert_eq!(oracle.changes(), NOTHING);
        proxy.resume();
        let changes = oracle.verdict(&maps).await;
        assert_eq!(
            (&*changes[0], &changes[1..]),
            ("Added large (watch)", &RESUMED.map(String::from)[..])
        );
        let requests = &server.requests(&user)[before..];
        let lists: Vec<_> = requests.iter().filter(|request| request.verb == "list").collect();
        let only_checks = lists.iter().all(|list| list.uri.contains("informer-version-check"));
        assert!(only_checks && lists.len() + 1 == requests.len(), "{requests:?}");
    }
}

#[tokio::test]
async fn a_reset_in_mid_list_changes_nothing() {
    for (server, version) in [Server::uncached(), Server::cached()].into_iter().zip(VERSIONS) {
        let maps = Served::config_maps(&server).await;
        let (proxy, config) = proxied(&server, &maps, &server.fresh_admin()).await;
        maps.put("large", json!(noise(400_000))).await;
        proxy.reset_after(150_000);
        let mut oracle =
            Oracle::new(maps.informer(config.with_http_version(version), brisk()).await);
        assert_error(&oracle.error().await, ErrorKind::Transport, "cannot list");
        let added = ["changed", "gone", "large", "reborn", "same"];
        assert_eq!(
            oracle.verdict(&maps).await,
            added.map(|name| format!("Added {name} (initial)"))
        );

        proxy.reset_after(150_000);
        oracle.informer.resync(informer_http::Resync::FromServer).await.unwrap();
        assert_error(&oracle.error().await, ErrorKind::Transport, "cannot list");
        assert_eq!(
            oracle.verdict(&maps).await,
            added.map(|name| format!("Modified {name} (resync)"))
        );
    }
}

/// Returns the first error, and the time from the start of the black hole to convergence.
async fn black_hole(adjust: impl Fn(Config) -> Config, settings: Settings) -> (Error, Duration) {
    let server = Server::cached();
    let maps = Served::config_maps(&server).await;
    let (proxy, config) = proxied(&server, &maps, &server.fresh_admin()).await;
    let mut oracle = Oracle::settled(maps.informer(adjust(config), settings).await, &maps).await;
    proxy.black_hole();
    let start = Instant::now();
    maps.stir().await;
    let noticed = oracle.informer.wait_for_status(|status| status.stale_for().is_some());
    tokio::time::timeout(4 * PATIENCE, noticed).await.unwrap().unwrap();
    oracle.converge(&maps).await;
    let time = start.elapsed();
    assert_eq!(oracle.verdict(&maps).await, RESUMED);
    assert_eq!(oracle.informer.status().relists(), 0);
    (oracle.error().await, time)
}

#[tokio::test]
async fn pings_find_a_black_hole_on_http_2() {
    let (error, _) = black_hole(|config| config.with_pings(SECOND, 3 * SECOND), brisk()).await;
    assert_error(&error, ErrorKind::Transport, "ping");
}

#[tokio::test]
async fn the_watchs_deadline_finds_a_black_hole_on_http_1() {
    let settings = brisk().watch_timeout(4 * SECOND).request_timeout(3 * SECOND);
    let (error, _) =
        black_hole(|config| config.with_http_version(HttpVersion::Http1Only), settings).await;
    assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");
}

#[tokio::test]
#[ignore = "waits out the default timeouts, for over three minutes"]
async fn a_black_hole_is_left_behind_with_the_default_timings() {
    let runs = VERSIONS.into_iter().flat_map(|version| (0..8).map(move |seed| (version, seed)));
    join_all(runs.map(async |(version, seed)| {
        let settings = Settings::default().seed(seed);
        let (error, time) = black_hole(|config| config.with_http_version(version), settings).await;
        println!("{version:?}: recovered after {time:.1?} from: {error}");
    }))
    .await;
}

#[tokio::test]
async fn a_reader_that_is_cut_off_for_being_slow_resumes_and_loses_nothing() {
    let server = Server::cached();
    let widgets = Served::widgets(&server).await;
    let (proxy, config) = proxied(&server, &widgets, &server.fresh_admin()).await;
    let informer = widgets.informer(config.with_pings(HOUR, HOUR), brisk()).await;
    let mut oracle = Oracle::settled(informer, &widgets).await;
    let group = &widgets.crd.as_ref().unwrap().group;
    proxy.stall_after(0);
    // Large events fill the stream's window, and then small ones the server's queue.
    let mut writes = 0;
    eventually("the server drops the watcher", async || {
        for _ in 0..30 {
            writes += 1;
            widgets.put("same", json!(noise(writes + if writes < 8 { 300_000 } else { 0 }))).await;
        }
        let metrics = widgets.admin.get("/metrics").await;
        // Old servers name the Go type, which is the same for every custom resource.
        let is_ours = |line: &str| line.contains(group) || line.contains("Unstructured");
        let mut lines = metrics.as_str().unwrap().lines();
        lines.any(|line| line.starts_with("apiserver_terminated_watchers") && is_ours(line))
    })
    .await;
    proxy.flow();
    assert_eq!(oracle.verdict(&widgets).await, vec!["Modified same (watch)"; writes]);
    let status = oracle.informer.status();
    assert!(status.reconnects() > 0 && status.relists() == 0, "{status:?}");
}

#[tokio::test]
async fn history_that_is_lost_while_away_leads_to_a_relist_that_reports_the_differences() {
    let server = Server::cached();
    let widgets = Served::widgets(&server).await;
    let (proxy, config) = proxied(&server, &widgets, &server.fresh_admin()).await;
    widgets.put("unfit", json!(1)).await;
    let mut oracle = Oracle::settled(widgets.informer(config, brisk()).await, &widgets).await;
    proxy.disconnect().await;
    widgets.stir().await;
    widgets.admin.expire(widgets.crd.as_ref().unwrap()).await;
    proxy.resume();
    assert_eq!(oracle.verdict(&widgets).await, RELISTED);
    let errors = oracle.errors();
    assert_eq!(errors.iter().filter(|error| error.kind() == ErrorKind::Expired).count(), 1);
    assert!(errors.iter().all(|error| error.key().is_none()), "{errors:?}");
}

#[tokio::test]
async fn rights_that_are_revoked_leave_the_store_as_it_was_until_they_are_restored() {
    let server = Server::cached();
    let (maps, user) = (Served::config_maps(&server).await, server.fresh_user());
    let (proxy, config) = proxied(&server, &maps, &user).await;
    let grant = || maps.admin.grant(&user, Some(&maps.namespace), &["list", "watch"], "configmaps");
    let rights = grant().await;
    let mut oracle = Oracle::settled(maps.informer(config, brisk()).await, &maps).await;
    maps.admin.revoke(rights).await;
    proxy.cut().await;
    maps.stir().await;
    oracle.until("the refusal has lasted", |status| status.sources()[0].refusal().is_some()).await;
    assert_error(
        &oracle.informer.check_ready(SECOND).unwrap_err(),
        ErrorKind::Refused,
        "is forbidden",
    );
    assert_eq!((oracle.changes().len(), oracle.informer.store().len()), (0, 5));
    grant().await;
    assert_eq!(oracle.verdict(&maps).await, RESUMED);
    oracle.informer.check_ready(SECOND).unwrap();
}
