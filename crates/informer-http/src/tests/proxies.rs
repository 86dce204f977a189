//! Which proxy is chosen, and what it gets to see.

use informer_core::ErrorKind;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::get;
use super::server::Server;
use crate::Config;
use crate::endpoint::Endpoint;
use crate::input::environment::Environment;
use crate::transport::client::Client;

fn config(server: &str, variables: &[(&'static str, &str)]) -> Config {
    let variables = variables.iter().map(|(name, value)| (*name, value.into())).collect();
    Config::in_environment(server.to_owned(), &Environment { variables, ..Default::default() })
}

/// Makes no connection.
fn chosen(config: &Config) -> Option<String> {
    Endpoint::new(config).unwrap().proxy.map(String::from)
}

#[test]
fn the_variable_goes_by_scheme_and_proxy_url_beats_them_all() {
    let variables =
        [("HTTPS_PROXY", "a.test:1"), ("https_proxy", "b.test"), ("http_proxy", "c.test")];
    assert_eq!(chosen(&config("https://k.test", &variables)).unwrap(), "http://a.test:1/");
    assert_eq!(chosen(&config("http://k.test", &variables)).unwrap(), "http://c.test/");
    assert_eq!(chosen(&config("https://k.test", &variables[2..])), None);
    let explicit = config("https://localhost", &[("NO_PROXY", "*")]).with_proxy("socks5://d.test");
    assert_eq!(chosen(&explicit).unwrap(), "socks5://d.test");
}

#[test]
fn no_proxy_has_the_meaning_that_go_gives_it() {
    for (host, list, direct) in [
        ("localhost", "", true),
        ("127.0.0.2", "", true),
        ("[::1]", "", true),
        ("k.test", "", false),
        ("k.test", "*", true),
        ("192.0.2.1", "a, *", true),
        ("k.test", "x.test, K.TEST ,", true),
        ("api.k.test", "k.test", true),
        ("kk.test", "k.test", false),
        ("api.k.test", ".k.test", true),
        ("api.k.test", "*.k.test", true),
        ("k.test", ".k.test", false),
        ("k.test:6443", "k.test:6443", true),
        ("k.test", "k.test:443", true),
        ("k.test:6443", "k.test:443", false),
        ("192.0.2.1", "192.0.2.0/24", true),
        ("192.0.2.1", "192.0.2.128/25", false),
        ("192.0.2.1", "2.1", false),
        ("192.0.2.1:6443", "192.0.2.1", true),
        ("192.0.2.1:6443", "192.0.2.1:443", false),
        ("[2001:db8::1]", "2001:db8::/32", true),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
    ] {
        let variables = [("HTTPS_PROXY", "http://p.test"), ("no_proxy", list)];
        let proxy = chosen(&config(&format!("https://{host}"), &variables));
        assert_eq!(proxy.is_none(), direct, "{host} with NO_PROXY={list}");
    }
}

/// A proxy for one connection, which answers `status` and leads to `server` whatever is asked.
async fn tunnel(server: &Server, status: &'static str) -> (String, JoinHandle<String>) {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), server.port);
    let url = format!("http://me:hunter2@{}", listener.local_addr().unwrap());
    let head = tokio::spawn(async move {
        let (mut near, mut head) = (listener.accept().await.unwrap().0, String::new());
        while !head.ends_with("\r\n\r\n") {
            head.push(near.read_u8().await.unwrap().into());
        }
        near.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await.unwrap();
        let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        head
    });
    (url, head)
}

#[tokio::test]
async fn a_proxy_gets_its_own_password_and_the_real_host_but_no_token() {
    let server = Server::https().await;
    server.present(&server.authority.issue("kube.test"));
    let (proxy, head) = tunnel(&server, "200 OK").await;
    let config = server.config().with_proxy(proxy).with_tls_server_name("kube.test");
    get(&Client::new(config.with_token("secret")).unwrap()).await.unwrap();
    let head = head.await.unwrap();
    assert!(head.starts_with(&format!("CONNECT 127.0.0.1:{} ", server.port)), "{head}");
    assert!(head.contains("Basic bWU6aHVudGVyMg==") && !head.contains("secret"), "{head}");
    assert_eq!(server.seen()[0].header("proxy-authorization"), "");
}

#[tokio::test]
async fn a_refusing_proxy_is_named_without_its_password() {
    let server = Server::https().await;
    let (proxy, _) = tunnel(&server, "407 Proxy Authentication Required").await;
    let error = get(&Client::new(server.config().with_proxy(&proxy)).unwrap()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
    let named = format!("through the proxy {}: ", proxy.replace("me:hunter2@", ""));
    assert!(error.message().contains(&named) && error.is_unsent(), "{error}");
}
