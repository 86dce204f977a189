//! Keeps the running informers equal to the types that each `ResourceSource` reports.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::snapshot::{Listener, Report, Resources, Snapshot, TypeInformer, TypeKey};
use super::source_task::{ResourceFilter, SourceTask};
use super::{CrdResources, ResourceSource, ServedResources};
use crate::clusters::{ClusterFollower, Member};
use crate::read::Version;
use crate::resource::Spec;
use crate::starter::Starter;
use crate::{ApiResource, Catalog, Collection, Resource};

/// The informers of one discovering factory.
pub(super) struct InformerSet<T> {
    starter: Starter,
    pub(super) runtime: Handle,
    /// The options and the decoder for every type. Its own group, version and plural are not used.
    template: Resource<T>,
    pub(super) options: SetOptions,
    /// Held for the whole of each change, so that changes and snapshots keep their order.
    pub(super) state: Mutex<State<T>>,
    pub(super) snapshots: watch::Sender<Arc<Snapshot<T>>>,
    /// Each of the set's tasks holds a receiver, so the channel closes when the last has ended.
    pub(super) tasks: watch::Sender<()>,
}

pub(super) struct SetOptions {
    pub(super) every_version: bool,
    pub(super) filters: Vec<ResourceFilter>,
    /// How often each server's own resource source polls. It is `None` if the user has given the
    /// sources.
    pub(super) poll_interval: Option<Duration>,
}

pub(super) struct State<T> {
    /// By the member's position.
    servers: BTreeMap<u64, Server>,
    /// The position of each server, by its cluster.
    positions: HashMap<Arc<str>, u64>,
    listeners: Vec<Weak<dyn Listener<T>>>,
    /// The last number that was given to an informer or to a resource source.
    last_serial: u64,
}

struct Server {
    member: Arc<Member>,
    wanted: WantedTypes,
}

/// Resource sources that have a report and no task yet, with the number of that report.
type NewSources = Vec<(u64, Box<dyn ResourceSource>)>;

/// The types that are to be watched on one server.
#[derive(Clone, Default)]
struct WantedTypes {
    /// False while a `ResourceSource` that describes this server has not given its first catalog.
    is_complete: bool,
    types: BTreeMap<TypeKey, ApiResource>,
}

impl<T> State<T> {
    fn listeners(&self) -> impl Iterator<Item = Arc<dyn Listener<T>>> {
        self.listeners.iter().filter_map(Weak::upgrade)
    }
}

impl<T: Send + Sync + 'static> InformerSet<T> {
    pub(super) fn start(
        starter: Starter,
        template: Resource<T>,
        options: SetOptions,
        given: Vec<Box<dyn ResourceSource>>,
    ) -> Arc<Self> {
        let mut sources: NewSources = (1..).zip(given).collect();
        let reports = sources.iter().map(|(number, _)| (*number, Arc::default())).collect();
        let mut first = Snapshot { types: Arc::default(), reports, stopped: false };
        let ((servers, positions, listeners), last_serial) =
            (Default::default(), sources.len() as u64);
        let set = Arc::new(Self {
            starter,
            runtime: Handle::current(),
            template,
            options,
            state: Mutex::new(State { servers, positions, listeners, last_serial }),
            snapshots: watch::Sender::new(Arc::new(first.running_copy())),
            tasks: watch::Sender::new(()),
        });
        // Follow the members before reading them, so that no change in between is missed.
        let (mut state, clusters) = (set.state.lock(), &set.starter.clusters);
        if clusters.is_changing() {
            clusters.members.follow(Arc::<Self>::downgrade(&set));
        }
        for member in clusters.members.list() {
            sources.extend(set.add_server(&mut state, &mut first, member, None));
        }
        set.publish(&state, first);
        drop(state);
        sources.into_iter().for_each(|(number, source)| SourceTask::spawn(&set, number, source));
        set
    }

    /// Adds a server, and its default resource sources. Until they answer, they repeat the report
    /// of the server that this one replaces, so that no informer stops meanwhile.
    fn add_server(
        &self,
        state: &mut State<T>,
        next: &mut Snapshot<T>,
        member: Arc<Member>,
        replaced: Option<Arc<Report>>,
    ) -> NewSources {
        let mut sources: Vec<Box<dyn ResourceSource>> = Vec::new();
        if let Some(interval) = self.options.poll_interval {
            let clusters = &self.starter.clusters;
            let server = Starter { clusters: clusters.only(&member), ..self.starter.clone() };
            // kcp's discovery across clusters leaves out what workspaces define themselves.
            if clusters.is_logical {
                sources.push(Box::new(CrdResources::start(&server)));
            }
            sources.push(Box::new(ServedResources::start(&server, interval).following_crds()));
        }
        let empty = || Arc::new(Report { cluster: member.cluster.clone(), ..Report::default() });
        let report = replaced.unwrap_or_else(empty);
        let number = |source| {
            state.last_serial += 1;
            next.reports.insert(state.last_serial, report.clone());
            (state.last_serial, source)
        };
        let sources = sources.into_iter().map(number).collect();
        let wanted = self.wanted_types(next, &member.cluster);
        state.positions.insert(member.cluster.clone(), member.position);
        state.servers.insert(member.position, Server { member, wanted });
        sources
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot<T>> {
        self.snapshots.borrow().clone()
    }

    pub(super) fn key_of(&self, resource: &ApiResource) -> TypeKey {
        let version = self.options.every_version.then(|| resource.version().to_owned());
        (resource.group().to_owned(), resource.plural().to_owned(), version)
    }

    /// Adds a listener, which gets the current snapshot at once. Returns that snapshot.
    pub(super) fn listen(&self, listener: Arc<dyn Listener<T>>) -> Arc<Snapshot<T>> {
        let (mut state, snapshot) = (self.state.lock(), self.snapshot());
        listener.snapshot_changed(&snapshot);
        // Remove dead listeners only when the vector would grow, so that each addition takes
        // amortized constant time.
        if state.listeners.len() == state.listeners.capacity() {
            state.listeners.retain(|other| other.strong_count() > 0);
        }
        state.listeners.push(Arc::downgrade(&listener));
        snapshot
    }

    /// Applies a new report from the resource source with this number.
    pub(super) fn report(&self, source: u64, report: Report) {
        let (mut state, before) = (self.state.lock(), self.snapshot());
        if before.stopped || !before.reports.contains_key(&source) {
            return;
        }
        let positions = match state.positions.get(&report.cluster) {
            Some(position) => *position..=*position,
            None => 0..=u64::MAX,
        };
        let mut next = before.running_copy();
        next.reports.insert(source, Arc::new(report));

        // Each type that has changed, with the servers on which it has.
        let mut changed = BTreeMap::<TypeKey, BTreeSet<u64>>::new();
        for (&server, Server { member, wanted }) in state.servers.range_mut(positions) {
            let old = std::mem::replace(wanted, self.wanted_types(&next, &member.cluster));
            let new = &*wanted;
            for key in next.types.keys().chain(new.types.keys()) {
                if (old.is_complete, old.types.get(key)) != (new.is_complete, new.types.get(key)) {
                    changed.entry(key.clone()).or_default().insert(server);
                }
            }
        }
        for (key, servers) in changed {
            self.update_type(&mut state, &mut next, key, servers);
        }
        self.publish(&state, next);
    }

    fn wanted_types(&self, snapshot: &Snapshot<T>, cluster: &str) -> WantedTypes {
        let reports = || snapshot.reports_in(Some(cluster));
        let catalog = Catalog::merged(reports().map(|report| &report.wanted));
        let resources = if self.options.every_version {
            catalog.resources()
        } else {
            catalog.preferred_resources()
        };
        WantedTypes {
            is_complete: reports().all(|report| report.ready),
            types: resources.into_iter().map(|each| (self.key_of(each), each.clone())).collect(),
        }
    }

    /// Starts or stops the informer of one type, or changes what it reads from these servers.
    fn update_type(
        &self,
        state: &mut State<T>,
        next: &mut Snapshot<T>,
        key: TypeKey,
        mut servers: BTreeSet<u64>,
    ) {
        let types = Arc::make_mut(&mut next.types);
        let first_found = state.servers.values().find_map(|each| each.wanted.types.get(&key));
        let Some(first_found) = first_found.cloned() else {
            // No server wants the type. Its objects may still exist, so they are reported as
            // deleted with cause *unwatched*.
            types.remove(&key).inspect(|gone| gone.informer.stop_and_clear());
            return;
        };
        let running = types.entry(key.clone()).or_insert_with(|| {
            servers.extend(state.servers.keys());
            self.start_type(state, &first_found)
        });
        running.resources.set_main(&first_found);
        let version = if self.options.every_version { Version::Exact } else { Version::Preferred };
        let targets = servers.into_iter().map(|server| {
            let Server { member, wanted: served } = &state.servers[&server];
            // A server that has not said what it serves gets a placeholder source. Without one, the
            // informer would count as synced before that server had answered.
            let placeholder = (!served.is_complete).then_some((&first_found, Version::Unknown));
            let read = served.types.get(&key).map(|resource| (resource, version)).or(placeholder);
            running.resources.set(&member.cluster, read.map(|(resource, _)| resource));
            let target =
                |(resource, version)| self.starter.target(member, &self.spec(resource), version);
            (member.cluster.clone(), read.map(target))
        });
        running.sources.update(&running.informer, targets);
    }

    fn start_type(&self, state: &mut State<T>, resource: &ApiResource) -> Arc<TypeInformer<T>> {
        let name = match self.options.every_version {
            true => format!("{resource} {}", resource.version()),
            false => resource.to_string(),
        };
        let (informer, sources) = self.starter.start_empty(name, self.template.decoder.clone());
        self.starter.declare(&sources, state.servers.values().map(|server| &server.member));
        state.last_serial += 1;
        let resources = Resources::new(resource.clone());
        let started = TypeInformer { serial: state.last_serial, informer, sources, resources };
        state.listeners().for_each(|each| each.informer_added(&started));
        Arc::new(started)
    }

    fn spec(&self, resource: &ApiResource) -> Spec {
        let mut collection = Collection::new(resource.api_version(), resource.plural());
        if self.template.spec.collection.is_metadata_only() {
            collection = collection.with_metadata_only();
        }
        let scope = Some(resource.scope());
        Spec { collection, scope, optional: true, ..self.template.spec.clone() }
    }

    pub(super) fn publish(&self, state: &State<T>, snapshot: Snapshot<T>) {
        state.listeners().for_each(|each| each.snapshot_changed(&snapshot));
        self.snapshots.send_replace(Arc::new(snapshot));
    }
}

impl<T: Send + Sync + 'static> ClusterFollower for InformerSet<T> {
    fn cluster_changed(self: Arc<Self>, name: &str) {
        let (_runtime, mut state, before) =
            (self.runtime.enter(), self.state.lock(), self.snapshot());
        if before.stopped {
            return;
        }
        let (mut next, mut sources) = (before.running_copy(), Vec::new());
        let replaced = next.reports.values().find(|report| &*report.cluster == name).cloned();
        next.reports.retain(|_, report| &*report.cluster != name);
        let _old = state.positions.remove(name).map(|position| state.servers.remove(&position));
        let member = self.starter.clusters.members.get(name);
        let mut keys: BTreeSet<TypeKey> = next.types.keys().cloned().collect();
        if let Some(member) = &member {
            sources = self.add_server(&mut state, &mut next, member.clone(), replaced);
            keys.extend(state.servers[&member.position].wanted.types.keys().cloned());
        }
        for key in keys {
            if let Some(running) = next.types.get(&key).filter(|_| member.is_none()) {
                running.sources.update(&running.informer, [(name.into(), None)]);
                running.resources.forget(name);
            }
            let servers = member.iter().map(|member| member.position).collect();
            self.update_type(&mut state, &mut next, key, servers);
        }
        next.types.values().for_each(|running| running.sources.declare(name, member.is_some()));
        self.publish(&state, next);
        drop(state);
        sources.into_iter().for_each(|(number, source)| SourceTask::spawn(&self, number, source));
    }
}
