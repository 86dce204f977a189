//! Conditions on single objects, and waits on the in-memory cluster.

use std::sync::Arc;
use std::time::Duration;

use informer_fake::{ApiResource, FakeCluster, Fault, Resource, ResourceScope, Value, json};
use tokio::time::sleep;

use super::condition::Goal;
use super::*;
use crate::json::Json;
use crate::watched::Watched;

/// `met`, or what the object has instead.
fn check(condition: &str, object: &Value, is_secret: bool) -> String {
    let Goal::Content(test) = Condition::parse(condition).unwrap().goal else { panic!() };
    test.check(Json::new(&object.to_string()), is_secret).err().unwrap_or("met".to_owned())
}

#[test]
fn an_unmet_condition_says_what_the_object_has() {
    let ready = json!({"type": "Ready", "status": "False", "reason": "Pulling", "message": "1%"});
    let object = json!({"spec": {"n": [1, 2]}, "status": {"conditions": [ready]}});
    for (condition, expected) in [
        ("condition=ready=false", "met"),
        ("condition=Ready", "Ready is False: Pulling: 1%"),
        ("condition=Done=False", "it has no condition Done"),
        ("jsonpath=spec.n[0]='1'", "met"),
        ("jsonpath={.spec.n[*]}=1", "{.spec.n[*]} is 1, 2"),
        ("jsonpath={.spec.m}", "{.spec.m} is not set"),
    ] {
        assert_eq!(check(condition, &object, false), expected);
    }
}

#[test]
fn a_status_of_an_older_generation_meets_nothing() {
    let by_path = r#"jsonpath={.status.conditions[?(@.type=="Ready")].status}=True"#;
    for (of_condition, of_status, is_met) in [
        (None, None, true),
        (Some(1), None, false),
        (None, Some(1), false),
        (Some(1), Some(2), false),
        (Some(2), Some(1), true),
    ] {
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": of_condition});
        let status = json!({"conditions": [ready], "observedGeneration": of_status, "n": 1});
        let object = json!({"metadata": {"generation": 2}, "spec": {"n": 1}, "status": status});
        for answer in ["condition=Ready", by_path].map(|it| check(it, &object, false)) {
            let old = ", but for generation 1, and the object is at 2";
            assert!(answer.ends_with(if is_met { "met" } else { old }), "{object}: {answer}");
        }
        assert_eq!(check("jsonpath={.status.n}=1", &object, false) == "met", of_status != Some(1));
        assert_eq!(check("jsonpath={.spec.n}=1", &object, false), "met");
    }
    let as_text =
        json!({"metadata": {"generation": 2}, "status": {"observedGeneration": "1", "n": 1}});
    assert!(check("jsonpath={.status.n}=1", &as_text, false).ends_with("the object is at 2"));
}

#[test]
fn a_secret_can_be_waited_for_and_is_not_shown() {
    let secret = json!({"data": {"pin": "MTIz"}});
    assert_eq!(check("jsonpath={.data.pin}=MTIz", &secret, true), "met");
    assert_eq!(check("jsonpath={.data}=x", &secret, true), r#"{.data} is {"pin":"(hidden)"}"#);
}

fn wait<'a>(cluster: &FakeCluster, condition: &'a Condition, name: Option<&str>) -> Wait<'a> {
    let api = ApiResource::new("v1", "configmaps", "ConfigMap", ResourceScope::Namespaced);
    let resource = name.into_iter().fold(Resource::<Value>::from(&api), Resource::name);
    let informer = cluster.factory().informer(resource.namespaces(["a", "b"]).packed());
    let watched = Watched { name: name.map(Into::into), ..Watched::new(api, false) };
    Wait::new(condition, false, [(Arc::new(watched), informer)])
}

fn put(cluster: &FakeCluster, namespace: &str, value: &str) {
    let metadata = json!({"namespace": namespace, "name": "x"});
    cluster.put(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"v": value}}),
    );
}

async fn reasons(cluster: &FakeCluster, wait: &mut Wait<'_>) -> Vec<String> {
    cluster.settle().await;
    let (holds, mut reasons) = (wait.holds(), Vec::new());
    wait.explain(|unmet| reasons.push(format!("{}: {}", unmet.subject, unmet.reason)));
    assert_eq!(holds, reasons.is_empty(), "{reasons:?}");
    reasons
}

#[tokio::test(start_paused = true)]
async fn nothing_is_decided_before_the_sync_or_during_an_outage() {
    let (cluster, gone) = (FakeCluster::new(), Condition::parse("gone").unwrap());
    let mut wait = wait(&cluster, &gone, None);
    assert!(!wait.holds());
    assert!(reasons(&cluster, &mut wait).await.is_empty());
    cluster.fail(Fault::unreachable());
    cluster.drop_watches();
    sleep(Duration::from_secs(5)).await;
    assert!(!wait.holds());
    wait.explain(|unmet| assert!(unmet.reason.contains("out of date"), "{}", unmet.reason));
}

#[tokio::test(start_paused = true)]
async fn a_list_needs_one_object_a_name_one_in_each_namespace_and_all_must_pass_at_once() {
    let (cluster, condition) = (FakeCluster::new(), Condition::parse("jsonpath=data.v=1").unwrap());
    let [mut list, mut named] = [None, Some("x")].map(|name| wait(&cluster, &condition, name));
    assert_eq!(reasons(&cluster, &mut list).await, ["configmaps: no object is selected"]);
    put(&cluster, "a", "1");
    assert!(reasons(&cluster, &mut list).await.is_empty());
    assert_eq!(reasons(&cluster, &mut named).await, ["configmaps b/x: it does not exist"]);
    put(&cluster, "b", "0");
    assert_eq!(reasons(&cluster, &mut named).await, [r#"configmaps b/x: data.v is "0""#]);
    put(&cluster, "a", "0");
    put(&cluster, "b", "1");
    assert_eq!(reasons(&cluster, &mut named).await, [r#"configmaps a/x: data.v is "0""#]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_made_anew_has_been_deleted_but_is_not_gone() {
    let cluster = FakeCluster::new();
    put(&cluster, "a", "1");
    let conditions = ["delete", "gone"].map(|text| Condition::parse(text).unwrap());
    let [mut deleted, mut gone] = conditions.each_ref().map(|it| wait(&cluster, it, Some("x")));
    assert_eq!(reasons(&cluster, &mut deleted).await, ["configmaps a/x: it exists"]);
    cluster.delete("configmaps", "a/x");
    put(&cluster, "a", "1");
    assert!(reasons(&cluster, &mut deleted).await.is_empty());
    assert_eq!(reasons(&cluster, &mut gone).await, ["configmaps a/x: it exists"]);
}
