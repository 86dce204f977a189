//! The one path that every request of a `Writer` takes: check, send, read the answer, and report it
//! to the observer.

use bytes::Bytes;
use informer_core::internal::WriteOutcome;
use informer_core::{Error, Item, Key};
use serde::Serialize;

use super::body::encode;
use super::observer::{InFlight, Place, write_observer};
use super::request::{Operation, WriteRequest};
use super::scope::{check_scope, is_about_the_path, served_scope};
use super::send::send;
use super::writer::{Target, Writer};
use super::written::Written;
use crate::Limits;
use crate::decode::{Decoder, Reading};
use crate::failure::invalid;
use crate::resource::Spec;

/// A successful answer. If it is dropped with no outcome, the write's outcome counts as unknown.
pub(super) struct Answer<'a> {
    pub(super) json: Bytes,
    /// The cluster name for keys, or empty if they have none.
    cluster: &'a str,
    spec: &'a Spec,
    limits: Limits,
    in_flight: Option<InFlight>,
}

impl Answer<'_> {
    /// Reads the answer as an object. If it has no name, it gets the key `if_nameless`, or else is
    /// an error.
    pub(super) fn item<T: Send + 'static>(
        &self,
        decoder: Decoder<T>,
        if_nameless: Option<&Key>,
    ) -> Result<Item<T>, Error> {
        let reading = Reading {
            decoder,
            keep_managed_fields: self.spec.keep_managed_fields,
            logical_clusters: false,
            has_protobuf: self.spec.collection.has_protobuf(),
            limits: self.limits,
            resource_hash: self.spec.collection.resource_hash(),
        };
        reading.object(&self.json, self.cluster, if_nameless)
    }

    pub(super) fn report(self, key: &Key, outcome: WriteOutcome) {
        if let Some(in_flight) = self.in_flight {
            in_flight.succeed(key.in_cluster(self.cluster), outcome);
        }
    }
}

impl<T: Send + Sync + 'static> Writer<T> {
    /// Makes a request that is answered with the object itself.
    pub(super) async fn call(
        &self,
        operation: Operation,
        subresource: Option<&str>,
        key: &Key,
        body: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        let resource = &self.target.resource;
        let written = async {
            let answer = self.exchange(operation, subresource, key, body).await?;
            // A review, such as a `SelfSubjectAccessReview`, is answered without a name.
            let if_nameless = (operation == Operation::Create).then_some(key);
            let item = answer.item(resource.decoder.clone(), if_nameless);
            let name = resource.spec.collection.resource_name();
            let mut written = Written::from_answer(operation, key, &answer.json, item, name)?;
            written.is_dry_run = self.is_dry_run && operation != Operation::Get;
            answer.report(written.key(), written.outcome());
            Ok(written)
        };
        written.await.map_err(|error| self.describe(error, operation, subresource, key))
    }

    /// Checks the key and the body, and sends the request.
    pub(super) async fn exchange<'a>(
        &'a self,
        operation: Operation,
        subresource: Option<&str>,
        key: &'a Key,
        body: &impl Serialize,
    ) -> Result<Answer<'a>, Error> {
        let Target { clusters, resource, scope, field_manager, .. } = &*self.target;
        let spec = &resource.spec;
        let body = encode(body, operation, subresource, spec, key)?;
        // The server would answer each of these mistakes with a 404, which would look like a
        // missing object.
        check_scope(key, *scope)?;
        if key.name().is_empty() && (operation != Operation::Create || subresource.is_some()) {
            return Err(invalid("the key has no name"));
        }

        let route = clusters.route(key.cluster())?;
        let mut collection = spec.collection.clone();
        if let Some(cluster) = route.logical_cluster {
            collection = collection.with_logical_cluster(cluster);
        }
        if let Some(namespace) = key.namespace() {
            collection = collection.with_namespace(namespace);
        }
        let (client, name) = (&route.connection.client, key.name());
        let observer = write_observer().filter(|_| operation != Operation::Get && !self.is_dry_run);
        let mut in_flight = observer.map(|observer| {
            let (clusters, connection) = (clusters.clone(), route.connection.clone());
            let place = Place { clusters, connection, collection: collection.clone() };
            InFlight::begin(observer, place, key.in_cluster(route.name))
        });
        let request =
            WriteRequest::new(operation, collection, name, subresource, field_manager, body);
        let request = request.with_dry_run(self.is_dry_run).to_raw();
        let answer = send(client, request, self.timeout).await;
        if let Err(error) = &answer
            && let Some(in_flight) = in_flight.take()
        {
            in_flight.fail(error);
        }
        if spec.scope.is_none() && answer.as_ref().is_err_and(|it| is_about_the_path(it, key)) {
            check_scope(key, served_scope(&route.connection, &spec.collection).await)?;
        }
        Ok(Answer { json: answer?, cluster: route.name, spec, limits: client.limits, in_flight })
    }
}
