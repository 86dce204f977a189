//! Replicas that divide the keys among them, through `coordination.k8s.io` Leases.
//!
//! Each key hashes into one of 128 slots. `machine` decides which slots this replica holds, `driver`
//! sends its requests, and `share` is what controllers ask before and during each reconcile.

mod balance;
mod builder;
mod current_server;
mod driver;
mod leases;
mod machine;
mod share;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use informer_api::Resource;
use informer_api::for_controller::SlotSet;
use informer_core::internal::{SLOTS, SlotBy};
use informer_core::{Error, Key};
use tokio::sync::watch;

pub use self::builder::{ShardBy, ShardGroupBuilder};
pub(crate) use self::share::{Share, Standing};
use crate::election::Candidacy;

/// Divides the keys among the replicas that name the same group, however many there are.
///
/// Give it to a [manager](crate::ManagerBuilder::shard_group) or a
/// [controller](crate::ControllerBuilder::shard_group), and make the informers from
/// [`share_of`](Self::share_of), so that each replica caches only its share. The replica joins once
/// its controllers have synced, and leaves when they end.
///
/// As with an [`Election`](crate::Election), a request that a former holder has sent can still
/// arrive after a handover. It needs the rights to create, patch, delete, list and watch `leases` in
/// the group's namespace. It is cheap to clone.
///
/// ```
/// use std::sync::Arc;
///
/// use informer_controller::{Action, Manager, ShardGroup};
/// use informer_fake::{Error, Factory, Resource, Value};
///
/// fn start(factory: &Factory) -> Result<Manager, Error> {
///     let group = ShardGroup::builder(factory, "shop/operator").spawn()?;
///     let pods = factory.informer(group.share_of(Resource::<Value>::new("v1", "pods")));
///     let manager = Manager::builder(factory).shard_group(group).spawn()?;
///     manager.controller(&pods).spawn(async |_, _| Ok::<_, Error>(Action::Done), Arc::new(()));
///     Ok(manager)
/// }
/// ```
#[derive(Clone)]
#[must_use = "a replica leaves its shard group as soon as that is dropped"]
pub struct ShardGroup(Arc<Handle>);

struct Handle {
    name: Key,
    share: Arc<Share>,
    slots: SlotSet,
    /// The driver holds the only receiver. Dropping this has the same effect as `Candidacy::Ended`.
    candidacy: watch::Sender<Candidacy>,
    /// How many controllers and managers use it.
    users: AtomicUsize,
}

impl ShardGroup {
    /// The part of a resource that this replica holds, which changes as replicas come and go. Use it
    /// for a controller's primary objects.
    pub fn share_of<T>(&self, resource: Resource<T>) -> Resource<T> {
        self.0.slots.narrow(resource, self.0.share.by)
    }

    /// The objects of a resource that belong with this replica's primary objects.
    ///
    /// With [`ShardBy::Namespace`], this is the same as [`share_of`](Self::share_of). With
    /// [`ShardBy::Name`], it is the objects whose controller has a name in this replica's share. A
    /// key does not tell its controller, so a lookup of a missing one is then *unknown*: use `get`.
    pub fn owned_share_of<T>(&self, resource: Resource<T>) -> Resource<T> {
        let by = self.0.share.by;
        self.0.slots.narrow(resource, if by == SlotBy::Name { SlotBy::OwnerName } else { by })
    }

    /// Whether this replica may work on the primary object of this key right now.
    pub fn contains(&self, key: impl Into<Key>) -> bool {
        matches!(self.0.share.standing(&key.into()), Standing::Ours(_))
    }

    /// The fraction of all possible keys that this replica holds, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        f64::from(self.0.share.machine.borrow().held().count_ones()) / SLOTS as f64
    }

    /// How many replicas the group had when its Leases were last seen.
    pub fn replicas(&self) -> usize {
        self.0.share.machine.borrow().members()
    }

    /// Why this replica cannot be a member, or else why its last request failed, if it did.
    pub fn last_error(&self) -> Option<Error> {
        let machine = self.0.share.machine.borrow();
        machine.failure.clone().or_else(|| machine.error.clone())
    }

    pub(crate) fn share(&self) -> &Arc<Share> {
        &self.0.share
    }

    pub(crate) fn join(&self) {
        self.0.candidacy.send_modify(|it| *it = Candidacy::Active.max(*it));
    }

    /// Waits until the replica can never be a member, and returns why.
    pub(crate) async fn failure(&self) -> Error {
        let cause = self.0.share.failure().await;
        Error::new(cause.kind(), cause.to_string())
            .during("join", format!("the shard group {}", self.0.name))
    }

    pub(crate) fn add_user(&self) {
        self.0.users.fetch_add(1, SeqCst);
    }

    /// After the last user, this leaves the group and waits for that.
    pub(crate) async fn remove_user(&self) {
        if self.0.users.fetch_sub(1, SeqCst) == 1 {
            self.0.candidacy.send_replace(Candidacy::Ended);
            self.0.candidacy.closed().await;
        }
    }
}

impl fmt::Debug for ShardGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardGroup")
            .field("name", &self.0.name)
            .field("held", &self.0.slots)
            .finish()
    }
}
