//! `informer-api`'s write backend, as HTTP requests.

use async_trait::async_trait;
use bytes::Bytes;
use informer_api::backend::WriteBackend;
use informer_api::{OnConflict, Operation, RawRequest, WriteRequest};
use informer_core::{Error, ErrorKind};
use reqwest::Method;

use crate::transport::backend::{METADATA, whole};
use crate::transport::client::Client;
use crate::transport::request::Request;

#[async_trait]
impl WriteBackend for Client {
    async fn write(&self, write: WriteRequest) -> Result<Bytes, Error> {
        let operation = write.operation();
        let (method, content_type) = match operation {
            Operation::Get => (Method::GET, None),
            Operation::Create => (Method::POST, Some("application/json")),
            Operation::Apply(_) => (Method::PATCH, Some("application/apply-patch+yaml")),
            Operation::MergePatch => (Method::PATCH, Some("application/merge-patch+json")),
            Operation::JsonPatch => (Method::PATCH, Some("application/json-patch+json")),
            Operation::Delete => (Method::DELETE, Some("application/json")),
            _ => return Err(Error::new(ErrorKind::Unsupported, "unknown kind of write")),
        };
        let mut path = write.collection().segments();
        path.extend((operation != Operation::Create).then(|| write.name()));
        path.extend(write.subresource());
        let mut request = Request::new(method, path);
        request.body = content_type.map(|kind| (kind, Bytes::copy_from_slice(write.body())));
        if !matches!(operation, Operation::Get | Operation::Delete) {
            request.query.push(("fieldManager", write.field_manager().to_owned()));
        }
        if operation == Operation::Apply(OnConflict::Force) {
            request.query.push(("force", "true".to_owned()));
        }
        // A deletion may be answered by a `Status`, which has no such form.
        if write.collection().is_metadata_only() && operation != Operation::Delete {
            request.accept = METADATA;
        }
        whole(self.send(request).await?, self.limits().document_size()).await
    }

    async fn raw(&self, raw: RawRequest) -> Result<Bytes, Error> {
        let method = Method::from_bytes(raw.method().as_bytes())
            .map_err(|_| Error::new(ErrorKind::Invalid, "that is not an HTTP method"))?;
        let mut request = Request::new(method, raw.path());
        request.accept = "application/json, */*";
        request.query.extend(raw.query().iter().map(|(name, value)| (&**name, value.clone())));
        request.body = raw.body().map(|(kind, body)| (kind, Bytes::copy_from_slice(body)));
        whole(self.send(request).await?, self.limits().document_size()).await
    }
}
