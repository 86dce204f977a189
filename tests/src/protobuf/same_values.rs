//! Reads the same objects in both formats.

use std::fmt::Debug;

use informer_http::{Factory, Header, Resource, WireFormat, builtin};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::format;
use super::objects::{create_all, root};
use crate::informers::{connect, quick_retries};
use crate::rig::{Client, Options, PrivateServer};

/// The API version and the plural of every built-in resource that can be watched.
async fn built_in_resources(admin: &Client) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut api_versions = vec!["v1".to_owned()];
    for group in admin.get("/apis").await["groups"].as_array().unwrap() {
        let versions = group["versions"].as_array().unwrap();
        api_versions.extend(versions.iter().map(|version| text(&version["groupVersion"])));
    }
    let mut resources = Vec::new();
    for api_version in api_versions {
        for resource in admin.get(&root(&api_version)).await["resources"].as_array().unwrap() {
            if resource["verbs"].as_array().unwrap().contains(&"watch".into()) {
                resources.push((api_version.clone(), text(&resource["name"])));
            }
        }
    }
    resources
}

/// One factory for each format.
struct Both([(WireFormat, Factory); 2]);

impl Both {
    /// Asserts that both formats give the same headers and values, and returns how many.
    async fn compare<T, V>(&self, resource: Resource<T>, value: fn(&T) -> V) -> usize
    where
        T: Send + Sync + 'static,
        V: Debug + PartialEq,
    {
        let version = |(header, _): &(Header, V)| header.resource_version().map(str::to_owned);
        loop {
            let mut read = Vec::new();
            for (expected, factory) in &self.0 {
                let informer = factory.informer(resource.clone());
                informer.synced().await.unwrap();
                let (format, reason) = format(&informer);
                assert_eq!(format, Some(*expected), "{resource:?}: {reason}");
                assert_eq!(informer.status().undecodable().len(), 0, "{resource:?}");
                let objects = informer.store().list().into_iter();
                read.push(objects.map(|it| (it.header().clone(), value(&it))).collect::<Vec<_>>());
                factory.remove(&resource);
            }
            // The server writes a few objects itself, such as its Lease. Then read again.
            if read[0].iter().map(version).eq(read[1].iter().map(version)) {
                read[0].iter().zip(&read[1]).for_each(|(a, b)| assert_eq!(a, b, "{resource:?}"));
                return read[0].len();
            }
        }
    }
}

#[tokio::test]
async fn every_built_in_resource_reads_the_same_as_protobuf_and_as_json() {
    let server = PrivateServer::start(Options::default()).await;
    let (admin, kubeconfig) = (server.admin(), server.kubeconfig(&server.fresh_admin()));
    let resources = built_in_resources(&admin).await;
    let created = create_all(&admin).await;
    let json = connect(&kubeconfig).await.settings(quick_retries().force_json(true));
    let both = Both([(WireFormat::Protobuf, connect(&kubeconfig).await), (WireFormat::Json, json)]);

    let (mut with_objects, is_old) = (0, server.minor_version().await < 29);
    for (api_version, plural) in resources {
        let resource = Resource::<Value>::new(&api_version, &plural);
        // The table lacks what Kubernetes has removed since: beta versions, and this type's status.
        if is_old && (api_version.contains("beta") || plural == "networkpolicies") {
            let informer = both.0[0].1.informer(resource.clone());
            informer.synced().await.unwrap();
            if format(&informer).0 == Some(WireFormat::Json) {
                continue;
            }
        }
        with_objects += usize::from(both.compare(resource.clone(), Value::clone).await > 0);
        let whole = resource.clone().keep_managed_fields().packed();
        both.compare(whole, |packed| (packed.json().unwrap(), packed.decode().unwrap())).await;
        both.compare(resource.metadata_only(), Clone::clone).await;
    }
    assert!(with_objects > created, "only {with_objects} resources had objects");

    assert_eq!(both.compare(builtin!(Pod), Clone::clone).await, 1);
    assert_eq!(both.compare(builtin!(Node), Clone::clone).await, 1);
    assert_eq!(both.compare(builtin!(Secret), Clone::clone).await, 1);
    assert_eq!(both.compare(builtin!(StatefulSet), Clone::clone).await, 1);
    assert_eq!(both.compare(builtin!(CustomResourceDefinition), Clone::clone).await, 1);
}
