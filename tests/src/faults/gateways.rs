//! Gateways that drop a streaming list's end marker, or hold back a watch's headers.

use futures_util::{StreamExt, stream};
use informer_http::{Factory, Phase, RawRequest, RawResponse, Transport, async_trait};
use serde_json::Value;
use tokio::time::Instant;

use super::mock::{Mock, Reply, Verb};
use super::oracle::{CAST, RESUMED};
use super::served::Served;
use super::*;
use crate::rig::{Client, Server};

#[tokio::test]
async fn a_stream_without_its_end_marker_syncs_within_30_seconds_however_often_objects_are_created()
{
    for gap in [200 * MILLI, SECOND, 3 * SECOND, 9 * SECOND] {
        let mock = Mock::with("a b").await;
        mock.once(Verb::Stream, |stream| stream.first(2));
        let (mut oracle, start) = (mock.start(default_deadlines()).await, Instant::now());
        let mut created = 0;
        while !oracle.informer.is_synced() {
            assert!(start.elapsed() < 30 * SECOND, "{gap:?}");
            pass(200 * MILLI).await;
            if start.elapsed() >= gap * (created + 1) {
                created += 1;
                mock.fill(&format!("new-{created:04}")).await;
            }
        }
        oracle.verdict(&mock).await;
        assert!(mock.requests().starts_with("Stream, Check, List, Watch"), "{gap:?}");
    }
}

#[tokio::test]
async fn a_list_that_arrives_slowly_for_a_minute_is_not_cut_off() {
    let mock = Mock::with(&(10..30).map(|number| format!("o{number} ")).collect::<String>()).await;
    mock.once(Verb::Stream, |stream| stream.with_gaps(3 * SECOND));
    let mut oracle = mock.start(default_deadlines()).await;
    pass(66 * SECOND).await;
    assert_eq!(oracle.verdict(&mock).await.len(), 20);
    assert_eq!((&*mock.requests(), oracle.errors().len()), ("Stream, Check", 0));
}

#[tokio::test]
async fn a_proxy_that_holds_back_headers_causes_no_error_no_staleness_and_no_late_change() {
    for mode in [ListMode::Paged, ListMode::Streaming] {
        let mock = Mock::with("").await;
        mock.always(|asked, honest| honest.with_delayed_head(asked));
        let settings = default_deadlines().list_mode(mode).watch_timeout(60 * SECOND);
        let mut oracle = mock.start(settings).await;
        oracle.informer.synced().await.unwrap();
        for second in 0..150 {
            pass(SECOND).await;
            assert_eq!(oracle.informer.status().stale_for(), None, "at {second} s");
            if second > 80 && second % 23 == 0 {
                mock.fill(&format!("at-{second}")).await;
                pass(SECOND).await;
                assert_eq!(oracle.changes(), [format!("Added at-{second} (watch)")]);
            }
        }
        let status = oracle.informer.status();
        assert!(oracle.errors().is_empty() && status.reconnects() + status.relists() == 0);
        assert!(mock.asked().len() <= 25);
    }
}

#[tokio::test]
async fn a_watch_whose_own_connection_is_dead_is_replaced_and_reported_within_20_seconds() {
    let mock = Mock::with(CAST).await;
    let mut oracle = mock.settle(default_deadlines()).await;
    mock.once(Verb::Watch, |_| Reply::silence());
    mock.end_watches();
    mock.stir().await;
    pass(8 * SECOND).await;
    assert_eq!(oracle.changes(), RESUMED);
    assert_error(&oracle.errors()[0], ErrorKind::TimedOut, "got no answer");
    assert_eq!(mock.requests(), "Check, Watch 5, Check, Watch 5");
    mock.until_open(1).await;
}

#[tokio::test]
async fn a_black_hole_for_every_watch_is_reported_after_20_seconds_though_lists_work() {
    for behind_proxy in [false, true] {
        let mock = Mock::with("a").await;
        if behind_proxy {
            mock.always(|asked, honest| honest.with_delayed_head(asked));
        }
        let mut oracle = mock.start(default_deadlines().list_mode(ListMode::Paged)).await;
        pass(12 * SECOND).await;
        assert_eq!(oracle.informer.status().phase(), Phase::Watching);
        mock.always(|asked, honest| match asked.verb {
            Verb::Watch => Reply::silence(),
            _ => honest,
        });
        mock.end_watches();
        pass(19 * SECOND).await;
        let early = oracle.errors();
        assert!(early.is_empty(), "behind a proxy: {behind_proxy}, {early:?}");
        pass(3 * SECOND).await;
        assert_error(&oracle.errors()[0], ErrorKind::TimedOut, "sent nothing for 20s");
        assert!(oracle.informer.status().stale_for() >= Some(20 * SECOND));
    }
}

/// Passes requests on to a real server. It answers a watch only with its first event or its end,
/// and drops the end marker of a streaming list.
struct Gateway(Client);

#[async_trait]
impl Transport for Gateway {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let path = request.path_and_query();
        // A server without streaming lists refuses them before it starts to watch.
        if request.is_watch() && (!path.contains("sendInitial") || self.has_streams(&path).await) {
            let next =
                async |mut watch: crate::rig::Watch| Some((watch.next().await.ok()??, watch));
            let is_marker = |event: &Value| event.to_string().contains("initial-events-end");
            let mut lines = stream::unfold(self.0.watch(&path).await, next)
                .filter(move |event| std::future::ready(!is_marker(event)))
                .map(|event| Ok(format!("{event}\n")))
                .fuse()
                .boxed();
            let first = lines.next().await;
            return Ok(RawResponse::from_stream(200, stream::iter(first).chain(lines)));
        }
        let (code, body) = self.0.send("GET", &path, None).await.unwrap();
        Ok(RawResponse::new(code, body.to_string()))
    }
}

impl Gateway {
    async fn has_streams(&self, stream: &str) -> bool {
        let brief = stream.replacen('?', "?timeoutSeconds=1&", 1);
        self.0.send("GET", &brief, None).await.unwrap().0 == 200
    }
}

#[tokio::test]
async fn a_real_server_is_followed_through_a_gateway_with_both_faults() {
    let server = Server::uncached();
    let maps = Served::config_maps(&server).await;
    maps.fill("a").await;
    let factory = Factory::from_transport(Gateway(server.admin()));
    let settings = brisk().request_timeout(6 * SECOND);
    let mut oracle = Oracle::new(factory.settings(settings).informer(maps.resource()));
    let mut created = 0;
    eventually("it syncs while objects are created", async || {
        created += 1;
        maps.fill(&format!("new-{created:04}")).await;
        tokio::time::sleep(300 * MILLI).await;
        oracle.informer.is_synced()
    })
    .await;
    oracle.converge(&maps).await;
    assert!(oracle.errors().iter().all(|error| error.message().contains("never came to its end")));

    // A new informer's first watch is quiet from its start.
    let factory = Factory::from_transport(Gateway(server.admin()));
    let settings = paged().request_timeout(8 * SECOND);
    let mut oracle = Oracle::new(factory.settings(settings).informer(maps.resource()));
    oracle.until("it counts as watching", |status| status.phase() == Phase::Watching).await;
    oracle.verdict(&maps).await;
    assert!(oracle.errors().is_empty());
}
