//! Records Kubernetes Events, which `kubectl describe` shows under an object.
//!
//! `backlog` decides what is kept and when it may be sent, and `sender` is the task that sends it.

mod backlog;
mod sender;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use informer_api::{Factory, Resource, child_name};
use informer_core::{Error, ErrorKind, Key, Object};
use serde_json::json;

pub(crate) use self::sender::Sender;
use crate::text::cut;

/// The limits that the server has for `events.k8s.io`, in bytes.
const MESSAGE_LIMIT: usize = 1024;
const REASON_LIMIT: usize = 128;

/// Records Kubernetes Events about the objects of one resource.
///
/// Recording returns at once and cannot fail: a background task sends the Event, and logs a warning
/// if it has to give up. An Event that repeats is counted, not duplicated, across restarts too. A
/// message is cut to 1024 bytes.
///
/// Each object gets 25 writes at once and then one every 30 s, and all objects together 100 and then
/// 10 a second. Events over those rates wait, and their repeats are still counted. A new Event is
/// dropped if it would wait more than 5 minutes, or if 1024 are waiting.
///
/// It needs the rights to create and patch `events` in the objects' namespaces, and in `default`
/// for objects that have none. It is cheap to clone. When the last clone is dropped, the Events that
/// are due are still sent.
///
/// ```
/// use informer_controller::EventRecorder;
/// use informer_fake::{FakeCluster, Resource, Value, json};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), informer_fake::Error> {
/// let cluster = FakeCluster::new();
/// cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}));
/// let (factory, pods) = (cluster.factory(), Resource::<Value>::new("v1", "pods").kind("Pod"));
/// let recorder = EventRecorder::new(&factory, pods.clone(), "pod-checker")?;
///
/// let pod = &factory.list(pods).all().await?[0];
/// recorder.warning(pod, "NoLimits", "it has no memory limit");
/// cluster.settle().await;
/// assert_eq!(cluster.recorded_events(), ["Warning NoLimits Pod default/web: it has no memory limit"]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct EventRecorder(Arc<Shared>);

struct Shared {
    resource: Resource<()>,
    component: String,
    sender: Arc<Sender>,
}

impl EventRecorder {
    /// Starts a recorder. `component` is the name that `kubectl describe` shows under `From`. This
    /// fails if the resource has no [`kind`](Resource::kind). Under a manager, use
    /// [`Manager::event_recorder`](crate::Manager::event_recorder).
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn new<T: 'static>(
        factory: &Factory,
        resource: Resource<T>,
        component: &str,
    ) -> Result<Self, Error> {
        if resource.kind_name().is_none() {
            let error = Error::new(ErrorKind::Invalid, "give the resource a `kind`");
            return Err(error.during("record events about", resource.plural()));
        }
        let sender = Sender::spawn(factory, component, resource.plural());
        let (resource, component) = (resource.decode_as(), component.to_owned());
        Ok(Self(Arc::new(Shared { resource, component, sender })))
    }

    /// Records that something expected has happened to `object`. `reason` is one word in CamelCase.
    pub fn normal<T>(&self, object: &Object<T>, reason: &str, message: impl Into<String>) {
        self.record(object, "Normal", reason, message.into());
    }

    /// Records that something has gone wrong with `object`. `reason` is one word in CamelCase.
    pub fn warning<T>(&self, object: &Object<T>, reason: &str, message: impl Into<String>) {
        self.record(object, "Warning", reason, message.into());
    }

    /// Waits until the Events that are due have been sent, or have failed. It is cancel safe.
    pub async fn flush(&self) {
        self.0.sender.flush().await;
    }

    pub(crate) fn sender(&self) -> &Arc<Sender> {
        &self.0.sender
    }

    fn record<T>(&self, object: &Object<T>, level: &str, reason: &str, message: String) {
        let Shared { resource, component, sender } = &*self.0;
        let (key, header) = (object.key(), object.header());
        let (reason, message) = (cut(reason.to_owned(), REASON_LIMIT), cut(message, MESSAGE_LIMIT));
        // The name depends only on the content, so a repeat finds the Event that was made before.
        let name = child_name(
            object,
            &format!("{}\0{reason}\0{level}\0{component}\0{message}", key.name()),
        );
        let (reference, name) = match (resource.owner_reference(object), name) {
            (Ok(reference), Ok(name)) => (reference, name),
            (Err(error), _) | (_, Err(error)) => {
                return tracing::warn!("no event is recorded: {error}");
            }
        };
        let mut involved = json!(reference);
        involved["namespace"] = key.namespace().into();
        involved["resourceVersion"] = header.resource_version().into();
        let event = json!({
            "involvedObject": involved, "type": level, "reason": reason, "message": message,
            "source": {"component": component}, "reportingComponent": component,
        });
        let place = Key::namespaced(key.namespace().unwrap_or("default"), &name);
        sender.add(place.in_cluster(key.cluster().unwrap_or("")), key, event);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.sender.close();
    }
}

impl fmt::Debug for EventRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventRecorder").field(&self.0.component).finish()
    }
}
