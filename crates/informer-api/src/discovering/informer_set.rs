//! Keeps the running informers equal to what the resource sources say.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::future::try_join;
use informer_core::{AnyInformer, Error, ErrorKind, Informer, Sources};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep_until;

use super::picture::{Attachment, Labels, Picture, Report, TypeId, Watched};
use crate::factory::{Group, Plan, Version, first_failure};
use crate::{ApiResource, Catalog, Collection, Factory, Resource};

/// Users' closures run under an informer's lock and may read the factory, while `state` is held
/// when that lock is taken. So reads go to `picture` and never take `state`.
pub(super) struct Keeper<T> {
    pub(super) factory: Factory,
    pub(super) runtime: Handle,
    /// How every type is read. Its own group, version and plural mean nothing.
    template: Resource<T>,
    every_version: bool,
    state: Mutex<State<T>>,
    pub(super) picture: watch::Sender<Arc<Picture<T>>>,
    /// Each of its tasks holds a receiver.
    pub(super) tasks: watch::Sender<()>,
}

struct State<T> {
    reports: Vec<Report>,
    running: BTreeMap<TypeId, Running<T>>,
    attachments: Vec<Weak<dyn Attachment<T>>>,
    serials: u64,
    stopped: bool,
}

struct Running<T> {
    serial: u64,
    informer: Informer<T>,
    sources: Sources<T>,
    labels: Labels,
    /// By the place of the member.
    plans: BTreeMap<usize, (Target, Arc<Plan<T>>)>,
}

type Target = (ApiResource, Version);

/// For each type, its resource at each member that has it.
type Wanted = BTreeMap<TypeId, BTreeMap<usize, Target>>;

impl<T: Send + Sync + 'static> Keeper<T> {
    pub(super) fn new(
        factory: Factory,
        template: Resource<T>,
        every_version: bool,
        reports: Vec<Report>,
    ) -> Self {
        let picture = Picture { types: BTreeMap::new(), reports: reports.clone(), stopped: false };
        let (running, attachments, serials, stopped) = Default::default();
        Self {
            factory,
            runtime: Handle::current(),
            template,
            every_version,
            state: Mutex::new(State { reports, running, attachments, serials, stopped }),
            picture: watch::Sender::new(Arc::new(picture)),
            tasks: watch::Sender::new(()),
        }
    }

    pub(super) fn picture(&self) -> Arc<Picture<T>> {
        self.picture.borrow().clone()
    }

    pub(super) fn id_of(&self, resource: &ApiResource) -> TypeId {
        let version = self.every_version.then(|| resource.version().to_owned());
        (resource.group().to_owned(), resource.plural().to_owned(), version)
    }

    pub(super) fn attach(&self, attachment: Arc<dyn Attachment<T>>) {
        let mut state = self.state.lock();
        attachment.follow(&self.picture());
        state.attachments.retain(|other| other.strong_count() > 0);
        state.attachments.push(Arc::downgrade(&attachment));
    }

    /// Takes in what the source at this place says now.
    pub(super) fn report(&self, place: usize, report: Report) {
        let mut state = self.state.lock();
        if state.stopped {
            return;
        }
        state.reports[place] = report;
        let wanted = self.wanted(&state.reports);
        state.running.retain(|id, running| {
            let stays = wanted.contains_key(id);
            if !stays {
                // A type that is merely no longer served still has its objects.
                running.informer.stop_and_clear();
            }
            stays
        });
        let State { running, serials, .. } = &mut *state;
        for (id, resources) in wanted {
            let Some((first, _)) = resources.values().next() else { continue };
            let running = running.entry(id).or_insert_with(|| {
                *serials += 1;
                self.start(first, *serials)
            });
            self.feed(running, resources);
        }
        self.publish(&state);
    }

    fn wanted(&self, reports: &[Report]) -> Wanted {
        let (mut wanted, mut silent) = (Wanted::new(), Vec::new());
        let version = if self.every_version { Version::Exact } else { Version::Preferred };
        for (place, member) in self.factory.members().iter().enumerate() {
            let speaks_for =
                |report: &&Report| report.cluster.is_empty() || report.cluster == member.cluster;
            let reports = || reports.iter().filter(speaks_for);
            if reports().any(|report| !report.ready) {
                silent.push(place);
            }
            let catalog = Catalog::merged(reports().map(|report| &report.wanted));
            let resources = if self.every_version {
                catalog.resources()
            } else {
                catalog.preferred_resources()
            };
            for resource in resources {
                wanted
                    .entry(self.id_of(resource))
                    .or_default()
                    .insert(place, (resource.clone(), version));
            }
        }
        // A server that has not said what it serves holds a place in every informer. Otherwise
        // they would count as synced without it.
        for resources in wanted.values_mut() {
            let Some((guess, _)) = resources.values().next().cloned() else { continue };
            for place in &silent {
                resources.entry(*place).or_insert_with(|| (guess.clone(), Version::Unknown));
            }
        }
        wanted
    }

    fn start(&self, resource: &ApiResource, serial: u64) -> Running<T> {
        let name = match self.every_version {
            true => format!("{resource} {}", resource.version()),
            false => resource.to_string(),
        };
        let (informer, sources) = self.factory.empty_informer(name);
        let labels = Labels::new(resource.clone());
        Running { serial, informer, sources, labels, plans: BTreeMap::new() }
    }

    /// Gives an informer the sources that it should have, and no others.
    fn feed(&self, running: &mut Running<T>, resources: BTreeMap<usize, Target>) {
        let members = self.factory.members();
        let named = resources
            .iter()
            .map(|(place, (each, _))| (members[*place].cluster.clone(), each.clone()));
        running.labels.set(&named.collect::<Vec<_>>());
        let mut before = std::mem::take(&mut running.plans);
        for (place, (resource, version)) in resources {
            let start = || {
                let request = self.request(&resource);
                self.factory.feed(
                    (&running.informer, &running.sources),
                    &members[place],
                    &request,
                    version,
                )
            };
            let plan = match before.remove(&place) {
                Some(((old, old_version), plan)) if old.scope() == resource.scope() => {
                    if (old.api_version(), old_version) != (resource.api_version(), version) {
                        plan.switch_to(resource.api_version(), version);
                    }
                    plan
                }
                Some((_, plan)) => {
                    plan.retire();
                    start()
                }
                None => start(),
            };
            running.plans.insert(place, ((resource, version), plan));
        }
        // Last, so that the informer is never synced for lack of sources.
        before.values().for_each(|(_, plan)| plan.retire());
    }

    fn request(&self, resource: &ApiResource) -> Resource<T> {
        let mut request = self.template.clone().optional();
        request.spec.collection = Collection::new(resource.api_version(), resource.plural());
        if self.template.spec.collection.is_metadata_only() {
            request.spec.collection = request.spec.collection.with_metadata_only();
        }
        request.spec.scope = Some(resource.scope());
        request
    }

    fn publish(&self, state: &State<T>) {
        let members = self.factory.members();
        let types = state.running.iter().map(|(id, running)| {
            let resources = running.plans.iter();
            let resources = resources
                .map(|(place, ((each, _), _))| (members[*place].cluster.clone(), each.clone()));
            let (serial, informer, labels) =
                (running.serial, running.informer.clone(), running.labels.clone());
            (id.clone(), Watched { serial, informer, labels, resources: resources.collect() })
        });
        let picture = Picture {
            types: types.collect(),
            reports: state.reports.clone(),
            stopped: state.stopped,
        };
        for attachment in state.attachments.iter().filter_map(Weak::upgrade) {
            attachment.follow(&picture);
        }
        self.picture.send_replace(Arc::new(picture));
    }
}

/// Ends once every source of a view is ready, or with the refusal of one that has lasted.
async fn ready<T>(picture: &Picture<T>, view: Option<&str>) -> Result<(), Error> {
    let unready: Vec<&Report> = picture.reports_in(view).filter(|each| !each.ready).collect();
    let refusals = unready.iter().filter_map(|each| each.hopeless_from.zip(each.error.as_ref()));
    match refusals.min_by_key(|(from, _)| *from) {
        Some((from, error)) => {
            sleep_until(from).await;
            Err(error.clone())
        }
        None if unready.is_empty() => Ok(()),
        None => std::future::pending().await,
    }
}

fn informers<T: Send + Sync + 'static>(
    picture: &Picture<T>,
    view: Option<&str>,
) -> Vec<AnyInformer> {
    let shown = picture.types.values().filter(|watched| watched.resource_in(view).is_some());
    shown.map(|watched| watched.informer_in(view).into()).collect()
}

#[async_trait]
impl<T: Send + Sync + 'static> Group for Keeper<T> {
    fn informers(&self, view: Option<&str>) -> Vec<AnyInformer> {
        informers(&self.picture(), view)
    }

    fn unready(&self, view: Option<&str>) -> Vec<String> {
        let picture = self.picture();
        let unready = picture.reports_in(view).filter(|report| !report.ready && !picture.stopped);
        let reason = |report: &Report| match (&report.error, &*report.cluster) {
            (Some(error), _) => error.to_string(),
            (None, "") => "the resources are still being discovered".to_owned(),
            (None, cluster) => format!("the resources on {cluster} are still being discovered"),
        };
        unready.map(reason).collect()
    }

    async fn synced(&self, view: Option<&str>) -> Result<(), Error> {
        let mut pictures = self.picture.subscribe();
        loop {
            let picture = pictures.borrow_and_update().clone();
            if picture.stopped {
                return Err(stopped());
            }
            let informers = informers(&picture, view);
            let both = try_join(ready(&picture, view), first_failure(&informers));
            tokio::select! {
                biased;
                _ = pictures.changed() => {}
                verdict = both => if !self.is_stopped() {
                    return verdict.map(drop);
                },
            }
        }
    }

    fn stop(&self) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.stopped, true) {
            return;
        }
        let (running, task) = (std::mem::take(&mut state.running), self.tasks.subscribe());
        self.publish(&state);
        running.values().for_each(|each| each.informer.stop());
        drop(state);
        // The stores go as soon as their requests are closed, whether or not anybody waits.
        self.runtime.spawn(async move {
            for each in running.into_values() {
                each.informer.stopped().await;
            }
            drop(task);
        });
    }

    fn is_stopped(&self) -> bool {
        self.picture.borrow().stopped
    }

    async fn stopped(&self) {
        let mut pictures = self.picture.subscribe();
        let _sender_is_ours = pictures.wait_for(|picture| picture.stopped).await.map(drop);
        self.tasks.closed().await;
    }
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the discovering factory has been stopped")
}
