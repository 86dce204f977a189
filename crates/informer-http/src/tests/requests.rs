//! What goes on the wire, and what comes back as a body or an error.

use std::io::Write as _;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt as _, stream};
use informer_api::{RawRequest, Resource, Transport as _};
use informer_core::ErrorKind;
use reqwest::{Method, Version};

use super::server::{Server, answer};
use super::{Log, TIME_LIMIT, fetch, get, skip, until, watch};
use crate::transport::client::Client;
use crate::{HttpVersion, Impersonation};

#[tokio::test]
async fn a_request_carries_its_method_body_token_and_user_agent() {
    let server = Server::https().await;
    let client = Client::new(server.config().with_token("t0ken\n")).unwrap();
    let request = RawRequest::new("PATCH", ["api", "v1"]).with_accept("a/b");
    let request = request.with_body("application/apply-patch+yaml", "{}");
    assert_eq!(fetch(&client, request).await.unwrap(), "ok");

    let seen = &server.seen()[0];
    assert_eq!((&seen.head.method, seen.head.version), (&Method::PATCH, Version::HTTP_2));
    assert_eq!((seen.head.uri.path(), &seen.body[..]), ("/api/v1", &b"{}"[..]));
    let headers = ["authorization", "accept", "content-type"].map(|name| seen.header(name));
    assert_eq!(headers, ["Bearer t0ken", "a/b", "application/apply-patch+yaml"]);
    let agent = seen.header("user-agent");
    assert!(agent.starts_with("informer_http-") && agent.contains(") informer/"), "{agent}");

    let named = Client::new(server.config().with_user_agent("shop/1")).unwrap();
    fetch(&named, RawRequest::new("GET", ["api"])).await.unwrap();
    assert_eq!(server.seen().last().unwrap().header("user-agent"), "shop/1");
}

#[tokio::test]
async fn no_name_or_selector_can_change_the_path_or_the_query() {
    let server = Server::https().await;
    let client = server.client();
    let names = ["*", "a?b#c", "%2e%2e", ".\n.", "a\\b", "system:é"];
    let request = RawRequest::new("GET", names);
    fetch(&client, request.with_query("labelSelector", "a in (b),c!=d&watch=1#+")).await.unwrap();
    assert_eq!(
        server.seen()[0].head.uri.path_and_query().unwrap(),
        "/*/a%3Fb%23c/%252e%252e/.%0A./a%5Cb/system:%C3%A9\
         ?labelSelector=a+in+%28b%29%2Cc%21%3Dd%26watch%3D1%23%2B"
    );
    for name in ["", ".", "..", "a/status"] {
        let error = fetch(&client, RawRequest::new("GET", ["api", name])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{name}");
    }
    assert_eq!(server.seen().len(), 0);
}

#[tokio::test]
async fn no_group_or_version_can_change_a_discovery_path() {
    let server = Server::https().await;
    server.answer(|seen| match seen.head.uri.path() {
        "/api" => answer(200, &[], r#"{"kind":"APIVersions"}"#),
        _ => {
            let group = |name| serde_json::json!({"name": name, "versions": [{"version": "v1#é"}]});
            let groups = ["b?c", "a/b?c"].map(group);
            answer(
                200,
                &[],
                serde_json::json!({"kind": "APIGroupList", "groups": groups}).to_string(),
            )
        }
    });
    let catalog = server.config().connect().await.unwrap().discovery().catalog().await.unwrap();
    let mut paths: Vec<_> = server.seen().iter().map(|seen| seen.head.uri.to_string()).collect();
    paths.sort();
    let expected = ["/api", "/apis", "/apis/b%3Fc/v1%23%C3%A9"];
    assert_eq!(paths, expected.map(|path| format!("{}{path}", server.url)));
    assert_eq!(catalog.resources_in("a/b?c/v1#é").unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn the_servers_path_comes_once_before_every_path() {
    let server = Server::https().await;
    for end in ["/k8s/clusters/c-1", "/k8s/clusters/c-1/", "/k8s/clusters/c-1?a=b#c"] {
        let config = server.config_at(&format!("{}{end}", server.url));
        get(&Client::new(config).unwrap()).await.unwrap();
        assert_eq!(server.seen()[0].head.uri.path_and_query().unwrap(), "/k8s/clusters/c-1/api");
    }
}

#[tokio::test]
async fn a_server_with_a_ca_and_no_scheme_is_https() {
    let server = Server::https().await;
    let config = server.config_at(&format!("127.0.0.1:{}", server.port));
    assert_eq!(get(&Client::new(config).unwrap()).await.unwrap(), "ok");
}

#[tokio::test]
async fn impersonation_and_passwords_become_headers() {
    let server = Server::https().await;
    let other = Impersonation::new("zoë").with_uid("7").with_group("a").with_group("b");
    let other = other.with_extra("example.com/scope", "x").with_extra("example.com/scope", "y");
    let config = server.config().with_basic_auth("me", "p:w").with_impersonation(other);
    get(&Client::new(config).unwrap()).await.unwrap();
    let seen = &server.seen()[0];
    let parts = ["user", "uid", "group", "extra-example.com%2fscope"];
    assert_eq!(parts.map(|p| seen.header(&format!("impersonate-{p}"))), ["zoë", "7", "a,b", "x,y"]);
    assert_eq!(seen.header("authorization"), "Basic bWU6cDp3");

    let config = server.config_at(&format!("https://me:p%3Aw@127.0.0.1:{}", server.port));
    get(&Client::new(config).unwrap()).await.unwrap();
    assert_eq!(server.logins(), ["Basic bWU6cDp3"]);
}

#[tokio::test]
async fn no_credential_goes_over_plain_http() {
    let server = Server::http().await;
    server.demand("secret");
    let in_url = server.config_at(&format!("http://me:secret@127.0.0.1:{}", server.port));
    let config = || server.config();
    for config in [config().with_token("secret"), config().with_basic_auth("a", "b"), in_url] {
        let error = get(&Client::new(config).unwrap()).await.unwrap_err();
        assert_eq!(server.logins(), [""]);
        assert_eq!(
            error.to_string(),
            "Unauthorized; credentials are never sent over http:// (HTTP 401)"
        );
    }
}

#[tokio::test]
async fn a_redirect_is_an_error_and_its_target_hears_nothing() {
    let (server, target) = (Server::https().await, Server::http().await);
    let location = format!("{}/login?state=secret", target.url);
    server.answer(move |_| answer(307, &[("location", &location)], ""));
    let error = get(&Client::new(server.config().with_token("t")).unwrap()).await.unwrap_err();
    let (from, to) = (&server.url, &target.url);
    assert_eq!(
        error.to_string(),
        format!("{from} redirects to {to}/login, and redirects are not followed (HTTP 307)")
    );
    assert_eq!(target.seen().len(), 0);
}

#[tokio::test]
async fn a_failure_is_one_error_with_the_message_and_retry_after() {
    let server = Server::https().await;
    server.answer(move |_| answer(503, &[("retry-after", "7")], r#"{"message":"slow"}"#));
    let error = get(&server.client()).await.unwrap_err();
    assert_eq!((error.message(), error.retry_after()), ("slow", Some(Duration::from_secs(7))));
    assert_eq!(
        (error.is_server_failure(), error.is_unsent(), server.seen().len()),
        (true, false, 1)
    );
}

#[tokio::test]
async fn an_endless_error_body_is_cut_at_the_limit() {
    let server = Server::https().await;
    server.answer(|_| answer(502, &[], "").map(|_| stream::repeat(Bytes::from("abc")).boxed()));
    let config = server.config().with_limits(crate::Limits::default().with_error_body_size(7));
    let nodes = config.connect().await.unwrap().writer(Resource::<()>::new("v1", "nodes"), "test");
    let error = nodes.get("a").await.unwrap_err();
    assert_eq!((error.message(), error.code()), ("abcabca", Some(502)));
}

#[tokio::test]
async fn gzip_is_asked_for_and_undone_unless_turned_off() {
    let server = Server::https().await;
    server.answer(|seen| {
        if seen.header("accept-encoding") != "gzip" {
            return answer(200, &[], "plain");
        }
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packed.write_all(b"packed").unwrap();
        answer(200, &[("content-encoding", "gzip")], packed.finish().unwrap())
    });
    assert_eq!(get(&server.client()).await.unwrap(), "packed");
    let client = Client::new(server.config().without_compression()).unwrap();
    assert_eq!(get(&client).await.unwrap(), "plain");
}

#[tokio::test]
async fn a_closed_port_names_the_server_and_the_cause() {
    // Bound but not listening, so that the port stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("https://{}", socket.local_addr().unwrap());
    let client = Client::new(Server::https().await.config_at(&url)).unwrap();
    let error = get(&client).await.unwrap_err();
    assert_eq!((error.kind(), error.is_unsent()), (ErrorKind::Transport, true));
    assert!(error.message().starts_with(&format!("cannot connect to {url}: ")), "{error}");
    assert!(error.message().contains("refused") && error.is_unsent(), "{error}");
}

#[tokio::test]
async fn hundreds_of_watches_share_few_connections_and_leave_room_for_a_list() {
    let server = Server::https().await;
    let client = server.client();
    let mut watches = Vec::new();
    for _ in 0..350 {
        watches
            .push(tokio::time::timeout(TIME_LIMIT, client.send(watch())).await.unwrap().unwrap());
    }
    assert_eq!(get(&client).await.unwrap(), "ok");
    let mut streams = [0; 5];
    server.seen().iter().for_each(|seen| streams[seen.peer.connection] += 1);
    assert_eq!(streams, [90, 90, 90, 80, 1]);
    for watch in &mut watches {
        assert_eq!(watch.next().await.unwrap().unwrap(), "event");
    }
    drop(watches);
    until("the connections close, with the client alive", || server.open.load(SeqCst) == 0).await;
    assert_eq!(get(&client).await.unwrap(), "ok");
}

#[tokio::test]
async fn watches_that_start_together_share_one_connection() {
    let server = Server::https().await;
    let client = server.client();
    let _watches = try_join_all((0..20).map(|_| client.send(watch()))).await.unwrap();
    assert_eq!(server.seen().iter().map(|seen| seen.peer.connection).collect::<Vec<_>>(), [0; 20]);
}

#[tokio::test]
async fn http1_only_is_obeyed() {
    let server = Server::https().await;
    let client = Client::new(server.config().with_http_version(HttpVersion::Http1Only)).unwrap();
    let mut body = client.send(watch()).await.unwrap();
    assert_eq!(body.next().await.unwrap().unwrap(), "event");
    assert_eq!(server.seen()[0].head.version, Version::HTTP_11);
}

#[tokio::test]
async fn each_warning_is_logged_once() {
    let (server, (log, _guard)) = (Server::https().await, Log::start());
    let client = server.client();
    for code in [200, 200, 404] {
        let both = r#"299 - "a \"b\", c", 110 - "stale", 299 - "d""#;
        let last = format!(r#"299 - "on {code}""#);
        server.answer(move |_| answer(code, &[("warning", both), ("warning", &last)], ""));
        _ = get(&client).await;
    }
    let texts = [r#"a "b", c"#, "d", "on 200", "on 404"];
    assert_eq!(log.lines(), texts.map(|text| format!("the server warns: {text}")));
}

#[tokio::test]
async fn dropping_the_client_closes_its_idle_connection() {
    let server = Server::https().await;
    let client = server.client();
    get(&client).await.unwrap();
    assert_eq!(server.open.load(SeqCst), 1);
    drop(client);
    // No timer can close it in our place: the clock stands still while a task is runnable.
    tokio::time::pause();
    let start = std::time::Instant::now();
    while server.open.load(SeqCst) > 0 {
        assert!(start.elapsed() < TIME_LIMIT, "the connection stayed open");
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn pings_notice_a_dead_connection_within_25_seconds() {
    let server = Server::https().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let client = Client::new(server.config_at(&url)).unwrap();
    let mut sockets = None;
    let relay = async {
        let near = listener.accept().await.unwrap().0;
        let far = tokio::net::TcpStream::connect(("127.0.0.1", server.port)).await.unwrap();
        let (near, far) = sockets.insert((near, far));
        tokio::io::copy_bidirectional(near, far).await
    };
    let open = async {
        let mut body = client.send(watch()).await.unwrap();
        assert_eq!(body.next().await.unwrap().unwrap(), "event");
        body
    };
    // The relay stops here, and its sockets stay open.
    let mut body = tokio::select! { body = open => body, end = relay => panic!("{end:?}") };
    tokio::time::pause();
    let end = tokio::time::timeout(Duration::from_secs(25), body.next()).await;
    let error = end.unwrap().unwrap().unwrap_err();
    let why = "the connection closed or left a ping unanswered";
    assert_eq!(error.message(), format!("the answer from {url} broke off: {why}"));
    assert!(body.next().await.is_none());
}

/// A watch that the default server ends at once.
fn short_watch() -> RawRequest {
    RawRequest::new("GET", ["ends"]).with_query("watch", "true")
}

#[tokio::test]
async fn the_connection_of_a_watch_that_ended_serves_the_next_requests_for_five_seconds() {
    for version in [HttpVersion::Negotiated, HttpVersion::Http1Only] {
        let server = Server::https().await;
        let client = Client::new(server.config().with_http_version(version)).unwrap();
        for _ in 0..3 {
            fetch(&client, short_watch()).await.unwrap();
            get(&client).await.unwrap();
        }
        let open = client.send(watch()).await.unwrap();
        // The watch has the connection now, and no timer takes it away.
        skip(Duration::from_secs(6)).await;
        get(&client).await.unwrap();
        // A watch that is dropped may have been stuck, so its connection is not used again.
        drop(open);
        fetch(&client, short_watch()).await.unwrap();
        let connections: Vec<_> = server.seen().iter().map(|seen| seen.peer.connection).collect();
        assert_eq!(connections, [0, 0, 0, 0, 0, 0, 0, 1, 2], "{version:?}");
        skip(Duration::from_secs(11)).await;
        until("the connections close", || server.open.load(SeqCst) == 0).await;
    }
}

#[tokio::test]
async fn a_list_does_not_join_the_connection_of_other_watches_when_one_ends() {
    let server = Server::https().await;
    let client = server.client();
    let _open = client.send(watch()).await.unwrap();
    fetch(&client, short_watch()).await.unwrap();
    get(&client).await.unwrap();
    assert_eq!(
        server.seen().iter().map(|seen| seen.peer.connection).collect::<Vec<_>>(),
        [0, 0, 1]
    );
}

#[tokio::test]
async fn a_request_that_the_server_may_have_read_is_not_marked_unsent() {
    use tokio::io::AsyncReadExt as _;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = Server::https().await;
    let config = server.config_at(&format!("http://{}", listener.local_addr().unwrap()));
    let client = Client::new(config).unwrap();
    let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let error = tokio::join!(get(&client), hang_up).0.unwrap_err();
    assert!(error.message().starts_with("no answer from") && !error.is_unsent(), "{error}");
    for code in [307, 401, 500] {
        server.answer(move |_| answer(code, &[], ""));
        assert!(!get(&server.client()).await.unwrap_err().is_unsent(), "{code}");
    }
}

#[tokio::test]
async fn a_request_that_fails_before_it_is_written_is_marked_unsent() {
    let server = Server::https().await;
    // The system's resolver refuses a label of this length without asking a name server.
    let nameless = server.config_at(&format!("https://{}.invalid", "a".repeat(64)));
    let error = get(&Client::new(nameless).unwrap()).await.unwrap_err();
    assert!(error.message().starts_with("cannot connect to") && error.is_unsent(), "{error}");

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent = server.config_at(&format!("https://{}", listener.local_addr().unwrap()));
    let client = Client::new(silent).unwrap();
    let stall_handshake = async {
        let socket = listener.accept().await;
        skip(Duration::from_secs(31)).await;
        socket
    };
    let error = tokio::join!(get(&client), stall_handshake).0.unwrap_err();
    assert!(error.message().starts_with("cannot connect to") && error.is_unsent(), "{error}");

    let error = server.client().send(RawRequest::new("no method", ["api"])).await.unwrap_err();
    assert!(error.is_unsent(), "{error}");
}
