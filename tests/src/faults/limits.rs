//! Servers that send too much, and the most that a real one sends.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use informer_http::{Limits, Resource};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::mock::{Mock, Reply, Then, Verb};
use super::served::{Served, config};
use super::*;
use crate::rig::Server;

fn tight() -> Limits {
    Limits::default().with_object_size(100_000).with_list_size(1_000_000).with_list_pages(50)
}

fn endless(start: &str, chunk: impl Fn(u64) -> String + Send + 'static) -> Reply {
    Reply::ok([start]).then(Then::Repeat(Box::new(move |number| chunk(number).into())))
}

/// Gzip that never ends, and grows about a hundred times.
fn bomb(start: &str, filler: &str) -> Reply {
    let (mut gzip, filler) =
        (GzEncoder::new(Vec::new(), Compression::fast()), filler.repeat(50_000 / filler.len()));
    gzip.write_all(start.as_bytes()).unwrap();
    let more = move |_| {
        gzip.write_all(filler.as_bytes()).and_then(|()| gzip.flush()).unwrap();
        std::mem::take(gzip.get_mut())
    };
    Reply::ok([""]).header("content-encoding: gzip").then(Then::Repeat(Box::new(more)))
}

fn item(number: u64) -> String {
    format!(r#"{{"metadata":{{"name":"o{number}"}},"x":"{}"}}"#, "x".repeat(1000))
}

/// The first request of this verb gets `reply`. Returns the error, after the recovery.
async fn survives(limits: Limits, verb: Verb, reply: Reply) -> Error {
    let mock = Mock::with("a").await;
    mock.once(verb, |_| reply);
    let settings = if verb == Verb::Stream { brisk() } else { paged() };
    let mut oracle = Oracle::new(mock.limited(settings, limits).await);
    let error = oracle.error().await;
    assert_eq!(oracle.verdict(&mock).await, ["Added a (initial)"]);
    mock.until_open(1).await;
    error
}

#[tokio::test]
async fn an_endless_object_meets_the_object_limit() {
    for (verb, start) in [
        (Verb::Watch, r#"{"object":"#),
        (Verb::Stream, r#"{"object":"#),
        (Verb::List, r#"{"items":["#),
    ] {
        for (more, filler) in [("\"", "x"), ("", "["), ("", " "), ("", "1")] {
            let start = format!("{start}{more}");
            for reply in [endless(&start, move |_| filler.repeat(9000)), bomb(&start, filler)] {
                let words =
                    "limit of 100000 bytes; if that is genuine, raise `Limits::with_object_size`";
                assert_error(&survives(tight(), verb, reply).await, ErrorKind::Undecodable, words);
            }
        }
    }
}

#[tokio::test]
async fn an_endless_line_meets_the_default_limit() {
    let line = endless(r#"{"object":""#, |_| "x".repeat(1 << 16));
    let error = survives(Limits::default(), Verb::Watch, line).await;
    assert_error(&error, ErrorKind::Undecodable, "limit of 33554432 bytes");
}

#[tokio::test]
async fn a_list_of_endless_items_or_members_meets_the_list_limit() {
    let added = |number| format!("{{\"type\":\"ADDED\",\"object\":{}}}\n", item(number));
    for (verb, reply) in [
        (Verb::List, endless(r#"{"items":["#, |number| item(number) + ",")),
        (Verb::List, bomb("{", r#""member":"of no meaning","#)),
        (Verb::Stream, endless("", added)),
    ] {
        let words = "limit of 1000000 bytes; if that is genuine, raise `Limits::with_list_size`";
        assert_error(&survives(tight(), verb, reply).await, ErrorKind::Undecodable, words);
    }
}

#[tokio::test]
async fn endless_pages_meet_the_page_limit_or_the_list_limit() {
    for (padding, words) in [(0, "limit of 50 pages"), (90_000, "limit of 1000000 bytes")] {
        let mock = Mock::with("a").await;
        let mut listed = 0;
        mock.always(move |asked, honest| {
            listed += usize::from(asked.from().is_none());
            let next = format!("{}x", asked.from().unwrap_or(""));
            let page =
                json!({"items": [], "metadata": {"continue": next}, "x": "x".repeat(padding)});
            if listed == 1 { Reply::json(&page) } else { honest }
        });
        let mut oracle = Oracle::new(mock.limited(paged(), tight()).await);
        assert_error(&oracle.error().await, ErrorKind::Undecodable, words);
        assert_eq!(oracle.verdict(&mock).await, ["Added a (initial)"]);
    }
}

#[tokio::test]
async fn the_watch_that_follows_a_streaming_list_may_send_more_than_the_list_limit() {
    let mock = Mock::with("").await;
    let mut oracle = Oracle::settled(mock.limited(brisk(), tight()).await, &mock).await;
    for round in 0..30 {
        mock.put("a", json!(noise(90_000 + round))).await;
    }
    assert_eq!(oracle.verdict(&mock).await.len(), 30);
    assert_eq!(mock.requests(), "Stream");
}

#[tokio::test]
async fn an_endless_error_body_is_cut_and_the_error_keeps_its_code() {
    for body in [endless("<html>", |_| "x".repeat(9000)), bomb("<html>", "x")] {
        let error = survives(Limits::default(), Verb::Watch, body.code(502)).await;
        assert_error(&error, ErrorKind::Transport, "xxx… (HTTP 502)");
    }
}

#[tokio::test]
async fn an_endless_discovery_document_meets_the_document_limit() {
    let mock = Mock::with("").await;
    mock.always(|_, _| bomb("{", " "));
    let config = mock.config().with_limits(Limits::default().with_document_size(100_000));
    let error = config.connect().await.unwrap().discovery().catalog().await.unwrap_err();
    let words = "limit of 100000 bytes; if that is genuine, raise `Limits::with_document_size`";
    assert_error(&error, ErrorKind::Undecodable, words);
    mock.until_open(0).await;
}

#[tokio::test]
async fn a_server_that_ignores_the_page_size_may_send_a_list_far_above_the_object_limit() {
    let mock = Mock::with(&(0..5000).map(|n| format!("o{n} ")).collect::<String>()).await;
    let whole = mock.edit(|collection| collection.clone());
    mock.always(move |asked, honest| {
        let mut unpaged = asked.clone();
        unpaged.query.remove("limit").map_or(honest, |_| whole.reply(&unpaged))
    });
    let mut oracle =
        Oracle::new(mock.limited(paged(), Limits::default().with_object_size(1000)).await);
    assert_eq!(oracle.verdict(&mock).await.len(), 5000);
    assert_eq!(mock.requests(), "List, Watch 5000");
}

#[tokio::test]
async fn the_largest_object_of_a_real_server_is_within_the_defaults() {
    let server = Server::cached();
    let maps = Served::config_maps(&server).await;
    let direct = || config(&server, server.access().url(), &server.access().admin());
    let mut watched = Oracle::settled(maps.informer(direct(), brisk()).await, &maps).await;
    // The server writes each of these bytes as six.
    maps.put("large", json!("<".repeat((1 << 20) - 1))).await;
    assert_eq!(watched.verdict(&maps).await, ["Added large (watch)"]);
    let mut listed = Oracle::new(maps.informer(direct(), brisk()).await);
    assert_eq!(listed.verdict(&maps).await, ["Added large (initial)"]);
}

#[tokio::test]
async fn a_real_object_deeper_than_the_limit_is_one_error_until_the_limit_is_raised() {
    let server = Server::uncached();
    let widgets = Served::widgets(&server).await;
    for (name, levels) in [("deep", 500), ("deeper", 501)] {
        let spec = (1..levels).fold(json!(0), |inner, _| Value::Array(vec![inner]));
        let mut object = widgets.crd.as_ref().unwrap().object(name, json!({}));
        object["spec"] = spec;
        widgets.admin.create(&widgets.path, object).await;
    }
    for (limits, expected) in
        [(Limits::default(), "deep"), (Limits::default().with_depth(501), "deep deeper")]
    {
        let config = config(&server, server.access().url(), &server.access().admin());
        let factory = config.with_limits(limits).connect().await.unwrap();
        let informer = factory.informer(widgets.resource().decode_as::<Value>());
        informer.synced().await.unwrap();
        let names: Vec<_> =
            informer.store().keys().iter().map(|key| key.name().to_owned()).collect();
        assert_eq!(names.join(" "), expected);
        assert_eq!(informer.status().undecodable().len(), 2 - names.len());
    }
}

#[tokio::test]
async fn the_largest_recursive_type_decodes_and_drops_at_every_depth_up_to_the_limit() {
    let mock = Mock::with("").await;
    let definition = |levels: usize| {
        // Five levels lead to the schema.
        let schema = format!("{}{{}}{}", r#"{"items":"#.repeat(levels - 6), "}".repeat(levels - 6));
        let version = format!(r#"{{"schema":{{"openAPIV3Schema":{schema}}}}}"#);
        format!(r#"{{"metadata":{{"name":"d{levels}"}},"spec":{{"versions":[{version}]}}}}"#)
    };
    let items = [32, 33, 127, 128, 500, 501].map(definition).join(",");
    let list = format!(r#"{{"metadata":{{"resourceVersion":"0"}},"items":[{items}]}}"#);
    mock.once(Verb::List, |_| Reply::ok([list]));
    let factory = mock.config().connect().await.unwrap().settings(paged());
    let informer = factory.informer(Resource::<CustomResourceDefinition>::new("v1", "things"));
    informer.synced().await.unwrap();
    assert_eq!(informer.store().keys(), ["d127", "d128", "d32", "d33", "d500"]);
    assert_eq!(informer.status().undecodable(), ["d501"]);
}
