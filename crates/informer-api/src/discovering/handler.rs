//! A subscription to every type that calls a closure from a task of its own.

use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use informer_core::internal::{HandlerStream, Registration, Runner};
use informer_core::{Error, Key};
use tokio::runtime::Handle;

use super::inbox::Inbox;
use super::informer_set::InformerSet;
use super::view::View;
use super::{ResourceEvent, ResourceEvents};
use crate::ApiResource;
use crate::clusters::Clusters;

/// A closure registered for every type. Dropping this does nothing: the closure stays, and keeps
/// its factory running, until it is [removed](Self::remove) or the factory is stopped.
#[derive(Clone, Debug)]
pub struct ResourceHandler(pub(super) Runner);

impl ResourceHandler {
    /// Unregisters the closure. It is not called again, though a call under way runs to its end.
    /// This may be done twice, and from inside any handler.
    pub fn remove(&self) {
        self.0.remove();
    }

    /// Waits until this handler has dealt with every initial object of every type.
    ///
    /// It fails in the same cases as
    /// [`DiscoveringFactory::synced`](crate::DiscoveringFactory::synced), and if the handler is
    /// removed first. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.0.synced("factory").await
    }

    /// Whether this handler has dealt with every initial object of every type.
    pub fn is_synced(&self) -> bool {
        self.0.progress().synced
    }

    /// How often the closure has panicked.
    pub fn panics(&self) -> u64 {
        self.0.progress().panics
    }

    /// The last of those panics, with the resource and the key that it was about.
    pub fn last_panic(&self) -> Option<Error> {
        self.0.progress().last_panic
    }
}

impl<T: Send + Sync + 'static> HandlerStream for ResourceEvents<T> {
    type Resource = ApiResource;

    fn register(&self) -> (Handle, Arc<dyn Registration>) {
        let View { set, clusters } = self.view.clone();
        let inbox = Arc::downgrade(&self.inbox);
        let registered = Registered { set: Arc::downgrade(&set), clusters, inbox };
        (set.runtime.clone(), Arc::new(registered))
    }

    fn is_synced(event: &ResourceEvent<T>) -> bool {
        matches!(event, ResourceEvent::Synced)
    }

    fn subject(event: &ResourceEvent<T>) -> (Option<ApiResource>, Option<Key>) {
        match event {
            ResourceEvent::Of { resource, event } => (Some(resource.clone()), event.key().cloned()),
            _ => (None, None),
        }
    }

    fn report_panic(&self, error: &Error) {
        tracing::warn!(subscriber = self.inbox.options.name, "{error}");
    }
}

struct Registered<T> {
    set: Weak<InformerSet<T>>,
    clusters: Clusters,
    inbox: Weak<Inbox<T>>,
}

#[async_trait]
impl<T: Send + Sync + 'static> Registration for Registered<T> {
    fn remove(&self) {
        self.inbox.upgrade().inspect(|inbox| inbox.close());
    }

    fn is_removed(&self) -> bool {
        self.inbox.upgrade().is_none_or(|inbox| inbox.contents.lock().closed)
    }

    async fn sync_failure(&self) -> Option<Error> {
        let view = View { set: self.set.upgrade()?, clusters: self.clusters.clone() };
        let synced = view.synced_within(Duration::MAX).await;
        if synced.is_ok() { pending().await } else { synced.err() }
    }
}
