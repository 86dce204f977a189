//! Keeps the running informers equal to the types that each `ResourceSource` reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::future::try_join;
use informer_core::{AnyInformer, Error, ErrorKind};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep_until;

use super::snapshot::{Listener, Report, Resources, Snapshot, TypeInformer, TypeKey};
use crate::read::Version;
use crate::registry::{InformerGroup, first_failure};
use crate::resource::Spec;
use crate::starter::Starter;
use crate::{ApiResource, Catalog, Collection, Resource};

/// The informers of one discovering factory.
pub(super) struct InformerSet<T> {
    starter: Starter,
    pub(super) runtime: Handle,
    /// The options and the decoder for every type. Its own group, version and plural are not used.
    template: Resource<T>,
    every_version: bool,
    /// Held for the whole of each change, so that changes and snapshots keep their order.
    state: Mutex<State<T>>,
    pub(super) snapshots: watch::Sender<Arc<Snapshot<T>>>,
    /// Each of the set's tasks holds a receiver, so the channel closes when the last has ended.
    pub(super) tasks: watch::Sender<()>,
}

struct State<T> {
    /// One for each server, in the order of the factory's members.
    servers: Vec<WantedTypes>,
    listeners: Vec<Weak<dyn Listener<T>>>,
    last_serial: u64,
}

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
    pub(super) fn new(
        starter: Starter,
        template: Resource<T>,
        every_version: bool,
        reports: Vec<Arc<Report>>,
    ) -> Arc<Self> {
        let servers = vec![WantedTypes::default(); starter.clusters.members.len()];
        let snapshot = Snapshot { types: Arc::default(), reports, stopped: false };
        Arc::new(Self {
            starter,
            runtime: Handle::current(),
            template,
            every_version,
            state: Mutex::new(State { servers, listeners: Vec::new(), last_serial: 0 }),
            snapshots: watch::Sender::new(Arc::new(snapshot)),
            tasks: watch::Sender::new(()),
        })
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot<T>> {
        self.snapshots.borrow().clone()
    }

    pub(super) fn key_of(&self, resource: &ApiResource) -> TypeKey {
        let version = self.every_version.then(|| resource.version().to_owned());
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

    /// Applies a new report from the resource source with this index.
    pub(super) fn report(&self, source: usize, report: Report) {
        let (mut state, before) = (self.state.lock(), self.snapshot());
        if before.stopped {
            return;
        }
        let clusters = &self.starter.clusters;
        let one_server = clusters.positions.get(&report.cluster).map(|server| *server..server + 1);
        let (types, reports) = (before.types.clone(), before.reports.clone());
        let mut next = Snapshot { types, reports, stopped: false };
        next.reports[source] = Arc::new(report);

        // Each type that has changed, with the servers on which it has.
        let mut changed = BTreeMap::<TypeKey, BTreeSet<usize>>::new();
        for server in one_server.unwrap_or(0..clusters.members.len()) {
            let new = self.wanted_types(&next, &clusters.members[server].cluster);
            let old = std::mem::replace(&mut state.servers[server], new);
            let new = &state.servers[server];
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
        let resources =
            if self.every_version { catalog.resources() } else { catalog.preferred_resources() };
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
        mut servers: BTreeSet<usize>,
    ) {
        let types = Arc::make_mut(&mut next.types);
        let Some(first_found) = state.servers.iter().find_map(|each| each.types.get(&key)).cloned()
        else {
            // No server wants the type. Its objects may still exist, so they are reported as
            // deleted with cause *unwatched*.
            types.remove(&key).inspect(|gone| gone.informer.stop_and_clear());
            return;
        };
        let running = types.entry(key.clone()).or_insert_with(|| {
            servers.extend(0..state.servers.len());
            self.start(state, &first_found)
        });
        let version = if self.every_version { Version::Exact } else { Version::Preferred };
        let targets = servers.into_iter().map(|server| {
            let (member, served) = (&self.starter.clusters.members[server], &state.servers[server]);
            // A server that has not said what it serves gets a placeholder source. Without one, the
            // informer would count as synced before that server had answered.
            let placeholder = (!served.is_complete).then_some((&first_found, Version::Unknown));
            let read = served.types.get(&key).map(|resource| (resource, version)).or(placeholder);
            running.resources.set(
                &first_found,
                &member.cluster,
                read.map(|(resource, _)| resource),
            );
            let target =
                |(resource, version)| self.starter.target(member, &self.spec(resource), version);
            (member.cluster.clone(), read.map(target))
        });
        running.sources.update(&running.informer, targets);
    }

    fn start(&self, state: &mut State<T>, resource: &ApiResource) -> Arc<TypeInformer<T>> {
        let name = match self.every_version {
            true => format!("{resource} {}", resource.version()),
            false => resource.to_string(),
        };
        let (informer, sources) = self.starter.start_empty(name, self.template.decoder.clone());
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

    fn publish(&self, state: &State<T>, snapshot: Snapshot<T>) {
        state.listeners().for_each(|each| each.snapshot_changed(&snapshot));
        self.snapshots.send_replace(Arc::new(snapshot));
    }
}

/// Returns `Ok` if every resource source of the view is ready in this snapshot. Otherwise it fails
/// at the earliest `waits_fail_from`, or stays pending if there is none.
async fn ready<T>(snapshot: &Snapshot<T>, view: Option<&str>) -> Result<(), Error> {
    let unready: Vec<&Report> = snapshot.reports_in(view).filter(|each| !each.ready).collect();
    let refusals = unready.iter().filter_map(|each| each.waits_fail_from.zip(each.error.as_ref()));
    match refusals.min_by_key(|(at, _)| *at) {
        Some((at, error)) => {
            sleep_until(at).await;
            Err(error.clone())
        }
        None if unready.is_empty() => Ok(()),
        None => std::future::pending().await,
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> InformerGroup for InformerSet<T> {
    fn informers(&self, view: Option<&str>) -> Vec<AnyInformer> {
        let snapshot = self.snapshot();
        snapshot.types.values().filter_map(|each| Some(each.in_view(view)?.1.into())).collect()
    }

    fn unready(&self, view: Option<&str>) -> Vec<String> {
        let snapshot = self.snapshot();
        let unready = snapshot.reports_in(view).filter(|report| !report.ready && !snapshot.stopped);
        let reason = |report: &Report| match (&report.error, &*report.cluster) {
            (Some(error), _) => error.to_string(),
            (None, "") => "the resources are still being discovered".to_owned(),
            (None, cluster) => format!("the resources on {cluster} are still being discovered"),
        };
        unready.map(reason).collect()
    }

    async fn synced(&self, view: Option<&str>) -> Result<(), Error> {
        let mut snapshots = self.snapshots.subscribe();
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            if snapshot.stopped {
                return Err(stopped());
            }
            let informers = self.informers(view);
            let both = try_join(ready(&snapshot, view), first_failure(&informers));
            tokio::select! {
                biased;
                _ = snapshots.changed() => {}
                result = both => if !self.is_stopped() {
                    return result.map(drop);
                },
            }
        }
    }

    fn stop(&self) {
        let (state, before) = (self.state.lock(), self.snapshot());
        if before.stopped {
            return;
        }
        let (task, reports) = (self.tasks.subscribe(), before.reports.clone());
        self.publish(&state, Snapshot { types: Arc::default(), reports, stopped: true });
        before.types.values().for_each(|each| each.informer.stop());
        drop(state);
        // The stores are freed as soon as their requests are closed, whether or not anybody waits.
        self.runtime.spawn(async move {
            for each in before.types.values() {
                each.informer.stopped().await;
            }
            drop((before, task));
        });
    }

    fn is_stopped(&self) -> bool {
        self.snapshots.borrow().stopped
    }

    async fn stopped(&self) {
        let mut snapshots = self.snapshots.subscribe();
        let _cannot_fail = snapshots.wait_for(|snapshot| snapshot.stopped).await.map(drop);
        self.tasks.closed().await;
    }
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the discovering factory has been stopped")
}
