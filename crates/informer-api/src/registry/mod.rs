//! A factory's shared informers, and the discovering factories that were made from it.

mod group;
mod usage;

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use informer_core::internal::WeakInformer;
use informer_core::{AnyInformer, Informer};
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::group::{InformerGroup, all_synced, first_failure, unless_stopped};
use self::usage::Usage;
use crate::Resource;
use crate::decode::DecoderId;
use crate::resource::Spec;
use crate::starter::Starter;

/// The key under which an informer is shared: what is asked of the servers, and how it is decoded.
type Identity = (Vec<Spec>, DecoderId);

/// Keeps its informers running for as long as a handle of the factory could ask for them again, or
/// until they have been idle for as long as they may.
#[derive(Default)]
pub(crate) struct Registry {
    informers: Mutex<HashMap<Identity, Entry>>,
    /// The discovering factories.
    groups: Mutex<Vec<Arc<dyn InformerGroup>>>,
}

struct Entry {
    informer: WeakInformer,
    /// Keeps the informer running, for as long as somebody could ask for it again. The
    /// registry never stops an idle informer, but only lets go of this. So whoever else has got a
    /// handle, however late, has one that runs.
    handle: Option<AnyInformer>,
    usage: Usage,
}

impl Entry {
    fn running(&self) -> Option<AnyInformer> {
        self.informer.upgrade().filter(|informer| !informer.is_stopped())
    }
}

impl Registry {
    /// The running informer for a resource, or else a new one.
    pub(crate) fn get_or_start<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        starter: &Starter,
        resource: &Resource<T>,
        idle_time: Option<Duration>,
    ) -> Informer<T> {
        let identity = (starter.resolve(&resource.spec), resource.decoder.id);
        let mut informers = self.informers.lock();
        if let Some(entry) = informers.get_mut(&identity)
            && let Some(running) = entry.running()
            && let Some(informer) = running.downcast()
        {
            entry.handle = Some(running);
            return entry.usage.add_user(&informer, idle_time);
        }
        let (informer, sources) = starter.start(resource);
        let weak = WeakInformer::new(&informer);
        let (stopped, registry) = (weak.stopped(), Arc::downgrade(self));
        let (handle, usage) = (Some(informer.clone().into()), Usage::new(idle_time));
        let informer = usage.add_user(&informer, idle_time);
        let entry = Entry { informer: weak, handle, usage: usage.clone() };
        // Dropping an entry can drop the user's values, so that happens after the lock is released.
        let _replaced = informers.insert(identity.clone(), entry);
        drop(informers);
        let mut clones = resource.clones.as_ref().map(watch::Sender::subscribe);
        // This task owns the source set, which must last as long as the informer and no longer.
        tokio::spawn(async move {
            // A resource with a transform equals only its own clones. Once they are all dropped,
            // nobody can ask for its informer again.
            let release = async {
                if let Some(clones) = &mut clones {
                    let _closed = clones.changed().await;
                    registry.upgrade().inspect(|registry| registry.release(&identity));
                }
                pending().await
            };
            let idle = usage.when_over(|| {
                registry.upgrade().inspect(|registry| registry.release_if_idle(&identity));
            });
            tokio::select! { biased; () = stopped => {} () = release => {} () = idle => {} }
            registry.upgrade().inspect(|registry| registry.forget_if_stopped(&identity));
            drop(sources);
        });
        informer
    }

    fn release(&self, identity: &Identity) {
        let _handle = self.informers.lock().get_mut(identity).and_then(|entry| entry.handle.take());
    }

    fn release_if_idle(&self, identity: &Identity) {
        let mut informers = self.informers.lock();
        // Users are added under this lock, so none can come between the check and the release.
        let entry = informers.get_mut(identity).filter(|entry| entry.usage.is_over());
        let _handle = entry.and_then(|entry| entry.handle.take());
        drop(informers);
    }

    fn forget_if_stopped(&self, identity: &Identity) {
        let mut informers = self.informers.lock();
        // A new informer may have taken the place of the one that has stopped.
        let running = informers.get(identity).and_then(Entry::running);
        let _removed = running.is_none().then(|| informers.remove(identity));
        drop(informers);
    }

    /// Stops the informer for a resource, and returns whether one was running.
    pub(crate) fn remove<T>(&self, starter: &Starter, resource: &Resource<T>) -> bool {
        let identity = (starter.resolve(&resource.spec), resource.decoder.id);
        let removed = self.informers.lock().remove(&identity);
        removed.and_then(|entry| entry.running()).inspect(AnyInformer::stop).is_some()
    }

    pub(crate) fn add_group(&self, group: Arc<dyn InformerGroup>) {
        let mut groups = self.groups.lock();
        groups.retain(|other| !other.is_stopped());
        groups.push(group);
    }

    /// The shared informers, narrowed to the cluster `view` and ordered by name, and the groups.
    pub(crate) fn contents(
        &self,
        view: Option<&str>,
    ) -> (Vec<AnyInformer>, Vec<Arc<dyn InformerGroup>>) {
        let in_view =
            |whole: AnyInformer| view.iter().fold(whole, |whole, name| whole.cluster(name));
        let mut informers: Vec<_> =
            self.informers.lock().values().filter_map(Entry::running).map(in_view).collect();
        informers.sort_by(|a, b| a.name().cmp(b.name()));
        (informers, self.groups.lock().clone())
    }

    /// Stops everything, and waits until its requests are closed.
    pub(crate) async fn shutdown(&self) {
        let groups = std::mem::take(&mut *self.groups.lock());
        groups.iter().for_each(|group| group.stop());
        let entries: Vec<Entry> = self.informers.lock().drain().map(|(_, entry)| entry).collect();
        entries.iter().filter_map(Entry::running).for_each(|informer| informer.stop());
        for entry in entries {
            entry.informer.stopped().await;
        }
        for group in groups {
            group.stopped().await;
        }
    }
}
