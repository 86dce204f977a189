//! Does to the fake clusters what a story says, and tells the model.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::model::{Model, Moment, Spec, Truth};
use super::story::{Clusters, Failure, Mishap, NAMESPACES, Place, Setup};
use crate::{ApiResource, Backup, FakeCluster, Key, ResourceScope, json};

pub(super) struct Server {
    pub(super) cluster: FakeCluster,
    pub(super) is_installed: bool,
    /// Events are held or a fault lasts, so the store need not catch up.
    holds: bool,
    fails: bool,
    backup: (Backup, Moment, bool),
}

pub(super) struct Servers {
    setup: Setup,
    model: Arc<Mutex<Model>>,
    pub(super) all: Vec<Server>,
    stamp: u32,
    /// How many reasons to list again a source has been given.
    pub(super) relists_allowed: u64,
}

impl Server {
    pub(super) fn is_troubled(&self) -> bool {
        self.holds || self.fails
    }

    pub(super) fn calm(&mut self) {
        self.cluster.heal();
        self.cluster.release_events();
        (self.holds, self.fails) = (false, false);
    }
}

fn widgets() -> ApiResource {
    ApiResource::new("ex.io/v1", "widgets", "Widget", ResourceScope::Namespaced)
}

impl Servers {
    pub(super) fn new(setup: Setup, model: Arc<Mutex<Model>>) -> Self {
        let start = |_| {
            let cluster = FakeCluster::new();
            cluster.set_latency(Duration::from_millis(setup.latency_ms));
            if setup.custom {
                cluster.install(widgets());
            }
            if setup.old_server {
                cluster.disable_streaming_lists();
            }
            let backup = (cluster.backup(), Moment::new(), true);
            Server { cluster, is_installed: true, holds: false, fails: false, backup }
        };
        let all = (0..model.lock().timelines.len()).map(start).collect();
        let relists_allowed = setup.server_resync_s.map_or(0, |_| u32::MAX.into());
        Self { setup, model, all, stamp: 0, relists_allowed }
    }

    /// The API version, the plural and the kind.
    pub(super) fn names(&self) -> [&'static str; 3] {
        if self.setup.custom { ["ex.io/v1", "widgets", "Widget"] } else { ["v1", "pods", "Pod"] }
    }

    /// The key of the store, as its own server knows it.
    fn on_server(&self, key: &Key) -> Key {
        if self.setup.clusters == Clusters::Logical { key.clone() } else { key.in_cluster("") }
    }

    /// With no group, the object does not fit its type.
    pub(super) fn put(&mut self, at: Place, group: Option<u8>, labelled: bool) {
        let mut model = self.model.lock();
        let (server, key) = model.locate(at);
        if !self.all[server].is_installed {
            return;
        }
        self.stamp += 1;
        let (stamp, [api_version, _, kind]) = (self.stamp, self.names());
        let life = model.now(server).get(&key).map_or(stamp, |truth| truth.spec.life);
        let annotations =
            self.on_server(&key).cluster().map(|name| json!({"kcp.io/cluster": name}));
        self.all[server].cluster.put(json!({
            "apiVersion": api_version, "kind": kind,
            "metadata": {
                "namespace": key.namespace(), "name": key.name(),
                "labels": labelled.then(|| json!({"app": "web"})), "annotations": annotations,
            },
            "spec": {"stamp": stamp, "life": life, "group": group},
        }));
        let spec = Spec { stamp, life, group: group.unwrap_or(0) };
        let truth = Truth { spec, labelled, readable: group.is_some() };
        model.change(server, |moment| _ = moment.insert(key, truth));
    }

    pub(super) fn corrupt(&mut self, at: Place) {
        let mut model = self.model.lock();
        let (server, key) = model.locate(at);
        if model.now(server).contains_key(&key) {
            self.all[server].cluster.corrupt(self.names()[1], self.on_server(&key));
            model.change(server, |moment| moment.get_mut(&key).unwrap().readable = false);
        }
    }

    pub(super) fn delete(&mut self, at: Place) {
        let mut model = self.model.lock();
        let (server, key) = model.locate(at);
        if model.now(server).contains_key(&key) {
            self.all[server].cluster.delete(self.names()[1], self.on_server(&key));
            model.change(server, |moment| _ = moment.remove(&key));
        }
    }

    pub(super) fn suffer(&mut self, number: usize, mishap: Mishap) {
        let (number, mut model) = (number % self.all.len(), self.model.lock());
        let server = &mut self.all[number];
        let cluster = server.cluster.clone();
        match mishap {
            Mishap::Hold => {
                cluster.hold_events();
                server.holds = true;
            }
            Mishap::Release => {
                cluster.release_events();
                server.holds = false;
            }
            Mishap::Heal => {
                cluster.heal();
                server.fails = false;
            }
            Mishap::DropWatches => cluster.drop_watches(),
            Mishap::CloseWatches => cluster.close_watches(),
            Mishap::HangWatches => cluster.hang_watches(),
            Mishap::Bookmark => cluster.send_bookmarks(),
            Mishap::Expire => {
                cluster.expire_history();
                self.relists_allowed += 1;
            }
            Mishap::Fail { how, verb, namespace, times } => {
                let mut fault = verb.into_iter().fold(how.fault(), crate::Fault::verb);
                if let Some(namespace) = namespace {
                    fault = fault.namespace(NAMESPACES[namespace]);
                }
                if let Some((after, times)) = times {
                    fault = fault.after(after).times(times);
                }
                cluster.fail(fault);
                server.fails |= times.is_none();
                if matches!(how, Failure::Status(410) | Failure::VersionTooNew) {
                    self.relists_allowed += u64::from(times.map_or(u32::MAX, |(_, times)| times));
                }
                // Three rejected watches lead to a relist. Other faults can spare the checks.
                let hits_watches = verb.is_none_or(|verb| verb == crate::Verb::Watch);
                if matches!(how, Failure::Status(400 | 500)) && hits_watches {
                    self.relists_allowed += times.map_or(u32::MAX.into(), |_| 1);
                }
            }
            Mishap::Backup => {
                server.backup = (cluster.backup(), model.now(number).clone(), server.is_installed);
            }
            Mishap::Restore | Mishap::RestoreAndCalm => {
                let (backup, moment, is_installed) = server.backup.clone();
                cluster.restore(&backup);
                server.is_installed = is_installed;
                model.change(number, |now| *now = moment);
                self.relists_allowed += 1;
                for source in model.sources.iter_mut().filter(|source| source.server == number) {
                    source.misled |= matches!(mishap, Mishap::Restore);
                }
            }
            // Across logical clusters, nothing can confirm that a type is gone.
            Mishap::ToggleType
                if !self.setup.custom || self.setup.clusters == Clusters::Logical => {}
            Mishap::ToggleType if server.is_installed => {
                cluster.uninstall("widgets");
                server.is_installed = false;
                while !model.now(number).is_empty() {
                    model.change(number, |moment| _ = moment.pop_first());
                }
                self.relists_allowed += 1;
            }
            Mishap::ToggleType => {
                cluster.install(widgets());
                server.is_installed = true;
            }
        }
    }
}
