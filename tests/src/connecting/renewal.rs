//! What becomes of the connection when the server ends a watch on time.

use std::time::Duration;

use informer_http::{HttpVersion, Kubeconfig, Resource, Settings};
use serde::de::IgnoredAny;

use crate::rig::{Proxy, Server, eventually};

/// The server with a watch cache sends a bookmark before the end. The other sends nothing, so the
/// informer checks its version between two watches.
#[tokio::test]
async fn a_program_with_one_watch_keeps_its_connection_when_the_watch_is_renewed() {
    let case = async |server: Server, version| {
        let (user, proxy) = (server.fresh_admin(), Proxy::start(&server).await);
        let config = Kubeconfig::new().path(proxy.kubeconfig(&user)).load().unwrap();
        let factory = config.with_http_version(version).connect().await.unwrap();
        let namespace = server.admin().namespace().await;
        let informer = factory
            .settings(Settings::default().watch_timeout(Duration::from_secs(2)))
            .informer(Resource::<IgnoredAny>::new("v1", "configmaps").namespace(&namespace.name));
        let watches = || {
            let requests = server.requests(&user);
            requests.iter().filter(|r| r.verb == "watch" && !r.uri.contains("sendInitial")).count()
        };
        // Reading the audit log blocks this thread, so it is not done often.
        let until_watches = async |count| {
            let renewed = async || {
                tokio::time::sleep(Duration::from_millis(500)).await;
                watches() >= count
            };
            eventually("the watch is renewed", renewed).await;
        };
        until_watches(1).await;
        let connections = proxy.total_connections();
        // The first list has a connection of its own, and it must not be the one in use.
        eventually("one connection is left", async || proxy.open_connections() == 1).await;
        until_watches(watches() + 2).await;
        assert_eq!(proxy.total_connections(), connections, "{version:?}");
        informer.stop();
        eventually("the connection closes", async || proxy.open_connections() == 0).await;
    };
    tokio::join!(
        case(Server::cached(), HttpVersion::Negotiated),
        case(Server::cached(), HttpVersion::Http1Only),
        case(Server::uncached(), HttpVersion::Negotiated),
        case(Server::uncached(), HttpVersion::Http1Only),
    );
}
