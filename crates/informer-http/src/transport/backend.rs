//! The backend traits of `informer-api`, as HTTP requests.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use informer_api::Collection;
use informer_api::backend::{Body, DiscoveryBackend, DiscoveryRequest, ReadBackend, exceeded};
use informer_core::{Error, ListRequest, WatchRequest};
use reqwest::Method;

use crate::transport::client::Client;
use crate::transport::request::{Length, Request};

// A server that cannot strip objects, as some aggregated ones cannot, sends them whole.
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(crate) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[async_trait]
impl ReadBackend for Client {
    async fn list(&self, collection: &Collection, list: ListRequest) -> Result<Body, Error> {
        let mut request = read(collection, METADATA_LIST);
        request.query.extend(list.limit().map(|limit| ("limit", limit.to_string())));
        match list.page_token() {
            Some(token) => request.query.push(("continue", token.to_owned())),
            None if list.accepts_stale() => request.query.push(("resourceVersion", "0".to_owned())),
            None => {}
        }
        self.send(request).await
    }

    async fn watch(&self, collection: &Collection, watch: WatchRequest) -> Result<Body, Error> {
        self.send(follow(collection, &watch)).await
    }

    async fn stream_list(
        &self,
        collection: &Collection,
        watch: WatchRequest,
    ) -> Result<Body, Error> {
        let mut request = follow(collection, &watch);
        request.query.push(("sendInitialEvents", "true".to_owned()));
        // Old servers ignore the parameter above, but refuse this one, and so tell us at once.
        request.query.push(("resourceVersionMatch", "NotOlderThan".to_owned()));
        self.send(request).await
    }
}

#[async_trait]
impl DiscoveryBackend for Client {
    async fn discover(&self, document: DiscoveryRequest) -> Result<Bytes, Error> {
        self.discover_under(&[], document).await
    }

    async fn discover_in(&self, cluster: &str, document: DiscoveryRequest) -> Result<Bytes, Error> {
        self.discover_under(&["clusters", cluster], document).await
    }
}

impl Client {
    async fn discover_under(
        &self,
        prefix: &[&str],
        document: DiscoveryRequest,
    ) -> Result<Bytes, Error> {
        let path = [prefix, &document.segments()].concat();
        let request = Request { accept: document.accept(), ..Request::new(Method::GET, path) };
        whole(self.send(request).await?, self.limits().document_size()).await
    }
}

fn read(collection: &Collection, metadata_accept: &'static str) -> Request<'static> {
    let mut request = Request::new(Method::GET, collection.segments());
    let selectors = [
        ("labelSelector", collection.label_selector()),
        ("fieldSelector", collection.field_selector()),
    ];
    let selectors = selectors.into_iter().filter(|(_, selector)| !selector.is_empty());
    request.query.extend(selectors.map(|(name, selector)| (name, selector.to_owned())));
    if collection.is_metadata_only() {
        request.accept = metadata_accept;
    }
    request
}

fn follow(collection: &Collection, watch: &WatchRequest) -> Request<'static> {
    let mut request = Request { length: Length::Long, ..read(collection, METADATA) };
    request.query.extend([
        ("watch", "true".to_owned()),
        ("allowWatchBookmarks", "true".to_owned()),
        ("timeoutSeconds", watch.timeout().as_secs().to_string()),
    ]);
    if !watch.resource_version().is_empty() {
        request.query.push(("resourceVersion", watch.resource_version().to_owned()));
    }
    request
}

pub(crate) async fn whole(mut body: Body, limit: usize) -> Result<Bytes, Error> {
    let mut document = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        if document.len() + chunk.len() > limit {
            let fault = format!("the answer is larger than the limit of {limit} bytes");
            return Err(exceeded(fault, "document_size"));
        }
        document.extend_from_slice(&chunk);
    }
    Ok(document.into())
}
