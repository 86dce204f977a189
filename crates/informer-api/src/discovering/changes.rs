//! Changes of the set of watched resources, as a stream.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::task::{Context, Poll};

use derive_where::derive_where;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;

use super::snapshot::TypeKey;
use super::view::View;
use crate::ApiResource;
use crate::registry::InformerGroup;

/// One change of the resources that a [`DiscoveringFactory`](crate::DiscoveringFactory) watches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResourceChange {
    /// It has an informer now, which may not be synced yet.
    Added(ApiResource),
    /// Its preferred version or one of its names changed. Its informer is the same.
    Changed {
        /// The resource as this stream last reported it.
        old: ApiResource,
        /// What is watched now.
        new: ApiResource,
    },
    /// Its informer has stopped.
    Removed(ApiResource),
}

/// The watched resources, then each change. Made by
/// [`DiscoveringFactory::changes`](crate::DiscoveringFactory::changes).
///
/// Changes are not queued: a slow reader gets the difference between what it last received and the
/// current resources. The stream ends when the factory stops, and keeps the factory running until
/// it is dropped.
#[must_use = "a stream does nothing unless it is read"]
// The mutex is never locked. It makes the stream `Sync`.
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct ResourceChanges(Mutex<BoxStream<'static, ResourceChange>>);

/// What the reader has been told: each type's resource, and the serial of its informer.
type Known = BTreeMap<TypeKey, (u64, ApiResource)>;

impl ResourceChanges {
    pub(super) fn new<T: Send + Sync + 'static>(view: View<T>) -> Self {
        let mut snapshots = view.set.snapshots.subscribe();
        snapshots.mark_changed();
        let start = (view, snapshots, Known::new(), VecDeque::new());
        let changes = stream::unfold(start, |(view, mut snapshots, mut known, mut due)| async {
            while due.is_empty() && !view.set.is_stopped() {
                snapshots.changed().await.ok()?;
                let snapshot = snapshots.borrow_and_update().clone();
                let now = snapshot.types.iter().filter_map(|(key, each)| {
                    Some((key.clone(), (each.serial, each.resources.in_view(view.cluster())?)))
                });
                let before = std::mem::replace(&mut known, now.collect());
                due = difference(before, &known);
            }
            let change = due.pop_front().filter(|_| !view.set.is_stopped())?;
            Some((change, (view, snapshots, known, due)))
        });
        Self(Mutex::new(changes.fuse().boxed()))
    }

    /// The next change, or `None` once the factory has stopped. It is cancel safe.
    pub async fn recv(&mut self) -> Option<ResourceChange> {
        self.next().await
    }
}

fn difference(mut before: Known, now: &Known) -> VecDeque<ResourceChange> {
    let mut changes = VecDeque::new();
    before.retain(|id, (serial, resource)| {
        let stays = now.get(id).is_some_and(|(current, _)| current == serial);
        changes.extend((!stays).then(|| ResourceChange::Removed(resource.clone())));
        stays
    });
    changes.extend(now.iter().filter_map(|(id, (_, new))| match before.remove(id) {
        None => Some(ResourceChange::Added(new.clone())),
        Some((_, old)) => (old != *new).then(|| ResourceChange::Changed { old, new: new.clone() }),
    }));
    changes
}

impl Stream for ResourceChanges {
    type Item = ResourceChange;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<ResourceChange>> {
        self.0.get_mut().poll_next_unpin(cx)
    }
}
