//! Keeps an informer's running sources equal to the set that should run, as that set changes.
//!
//! An informer has one source for each cluster and namespace. The informer's owner says what to
//! read from each cluster, as a [`Target`], and a [`SourceSet`] starts, replaces and stops sources
//! to match. It does so again whenever a `NamespaceSet` that a target follows changes, and passes on
//! the changes of a shard group's slots.

mod target;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use informer_core::{Informer, Sources};
use parking_lot::Mutex;

pub use self::target::EMPTY_NAMESPACE;
use self::target::scope_of;
pub(crate) use self::target::{SourceId, Target};
use crate::decode::Decoder;
use crate::resource::{Follower, Namespaces, SlotFollower, SlotSet};

/// The sources of one informer. It does not keep the informer running. Once it is dropped the
/// sources stay as they are, and no longer follow a `NamespaceSet`.
pub(crate) struct SourceSet<T> {
    sources: Sources<T>,
    decoder: Decoder<T>,
    /// Held while sources are added and removed. That never calls a user's closure.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What should be read from each cluster.
    targets: HashMap<Arc<str>, Arc<Target>>,
    /// Each running source, with the target that it was made from.
    running: BTreeMap<SourceId, Arc<Target>>,
}

impl<T: Send + Sync + 'static> SourceSet<T> {
    pub(crate) fn new(sources: Sources<T>, decoder: Decoder<T>) -> Arc<Self> {
        Arc::new(Self { sources, decoder, state: Mutex::default() })
    }

    /// Sets what to read from these clusters, or with `None` stops reading one. The other clusters
    /// are not touched.
    pub(crate) fn update(
        self: &Arc<Self>,
        informer: &Informer<T>,
        targets: impl IntoIterator<Item = (Arc<str>, Option<Target>)>,
    ) {
        let (mut state, mut affected) = (self.state.lock(), BTreeSet::new());
        for (cluster, target) in targets {
            let running = state.running.range((cluster.clone(), None)..).map(|(id, _)| id);
            affected.extend(running.take_while(|id| id.0 == cluster).cloned());
            let Some(target) = target else {
                state.targets.remove(&cluster);
                continue;
            };
            // Follow the set before reading its names, so that no change in between is missed.
            if let Namespaces::Changing(set) = &target.namespaces {
                set.follow(Arc::<Self>::downgrade(self));
            }
            if let Some((set, _)) = &target.spec.slots {
                set.follow(Arc::<Self>::downgrade(self));
            }
            affected
                .extend(target.namespaces.list().into_iter().map(|each| (cluster.clone(), each)));
            target.notify_observer(informer, &cluster);
            state.targets.insert(cluster, Arc::new(target));
        }
        self.apply(&mut state, affected);
    }

    /// Tells the informer whether it has this cluster, even while it has no source there.
    pub(crate) fn declare(&self, cluster: &str, exists: bool) {
        if exists {
            self.sources.add_clusters([cluster])
        } else {
            self.sources.remove_cluster(cluster)
        }
    }

    /// Tells the informer of all these clusters in one change.
    pub(crate) fn declare_all<'a>(&self, clusters: impl IntoIterator<Item = &'a str>) {
        self.sources.add_clusters(clusters);
    }

    /// Starts, replaces or stops each of these sources, as the targets say.
    fn apply(&self, state: &mut State, affected: BTreeSet<SourceId>) {
        let (mut added, mut remove_after_adding) = (Vec::new(), Vec::new());
        for id in affected {
            let target = state.targets.get(&id.0);
            let wanted = target.filter(|target| target.namespaces.includes(id.1.as_deref()));
            let before = match wanted {
                Some(target) => state.running.insert(id.clone(), target.clone()),
                None => state.running.remove(&id),
            };
            match (before, wanted) {
                (None, Some(target)) => added.push(target.source(&id, &self.decoder)),
                (Some(before), Some(target)) if !before.makes_same_requests(target) => {
                    self.sources.replace(target.source(&id, &self.decoder));
                }
                // Remove it now, since its scope may overlap that of a source which is about to be
                // added for the same cluster.
                (Some(_), None) if target.is_some() => _ = self.sources.remove(&scope_of(&id)),
                (Some(_), None) => remove_after_adding.push(scope_of(&id)),
                _ => {}
            }
        }
        // The scopes are distinct, so this fails only once the informer has stopped.
        let _stopped = self.sources.add(added);
        // The sources of removed clusters go last, because an informer that is left with no source,
        // even briefly, counts as synced.
        remove_after_adding.iter().for_each(|scope| _ = self.sources.remove(scope));
    }
}

impl<T: Send + Sync + 'static> Follower for SourceSet<T> {
    fn namespace_changed(&self, namespace: &str) {
        let mut state = self.state.lock();
        let ids = state.targets.keys().map(|cluster| (cluster.clone(), Some(namespace.to_owned())));
        let affected = ids.collect();
        self.apply(&mut state, affected);
    }
}

impl<T: Send + Sync + 'static> SlotFollower for SourceSet<T> {
    fn slots_changed(&self, set: &SlotSet) {
        // Under the lock, so that no source is added with older slots in between.
        let _state = self.state.lock();
        self.sources.set_slots(set.get());
    }
}
