//! The servers of a factory at this moment, and who has to hear when they change.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use informer_core::Error;
use parking_lot::Mutex;

use crate::Activity;
use crate::connection::Connection;
use crate::discovery::Discovery;
use crate::followers::Followers;
use crate::resource::Selection;
use crate::saving::SharedArchive;

/// One server behind a factory.
pub(crate) struct Member {
    /// The cluster name in the keys of its objects. It is empty unless the factory has named
    /// servers.
    pub(crate) cluster: Arc<str>,
    pub(crate) connection: Arc<Connection>,
    /// The namespaces and selectors of the factory that this server came from.
    pub(crate) selection: Selection,
    /// Orders the members by when their name joined.
    pub(crate) position: u64,
}

/// An informer or a discovering factory on a set of clusters that can change.
pub(crate) trait ClusterFollower: Send + Sync {
    /// Called, with no lock held, after this cluster has been added, replaced or removed. Concurrent
    /// calls can arrive out of order, so the follower must ask for the cluster's current member.
    fn cluster_changed(self: Arc<Self>, name: &str);
}

#[derive(Clone, Default)]
pub(crate) struct Members(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    by_name: HashMap<Arc<str>, Arc<Member>>,
    in_order: BTreeMap<u64, Arc<Member>>,
    /// Why a provider could not set up each of these clusters, which may be members or not.
    problems: BTreeMap<String, Error>,
    last_position: u64,
    followers: Followers<dyn ClusterFollower>,
    /// What a fake cluster's `settle()` is to wait for, even if that cluster joins later.
    activities: Followers<dyn Activity>,
    /// Where each member's discovery is saved.
    archive: Option<SharedArchive>,
}

impl Members {
    pub(crate) fn get(&self, name: &str) -> Option<Arc<Member>> {
        self.0.lock().by_name.get(name).cloned()
    }

    /// Every member, in the order in which they joined.
    pub(crate) fn list(&self) -> Vec<Arc<Member>> {
        self.0.lock().in_order.values().cloned().collect()
    }

    pub(super) fn discoveries(&self) -> Vec<(Arc<str>, Discovery)> {
        let named = |each: Arc<Member>| (each.cluster.clone(), each.connection.discovery.clone());
        self.list().into_iter().map(named).collect()
    }

    /// Adds or replaces a member, or for `None` removes it, and tells the followers. Returns whether
    /// that was a change.
    pub(super) fn set(&self, name: &str, server: Option<(Arc<Connection>, Selection)>) -> bool {
        let mut state = self.0.lock();
        let old = state.by_name.get(name).cloned();
        let is_same = |(old, new): (&Arc<Member>, &(Arc<Connection>, Selection))| {
            Arc::ptr_eq(&old.connection, &new.0) && old.selection == new.1
        };
        if old.as_ref().zip(server.as_ref()).map_or(old.is_none() && server.is_none(), is_same) {
            return false;
        }
        state.last_position += 1;
        let position = old.as_ref().map_or(state.last_position, |old| old.position);
        let new = server.map(|(connection, selection)| {
            Arc::new(Member { cluster: name.into(), connection, selection, position })
        });
        if let Some(new) = &new {
            state.by_name.insert(new.cluster.clone(), new.clone());
            state.in_order.insert(position, new.clone());
        } else {
            state.by_name.remove(name);
            state.in_order.remove(&position);
        }
        let followers = state.followers.alive();
        let observed =
            new.as_ref().filter(|it| it.connection.client.transport.observer().is_some());
        let activities = observed.map(|_| state.activities.alive()).unwrap_or_default();
        let archive = state.archive.clone();
        drop(state);
        if let Some((new, archive)) = new.as_ref().zip(archive) {
            new.connection.save_discovery_to(&*archive);
        }
        for (new, activity) in new.iter().cycle().zip(&activities) {
            new.track(Arc::downgrade(activity));
        }
        followers.into_iter().for_each(|follower| follower.cluster_changed(name));
        true
    }

    /// Saves the discovery of each member, later ones too.
    pub(crate) fn save_discovery_to(&self, archive: &SharedArchive) {
        let _earlier = self.0.lock().archive.replace(archive.clone());
        self.list().iter().for_each(|member| member.connection.save_discovery_to(&**archive));
    }

    pub(super) fn set_problem(&self, name: &str, problem: Option<Error>) {
        let problems = &mut self.0.lock().problems;
        match problem {
            Some(error) => problems.insert(name.to_owned(), error),
            None => problems.remove(name),
        };
    }

    pub(crate) fn problems(&self) -> BTreeMap<String, Error> {
        self.0.lock().problems.clone()
    }

    pub(crate) fn follow(&self, follower: Weak<dyn ClusterFollower>) {
        self.0.lock().followers.add(follower);
    }

    /// See [`Factory::track`](crate::Factory::track).
    pub(crate) fn track(&self, activity: Weak<dyn Activity>) {
        self.0.lock().activities.add(activity.clone());
        self.list().iter().for_each(|member| member.track(activity.clone()));
    }
}

impl Member {
    fn track(&self, activity: Weak<dyn Activity>) {
        self.connection.client.transport.observer().inspect(|it| it.work_started(activity));
    }
}
