//! What a writer sends, where to, and what it makes of the answer.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use informer_core::{Error, ErrorKind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::{Factory, RawRequest, RawResponse, Resource, Transport};

/// A body, or the status of a failure.
type Answer = Result<Value, u16>;

/// Gives its answers in order, and after them none at all.
#[derive(Default)]
struct Server {
    answers: Mutex<VecDeque<Answer>>,
    heard: Mutex<Vec<String>>,
}

impl Server {
    fn answering(answers: impl IntoIterator<Item = Answer>) -> (Arc<Self>, Factory) {
        let answers = Mutex::new(answers.into_iter().collect());
        let server = Arc::new(Self { answers, ..Self::default() });
        (server.clone(), Factory::from_transport(server))
    }
}

#[async_trait]
impl Transport for Server {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let body = String::from_utf8_lossy(request.body().unwrap_or_default().1);
        let line = format!("{request} {body}").replace("/apis/apps/v1/namespaces/", "…/");
        self.heard.lock().push(line.trim_end().to_owned());
        let answer = self.answers.lock().pop_front();
        match answer {
            Some(Ok(json)) => Ok(RawResponse::new(200, json.to_string())),
            Some(Err(code)) => Ok(RawResponse::new(code, "")),
            None => std::future::pending().await,
        }
    }
}

fn writer(factory: &Factory) -> Writer<Value> {
    factory.writer(Resource::new("apps/v1", "deployments"), "test")
}

fn web(version: &str, finalizers: &[&str]) -> Answer {
    Ok(json!({"metadata": {
        "namespace": "shop", "name": "web", "uid": "u1", "resourceVersion": version,
        "finalizers": finalizers, "managedFields": [],
    }}))
}

#[tokio::test]
async fn a_keys_cluster_picks_the_named_connection() {
    let ((east, a), (west, b)) =
        (Server::answering([]), Server::answering([web("1", &[]), web("1", &[])]));
    let fleet = Factory::from_clusters([("east", a), ("west", b)]).unwrap();
    let written = writer(&fleet).merge_patch("west|shop/web", &json!({})).await.unwrap();
    assert_eq!(written.key(), "west|shop/web");
    let found = writer(&fleet.cluster("west").unwrap()).get("shop/web").await.unwrap();
    assert_eq!(found.key(), "west|shop/web");

    let error = async |key| writer(&fleet).get(key).await.unwrap_err().to_string();
    assert_eq!(
        error("shop/web").await,
        "cannot get deployments.apps: shop/web: this factory spans clusters, so a key must name one"
    );
    assert!(error("north|shop/web").await.ends_with(r#"no cluster "north", only east, west"#));
    assert_eq!(
        *west.heard.lock(),
        ["PATCH …/shop/deployments/web {}", "GET …/shop/deployments/web"]
    );
    assert!(east.heard.lock().is_empty());
}

#[tokio::test]
async fn a_keys_cluster_picks_the_logical_cluster() {
    let (server, factory) = Server::answering([web("1", &[]), Ok(json!({}))]);
    let kcp = factory.across_logical_clusters().unwrap();
    assert_eq!(writer(&kcp).get("root:a|shop/web").await.unwrap().key(), "root:a|shop/web");
    kcp.cluster("root:b").unwrap().raw(RawRequest::new("GET", ["version"])).await.unwrap();
    assert_eq!(writer(&kcp).get("*|shop/web").await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(
        *server.heard.lock(),
        ["GET /clusters/root:a…/shop/deployments/web", "GET /clusters/root:b/version"]
    );
}

#[tokio::test]
async fn a_key_or_body_that_names_the_wrong_object_is_never_sent() {
    let (server, factory) = Server::answering([]);
    let resource = || Resource::<Value>::new("v1", "pods");
    let pods = factory.writer(resource().namespace("shop"), "test");
    let nodes = factory.writer(resource().cluster_scoped(), "test");
    let known = factory.writer(resource().namespace_scoped(), "test");
    let narrowed = factory.namespace("shop").writer(resource(), "test");
    let messages = [
        pods.create("shop/a", &json!({"metadata": {"name": "b"}})).await,
        pods.create("shop/a", &json!({"metadata": 1})).await,
        pods.apply("shop/a", &[1], OnConflict::Fail).await,
        pods.delete("a", DeleteOptions::new()).await,
        pods.delete("shop/", DeleteOptions::new()).await,
        nodes.delete("shop/a", DeleteOptions::new()).await,
        known.delete_if_present("a", DeleteOptions::new()).await,
        narrowed.delete("a", DeleteOptions::new()).await,
        pods.apply_status("shop/a", &json!({}), OnConflict::Fail).await,
    ];
    assert_eq!(
        messages.map(|answer| answer.unwrap_err().message().to_owned()),
        [
            r#"the body's name is "b", not the key's"#,
            "the body's metadata is not an object",
            "the body is not an object",
            "the key has no namespace; write it as namespace/name",
            "the key has no name",
            "this resource has no namespaces",
            "the key has no namespace; write it as namespace/name",
            "the key has no namespace; write it as namespace/name",
            "the body has no `kind`; add one, or give the resource one",
        ]
    );
    assert!(server.heard.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_write_without_an_answer_times_out_and_says_what_it_was() {
    let (_, factory) = Server::answering([]);
    let error = writer(&factory).merge_patch_status("shop/web", &json!({})).await.unwrap_err();
    assert_eq!(
        format!("{error:?}"),
        "TimedOut: cannot patch deployments.apps/status: shop/web: the server sent nothing for 30s"
    );
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_still_a_write_and_shows_no_value() {
    #[derive(Deserialize)]
    struct Slim {
        #[expect(dead_code)]
        password: u32,
    }
    let mut answer = web("7", &[]).unwrap();
    answer["password"] = "hunter2".into();
    let (_, factory) = Server::answering([Ok(answer), web("8", &[])]);
    let slim = factory.writer(Resource::<Slim>::new("v1", "secrets"), "test");
    let written = slim.merge_patch("shop/web", &json!({})).await.unwrap();
    assert_eq!(written.resource_version(), Some("7"));
    let error = written.object().unwrap_err().to_string();
    assert!(error.ends_with("at password: invalid type, expected u32"), "{error}");
    let whole = writer(&factory).get("shop/web").await.unwrap();
    assert_eq!(whole["metadata"].get("managedFields"), None);
}

#[tokio::test]
async fn a_finalizer_is_added_anew_after_a_conflict_and_never_to_a_successor() {
    let conflict = Err(409);
    let mut successor = web("9", &["ours"]);
    successor.as_mut().unwrap()["metadata"]["uid"] = "u2".into();
    let (server, factory) = Server::answering([
        web("1", &[]),
        web("1", &[]),
        conflict,
        web("2", &["theirs"]),
        web("3", &["theirs", "ours"]),
        successor.clone(),
        successor,
    ]);
    let writer = writer(&factory);
    let cached = writer.get("shop/web").await.unwrap();
    assert_eq!(writer.add_finalizer(&cached, "ours").await.unwrap().resource_version(), Some("3"));
    assert_eq!(writer.add_finalizer(&cached, "x").await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(writer.remove_finalizer(&cached, "ours").await.unwrap().resource_version(), None);
    let heard = server.heard.lock();
    assert_eq!(
        heard.iter().filter(|request| !request.starts_with("GET")).collect::<Vec<_>>(),
        [
            r#"PATCH …/shop/deployments/web {"metadata":{"finalizers":["ours"],"resourceVersion":"1"}}"#,
            r#"PATCH …/shop/deployments/web {"metadata":{"finalizers":["theirs","ours"],"resourceVersion":"2"}}"#,
        ]
    );
}

#[tokio::test]
async fn a_resources_kind_goes_into_bodies_and_owner_references() {
    let (server, factory) = Server::answering([web("1", &[])]);
    let kindless = Resource::<Value>::new("apps/v1", "deployments");
    let resource = kindless.clone().kind("Deployment");
    let writer = factory.writer(resource.clone(), "test");
    let written = writer.apply("shop/web", &json!({}), OnConflict::Force).await.unwrap();
    let metadata = json!({"name": "web", "namespace": "shop"});
    let sent = server.heard.lock()[0]
        .strip_prefix("PATCH …/shop/deployments/web ")
        .unwrap()
        .parse::<Value>();
    assert_eq!(
        sent.unwrap(),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata})
    );

    let owner = written.object().unwrap();
    assert_eq!(
        resource.controller_reference(&owner).unwrap(),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "u1", "controller": true})
    );
    assert_eq!(
        kindless.controller_reference(&owner).unwrap_err().to_string(),
        "cannot refer to deployments.apps: shop/web: its kind is not known; give the resource a `kind`"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_does_not_take_a_gateways_404_or_a_refusal_for_done() {
    // The gateway answers discovery with the same page.
    let (_, factory) = Server::answering([403, 404, 404, 404, 404].map(Err));
    let writer = factory.writer(Resource::<Value>::new("v1", "pods").namespace_scoped(), "test");
    let delete = async || writer.delete_if_present("shop/web", DeleteOptions::new()).await;
    assert_eq!(delete().await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(delete().await.unwrap_err().kind(), ErrorKind::NotFound);
}
