//! Changes of the set of watched resources, as a stream.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;

use super::DiscoveringFactory;
use super::picture::TypeId;
use crate::ApiResource;

/// One change of the resources that a [`DiscoveringFactory`] watches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResourceChange {
    /// It has an informer now, which may not be synced yet.
    Added(ApiResource),
    /// Its preferred version or one of its names changed. Its informer is the same.
    Changed {
        /// What the subscriber last heard.
        old: ApiResource,
        /// What is watched now.
        new: ApiResource,
    },
    /// Its informer has stopped.
    Removed(ApiResource),
}

/// The watched resources, then each change. Made by [`DiscoveringFactory::changes`].
///
/// Nothing is queued: a slow reader gets the difference to what it last heard. It ends when the
/// factory stops, and keeps the factory running until it is dropped.
#[must_use = "a stream does nothing unless it is read"]
// The mutex is never locked. It makes the stream `Sync`.
pub struct ResourceChanges(Mutex<BoxStream<'static, ResourceChange>>);

type Heard = BTreeMap<TypeId, (u64, ApiResource)>;

impl ResourceChanges {
    pub(super) fn new<T: Send + Sync + 'static>(factory: DiscoveringFactory<T>) -> Self {
        let mut pictures = factory.keeper.picture.subscribe();
        pictures.mark_changed();
        let start = (factory, pictures, Heard::new(), VecDeque::new());
        let changes = stream::unfold(start, |(factory, mut pictures, mut heard, mut due)| async {
            while due.is_empty() && !factory.is_stopped() {
                pictures.changed().await.ok()?;
                let picture = pictures.borrow_and_update().clone();
                let now = picture.types.iter().filter_map(|(id, watched)| {
                    Some((
                        id.clone(),
                        (watched.serial, watched.resource_in(factory.view())?.clone()),
                    ))
                });
                let before = std::mem::replace(&mut heard, now.collect());
                due = difference(before, &heard);
            }
            let change = due.pop_front().filter(|_| !factory.is_stopped())?;
            Some((change, (factory, pictures, heard, due)))
        });
        Self(Mutex::new(changes.fuse().boxed()))
    }

    /// The next change, or `None` once the factory has stopped. It is cancel safe.
    pub async fn recv(&mut self) -> Option<ResourceChange> {
        self.next().await
    }
}

fn difference(mut before: Heard, now: &Heard) -> VecDeque<ResourceChange> {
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

impl fmt::Debug for ResourceChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceChanges").finish_non_exhaustive()
    }
}
