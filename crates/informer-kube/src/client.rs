//! A `Transport` as a `kube::Client`.

use std::sync::Arc;

use futures_util::TryStreamExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use informer_api::{RawRequest, Transport};
use kube::client::Body;
use percent_encoding::percent_decode_str;
use tower::BoxError;

/// A `kube::Client` whose requests go through `transport`: a `FakeCluster`, or what
/// [`Factory::transport`](informer_api::Factory::transport) gives. `default_namespace` is the one
/// that `Api::default_namespaced` uses.
///
/// Of a request's headers, only `Accept` and `Content-Type` are passed on. So exec, attach and
/// port-forward do not work.
///
/// ```
/// use informer_fake::{FakeCluster, json};
/// use k8s_openapi::api::core::v1::ConfigMap;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), kube::Error> {
/// let cluster = FakeCluster::new();
/// cluster.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "flags"}}));
/// let client = informer_kube::client(cluster.clone(), "default");
/// let flags = kube::Api::<ConfigMap>::default_namespaced(client).get("flags").await?;
/// assert_eq!(flags.data, None);
/// # Ok(())
/// # }
/// ```
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn client(transport: impl Transport, default_namespace: &str) -> kube::Client {
    let transport = Arc::new(transport);
    let service = tower::service_fn(move |request| {
        let transport = transport.clone();
        async move {
            let answer = transport.send(convert(request).await?).await?;
            let mut response = http::Response::builder().status(answer.status());
            for (name, value) in answer.headers() {
                response = response.header(name, value);
            }
            let frames = answer.map_ok(Frame::data);
            Ok::<_, BoxError>(response.body(StreamBody::new(frames))?)
        }
    });
    kube::Client::new(service, default_namespace)
}

async fn convert(request: http::Request<Body>) -> Result<RawRequest, BoxError> {
    let (head, body) = request.into_parts();
    let segments = head.uri.path().split('/').skip(1);
    let path = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy());
    let mut raw = RawRequest::new(head.method.as_str(), path);
    for (name, value) in form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()) {
        raw = raw.with_query(&name, &value);
    }
    let header = |name| head.headers.get(name).map(|value| value.to_str()).transpose();
    // kube reads each answer as JSON, or a log as text.
    raw = raw.with_accept(header(ACCEPT)?.unwrap_or("application/json, text/plain"));
    let body = body.collect_bytes().await?;
    if !body.is_empty() {
        raw = raw.with_body(header(CONTENT_TYPE)?.unwrap_or("application/json"), body);
    }
    Ok(raw)
}
