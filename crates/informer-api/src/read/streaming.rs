//! Streaming lists, and what to do about servers that lack them or send them empty.

use std::future::ready;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use informer_core::{Error, ErrorKind, Watch, WatchEvent, WatchRequest};

use super::budget::ListBudget;
use super::reader::Reader;
use super::requests;
use crate::failure::Status;

/// A response header with which a fake server says that an empty stream needs no confirmation.
pub const COMPLETE_STREAM_HEADER: &str = "informer-complete-stream";

/// The groups that kube-apiserver serves itself, besides the core group. Any other group may belong
/// to an aggregated server: a client cannot tell its types from custom resources.
const BUILT_IN_GROUPS: &str = "admissionregistration.k8s.io apiextensions.k8s.io \
    apiregistration.k8s.io apps autoscaling batch certificates.k8s.io coordination.k8s.io \
    discovery.k8s.io events.k8s.io flowcontrol.apiserver.k8s.io internal.apiserver.k8s.io \
    networking.k8s.io node.k8s.io policy rbac.authorization.k8s.io resource.k8s.io \
    scheduling.k8s.io storage.k8s.io storagemigration.k8s.io";

fn is_built_in(group: &str) -> bool {
    group.is_empty() || BUILT_IN_GROUPS.split(' ').any(|built_in| built_in == group)
}

impl<T: Send + Sync + 'static> Reader<T> {
    pub(super) async fn stream_list(
        self: Arc<Self>,
        request: WatchRequest,
    ) -> Result<Watch<T>, Error> {
        if !self.lacks_streaming() {
            self.connection.pace_list().await;
        }
        if self.lacks_streaming() {
            return Err(Error::new(ErrorKind::Unsupported, "the server has no streaming lists"));
        }
        let answer = self.read(requests::stream_list(&self.collection, &request)).await;
        let answer = answer.map_err(|error| self.note_lack_of_streaming(error))?;
        let is_trusted = is_built_in(self.collection.group())
            || self.collection.logical_cluster().is_some()
            || answer.response.header(COMPLETE_STREAM_HEADER).is_some();
        let budget = Arc::<ListBudget>::default();
        let answer = answer.metered(budget.clone(), &self.connection.client.limits);
        let reader = self.clone();
        let events = self.decode_events(answer).map(move |event| {
            match &event {
                Ok(WatchEvent::Added(item)) => reader.note_scope(item),
                Ok(WatchEvent::ListEnd(_)) => budget.complete(),
                _ => {}
            }
            event.map_err(|error| reader.note_lack_of_streaming(error))
        });
        Ok(if is_trusted { Watch::new(events) } else { Watch::new(self.confirm_if_empty(events)) })
    }

    fn lacks_streaming(&self) -> bool {
        let groups = self.connection.groups_without_streaming.lock();
        groups.contains("") || groups.contains(self.collection.group())
    }

    /// If the error says that the server has no streaming lists, records that and changes its kind
    /// to `Unsupported`. What an aggregated server says is recorded for its own group only.
    fn note_lack_of_streaming(&self, error: Error) -> Error {
        if !Status::of(&error).is_some_and(Status::lacks_streaming_lists) {
            return error;
        }
        let group = self.collection.group();
        let group = if is_built_in(group) { "" } else { group };
        self.connection.groups_without_streaming.lock().insert(group.to_owned());
        error.with_kind(ErrorKind::Unsupported)
    }

    /// If the end-of-list bookmark comes before any object, holds it back until an ordinary list
    /// has confirmed that the collection is empty. Some aggregated servers send only that bookmark,
    /// whatever the collection holds.
    fn confirm_if_empty(
        self: Arc<Self>,
        events: impl Stream<Item = Result<WatchEvent<T>, Error>> + Send + 'static,
    ) -> impl Stream<Item = Result<WatchEvent<T>, Error>> + Send + 'static {
        let is_bookmark = |event: &_| ready(Ok(matches!(event, WatchEvent::Bookmark(_))));
        let mut events = Box::pin(events.try_skip_while(is_bookmark).fuse());
        let confirmed = stream::once(async move {
            let first = events.try_next().await?;
            if matches!(first, Some(WatchEvent::ListEnd(_))) {
                self.confirm_empty().await?;
            }
            Ok::<_, Error>(stream::iter(first.map(Ok)).chain(events))
        });
        confirmed.try_flatten()
    }

    async fn confirm_empty(&self) -> Result<(), Error> {
        match self.probe(self.collection.clone()).await {
            // The stream may have been right, and the object created since. A paged list is correct
            // either way, and `Invalid` makes the informer fall back to one at once, without
            // reporting an error.
            Ok(probe) if probe.may_have_objects => Err(Error::new(
                ErrorKind::Invalid,
                "the streaming list is empty, but a list is not",
            )),
            // A program that may watch but not list cannot check, so it has to trust the stream.
            Err(error) if error.code() == Some(403) || error.kind() == ErrorKind::Invalid => Ok(()),
            answer => answer.map(drop),
        }
    }
}
