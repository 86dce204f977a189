//! A model of every state that the servers have had, and so of what a store may show. It is
//! independent of the fake cluster.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::scenario::{CLUSTERS, Clusters, NAMES, NAMESPACES, Place, Setup};
use crate::{Index, Key, Lookup, Object, Snapshot, Unknown};

pub(super) type Verdict = Result<(), String>;

/// Fails the check with a message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
pub(super) use ensure;

#[derive(Debug, Deserialize)]
pub(super) struct Thing {
    pub(super) spec: Spec,
}

/// It is stored in fields of a real pod, so that protobuf can carry it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub(super) struct Spec {
    /// A number that is unique to each write.
    #[serde(rename = "activeDeadlineSeconds")]
    pub(super) stamp: u32,
    /// The stamp of the write that created the object.
    #[serde(rename = "terminationGracePeriodSeconds")]
    pub(super) life: u32,
    #[serde(rename = "priority")]
    pub(super) group: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ObjectState {
    pub(super) spec: Spec,
    pub(super) labelled: bool,
    pub(super) readable: bool,
}

/// All that one server holds at one moment.
pub(super) type Moment = BTreeMap<Key, ObjectState>;

pub(super) struct SourceModel {
    pub(super) server: usize,
    pub(super) namespace: Option<&'static str>,
    pub(super) keys: Vec<Key>,
    /// The index in the timeline of the earliest state that the source may still show.
    pub(super) floor: usize,
    was_synced: bool,
    /// What it showed when last seen.
    held: Vec<Option<Spec>>,
    /// A restore may have gone unnoticed, so it may show anything until a resync.
    pub(super) may_be_stale: bool,
}

pub(super) struct Model {
    setup: Setup,
    keys: Vec<Key>,
    /// For each server, every moment so far. A restore adds one like any change.
    pub(super) timelines: Vec<Vec<Moment>>,
    pub(super) sources: Vec<SourceModel>,
    /// The servers with a restore that a running informer may have missed, and so may have saved
    /// a state that the server never had.
    pub(super) may_be_saved_wrong: [bool; 2],
    pub(super) index: Option<Index<Thing, u8>>,
    pub(super) stopped: bool,
    /// The first failure that a handler has found.
    pub(super) failure: Option<String>,
}

/// An object has no key, one or two in the index.
pub(super) fn index_keys(thing: &Object<Thing>) -> Vec<u8> {
    (0..thing.spec.group).collect()
}

impl Model {
    pub(super) fn new(setup: Setup) -> Self {
        let servers =
            if matches!(setup.clusters, Clusters::One | Clusters::Logical) { 1 } else { 2 };
        let (keys, sources, may_be_saved_wrong, index, stopped, failure) = Default::default();
        let timelines = vec![vec![Moment::new()]; servers];
        let mut model =
            Self { setup, keys, timelines, sources, may_be_saved_wrong, index, stopped, failure };
        let clusters = if setup.clusters == Clusters::One { 1 } else { 2 };
        let places = (0..clusters * 6).map(|n| Place(n / 6, n / 3 % 2, n % 3));
        model.keys = places.map(|place| model.locate(place).1).collect();
        model
    }

    /// The server of a place, and its key in the store.
    pub(super) fn locate(&self, Place(cluster, namespace, name): Place) -> (usize, Key) {
        let key = Key::namespaced(NAMESPACES[namespace], NAMES[name]);
        match self.setup.clusters {
            Clusters::One => (0, key),
            Clusters::Logical => (0, key.in_cluster(CLUSTERS[cluster])),
            Clusters::TwoServers | Clusters::Changing => {
                (cluster, key.in_cluster(CLUSTERS[cluster]))
            }
        }
    }

    pub(super) fn now(&self, server: usize) -> &Moment {
        self.timelines[server].last().unwrap()
    }

    pub(super) fn change(&mut self, server: usize, change: impl FnOnce(&mut Moment)) {
        let mut moment = self.now(server).clone();
        change(&mut moment);
        self.timelines[server].push(moment);
    }

    /// Adds a source for each of these servers and namespaces.
    pub(super) fn add_sources(&mut self, servers: &[usize], namespaces: &[Option<&'static str>]) {
        let pairs =
            servers.iter().flat_map(|server| namespaces.iter().map(|name| (*server, *name)));
        for (server, namespace) in pairs {
            let timeline = &self.timelines[server];
            let covers = |key: &&Key| {
                (self.timelines.len() == 1 || key.cluster() == Some(CLUSTERS[server]))
                    && (namespace.is_none() || key.namespace() == namespace)
            };
            let keys: Vec<Key> = self.keys.iter().filter(covers).cloned().collect();
            let (floor, held) = (timeline.len() - 1, vec![None; keys.len()]);
            let may_be_stale = self.setup.saves && self.may_be_saved_wrong[server];
            self.sources.push(SourceModel {
                server,
                namespace,
                keys,
                floor,
                was_synced: false,
                held,
                may_be_stale,
            });
        }
    }

    /// From now on, the sources of `server` must show its moment number `floor` or a later one.
    pub(super) fn raise_floor(&mut self, server: usize, floor: usize) {
        for source in self.sources.iter_mut().filter(|source| source.server == server) {
            source.floor = source.floor.max(floor);
        }
    }

    /// Checks that each source shows exactly one past state of its server, and never goes back to
    /// an earlier one.
    pub(super) fn check(&mut self, store: &Snapshot<Thing>) -> Verdict {
        if self.stopped {
            return Ok(());
        }
        for source in &mut self.sources {
            source.check(store, &self.timelines[source.server], self.setup)?;
        }
        for key in &self.keys {
            if !self.sources.iter().any(|source| source.keys.contains(key)) {
                let found = store.lookup(key);
                let is_unknown = matches!(found, Lookup::Unknown(Unknown::NotWatched));
                ensure!(is_unknown && store.get(key).is_none(), "unwatched {key} is {found:?}");
            }
        }
        let Some(index) = &self.index else { return Ok(()) };
        for value in 0..2 {
            let mut found = store.by_index(index, &value);
            found.sort_by(|a, b| a.key().cmp(b.key()));
            let wanted: Vec<_> = store.iter().filter(|thing| thing.spec.group > value).collect();
            let same = found.len() == wanted.len()
                && found.iter().zip(&wanted).all(|(found, wanted)| Object::ptr_eq(found, wanted));
            ensure!(same, "the index has {found:?} under {value}, but the store has {wanted:?}");
        }
        Ok(())
    }
}

impl SourceModel {
    fn check(&mut self, store: &Snapshot<Thing>, timeline: &[Moment], setup: Setup) -> Verdict {
        let found: Vec<_> = self.keys.iter().map(|key| store.lookup(key)).collect();
        let held: Vec<_> = self.keys.iter().map(|key| store.get(key).map(|it| it.spec)).collect();
        let before = std::mem::replace(&mut self.held, held.clone());
        let visible = |moment: &Moment, key: &Key| {
            moment.get(key).copied().filter(|state| state.labelled || !setup.selector)
        };
        let unused = store.lookup(self.keys[0].with_name("unused"));
        if matches!(unused, Lookup::Unknown(Unknown::NotSynced)) {
            ensure!(!self.was_synced, "a source is no longer synced");
            let is_absent = found.iter().any(|each| matches!(each, Lookup::Absent));
            ensure!(!is_absent, "a key is absent before the sync");
            // A saved state may be of any earlier moment.
            let shows = |moment: &Moment| {
                self.keys.iter().zip(&held).all(|(key, held)| match visible(moment, key) {
                    Some(state) if !state.readable => true,
                    state => state.map(|state| state.spec) == *held,
                })
            };
            let is_saved = setup.saves && (self.may_be_stale || timeline.iter().any(shows));
            let is_empty = held.iter().all(Option::is_none);
            ensure!(is_empty || is_saved, "a source shows {held:?} before its sync");
            self.held.fill(None);
            return Ok(());
        }
        self.was_synced = true;
        if self.may_be_stale {
            return Ok(());
        }
        let shows = |moment: &Moment| {
            self.keys.iter().zip(&found).zip(&held).all(|((key, found), held)| {
                match (visible(moment, key), found) {
                    (None, Lookup::Absent) => true,
                    (Some(state), Lookup::Present(it)) => state.readable && state.spec == it.spec,
                    (Some(state), Lookup::Unknown(Unknown::Undecodable(error))) => {
                        !state.readable
                            && error.key() == Some(key)
                            && held.is_none_or(|good| good.life == state.spec.life)
                    }
                    _ => false,
                }
            })
        };
        let possible = &timeline[self.floor..];
        let Some(advance) = possible.iter().position(shows) else {
            let shown: Vec<_> = self.keys.iter().zip(&held).zip(&found).collect();
            return Err(format!("the store shows {shown:?}, which is none of {possible:#?}"));
        };
        for ((key, before), held) in self.keys.iter().zip(before).zip(held) {
            let lives = |moment| visible(moment, key).map(|it| it.spec.life);
            let lasted =
                |good: Spec| possible.iter().all(|moment| lives(moment) == Some(good.life));
            ensure!(
                held.is_some() || !before.is_some_and(lasted),
                "{key} lost its last good value"
            );
        }
        self.floor += advance;
        Ok(())
    }
}
