//! Applies a scenario's steps to the fake clusters, and records them in the model.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::formats::Translator;
use super::model::{Model, Moment, ObjectState, Spec};
use super::scenario::{
    Clusters, Failure, Format, Meanwhile, NAMESPACES, Place, ServerEvent, Setup,
};
use crate::{ApiResource, Backup, Factory, FakeCluster, Key, ResourceScope, json};

pub(super) struct Server {
    pub(super) cluster: FakeCluster,
    format: Arc<Mutex<Format>>,
    minor_version: Option<u32>,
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
    /// How many relists the steps so far justify, for each source.
    pub(super) relists_allowed: u64,
    /// Whether the setup or a step so far justifies reading JSON.
    pub(super) json_allowed: bool,
    /// Whether a step so far may have left a request without an answer.
    pub(super) may_hang: bool,
}

impl Server {
    pub(super) fn factory(&self) -> Factory {
        let (cluster, format) = (self.cluster.clone(), self.format.clone());
        Factory::from_transport(Translator { cluster, format, minor_version: self.minor_version })
    }

    pub(super) fn has_faults(&self) -> bool {
        self.holds || self.fails
    }

    pub(super) fn heal(&mut self) {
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
            if setup.lacks_streaming {
                cluster.disable_streaming_lists();
            }
            let backup = (cluster.backup(), Moment::new(), true);
            let format = Arc::new(Mutex::new(setup.format));
            Server {
                cluster,
                format,
                minor_version: setup.minor_version,
                is_installed: true,
                holds: false,
                fails: false,
                backup,
            }
        };
        let all = (0..model.lock().timelines.len()).map(start).collect();
        let relists_allowed = setup.server_resync_s.map_or(0, |_| u32::MAX.into());
        let json_allowed = setup.custom || setup.format != Format::Protobuf;
        Self { setup, model, all, stamp: 0, relists_allowed, json_allowed, may_hang: false }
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
        let life = model.now(server).get(&key).map_or(stamp, |state| state.spec.life);
        let annotations =
            self.on_server(&key).cluster().map(|name| json!({"kcp.io/cluster": name}));
        self.all[server].cluster.put(json!({
            "apiVersion": api_version, "kind": kind,
            "metadata": {
                "namespace": key.namespace(), "name": key.name(),
                "labels": labelled.then(|| json!({"app": "web"})), "annotations": annotations,
            },
            "spec": {
                "activeDeadlineSeconds": stamp, "terminationGracePeriodSeconds": life,
                "priority": group,
            },
        }));
        let spec = Spec { stamp, life, group: group.unwrap_or(0) };
        let state = ObjectState { spec, labelled, readable: group.is_some() };
        model.change(server, |moment| _ = moment.insert(key, state));
    }

    pub(super) fn corrupt(&mut self, at: Place) {
        let mut model = self.model.lock();
        let (server, key) = model.locate(at);
        if model.now(server).contains_key(&key) {
            self.all[server].cluster.corrupt(self.names()[1], self.on_server(&key));
            self.json_allowed = true;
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

    /// Applies what happens while no informer runs.
    pub(super) fn apply_meanwhile(&mut self, meanwhile: Meanwhile) {
        match meanwhile {
            Meanwhile::Nothing => {}
            Meanwhile::Put(at) => self.put(at, Some(1), true),
            Meanwhile::Delete(at) => self.delete(at),
            // The next run must notice this one, however many writes follow it.
            Meanwhile::Restore(at, writes) => {
                let server = self.model.lock().locate(at).0;
                self.apply(server, ServerEvent::RestoreAndHeal);
                (0..writes).for_each(|_| self.put(at, Some(2), true));
            }
        }
    }

    pub(super) fn apply(&mut self, number: usize, event: ServerEvent) {
        let (number, mut model) = (number % self.all.len(), self.model.lock());
        let server = &mut self.all[number];
        let cluster = server.cluster.clone();
        match event {
            ServerEvent::Hold => {
                cluster.hold_events();
                server.holds = true;
            }
            ServerEvent::Release => {
                cluster.release_events();
                server.holds = false;
            }
            ServerEvent::Heal => {
                cluster.heal();
                server.fails = false;
            }
            ServerEvent::DropWatches => cluster.drop_watches(),
            ServerEvent::CloseWatches => cluster.close_watches(),
            ServerEvent::HangWatches => cluster.hang_watches(),
            ServerEvent::Bookmark => cluster.send_bookmarks(),
            ServerEvent::Answer(format) => {
                *server.format.lock() = format;
                self.json_allowed |= format != Format::Protobuf;
            }
            ServerEvent::Expire => {
                cluster.expire_history();
                self.relists_allowed += 1;
            }
            ServerEvent::Fail { how, verb, namespace, times } => {
                let mut fault = verb.into_iter().fold(how.fault(), crate::Fault::verb);
                if let Some(namespace) = namespace {
                    fault = fault.namespace(NAMESPACES[namespace]);
                }
                if let Some((after, times)) = times {
                    fault = fault.after(after).times(times);
                }
                cluster.fail(fault);
                server.fails |= times.is_none();
                self.may_hang |= how == Failure::Hang;
                if matches!(how, Failure::Status(410) | Failure::VersionTooNew) {
                    self.relists_allowed += u64::from(times.map_or(u32::MAX, |(_, times)| times));
                }
                // Three rejected watches lead to a relist. Other faults can spare the checks.
                let hits_watches = verb.is_none_or(|verb| verb == crate::Verb::Watch);
                if matches!(how, Failure::Status(400 | 500)) && hits_watches {
                    self.relists_allowed += times.map_or(u32::MAX.into(), |_| 1);
                }
            }
            ServerEvent::Backup => {
                server.backup = (cluster.backup(), model.now(number).clone(), server.is_installed);
            }
            ServerEvent::Restore | ServerEvent::RestoreAndHeal => {
                let (backup, moment, is_installed) = server.backup.clone();
                cluster.restore(&backup);
                server.is_installed = is_installed;
                model.change(number, |now| *now = moment);
                self.relists_allowed += 1;
                model.may_be_saved_wrong[number] |= matches!(event, ServerEvent::Restore);
                for source in model.sources.iter_mut().filter(|source| source.server == number) {
                    source.may_be_stale |= matches!(event, ServerEvent::Restore);
                }
            }
            // Across logical clusters, nothing can confirm that a type is gone.
            ServerEvent::ToggleType
                if !self.setup.custom || self.setup.clusters == Clusters::Logical => {}
            ServerEvent::ToggleType if server.is_installed => {
                cluster.uninstall("widgets");
                server.is_installed = false;
                while !model.now(number).is_empty() {
                    model.change(number, |moment| _ = moment.pop_first());
                }
                self.relists_allowed += 1;
            }
            ServerEvent::ToggleType => {
                cluster.install(widgets());
                server.is_installed = true;
            }
        }
    }
}
