//! The informers of a discovering factory at one moment. Readers use a snapshot, so they are never
//! blocked while a change is being applied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use informer_core::{Error, Informer, Key};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::sources::SourceSet;
use crate::{ApiResource, Catalog};

/// Names a type that has an informer of its own: its group, its plural and, if every version is
/// watched, its version.
pub(super) type TypeKey = (String, String, Option<String>);

/// The resource that one informer reads in each cluster. Versions and names may differ among them.
#[derive(Clone)]
pub(super) struct Resources(Arc<Mutex<ByCluster>>);

struct ByCluster {
    /// The resource of the first server that has the type.
    main: ApiResource,
    /// The flag says whether the cluster is still read. One that is not keeps its entry, since its
    /// last events may still be waiting for a subscriber.
    each: HashMap<Arc<str>, (ApiResource, bool)>,
}

impl Resources {
    pub(super) fn new(main: ApiResource) -> Self {
        Self(Arc::new(Mutex::new(ByCluster { main, each: HashMap::new() })))
    }

    pub(super) fn set_main(&self, main: &ApiResource) {
        self.0.lock().main = main.clone();
    }

    /// Records what is now read from one cluster, if anything.
    pub(super) fn set(&self, cluster: &Arc<str>, read: Option<&ApiResource>) {
        let mut resources = self.0.lock();
        match read {
            Some(resource) => _ = resources.each.insert(cluster.clone(), (resource.clone(), true)),
            None => resources.each.get_mut(cluster).into_iter().for_each(|entry| entry.1 = false),
        }
    }

    /// Forgets a cluster that has left the factory.
    pub(super) fn forget(&self, cluster: &str) {
        self.0.lock().each.remove(cluster);
    }

    /// The resource that an object or an event belongs to.
    pub(super) fn of(&self, key: Option<&Key>, view: Option<&str>) -> ApiResource {
        let resources = self.0.lock();
        let cluster = key.and_then(Key::cluster).or(view).unwrap_or("");
        resources.each.get(cluster).map_or(&resources.main, |(resource, _)| resource).clone()
    }

    /// The resource that a view shows, or `None` if its cluster does not have the type.
    pub(super) fn in_view(&self, view: Option<&str>) -> Option<ApiResource> {
        let resources = self.0.lock();
        // A server with no name is the factory's only server, so every view shows its resource.
        match view.filter(|_| !resources.each.contains_key("")) {
            Some(cluster) => {
                resources.each.get(cluster).filter(|each| each.1).map(|each| each.0.clone())
            }
            None => Some(resources.main.clone()),
        }
    }
}

/// The running informer of one type.
pub(super) struct TypeInformer<T> {
    /// A number that grows with each informer that is started. It distinguishes this informer from
    /// an earlier one of the same type.
    pub(super) serial: u64,
    pub(super) informer: Informer<T>,
    pub(super) sources: Arc<SourceSet<T>>,
    pub(super) resources: Resources,
}

impl<T: Send + Sync + 'static> TypeInformer<T> {
    pub(super) fn informer_in(&self, view: Option<&str>) -> Informer<T> {
        view.map_or_else(|| self.informer.clone(), |name| self.informer.cluster(name))
    }

    /// The resource and the informer as a view shows them, if its cluster has the type.
    pub(super) fn in_view(&self, view: Option<&str>) -> Option<(ApiResource, Informer<T>)> {
        Some((self.resources.in_view(view)?, self.informer_in(view)))
    }
}

/// The latest state of one resource source.
#[derive(Clone, Default)]
pub(super) struct Report {
    /// The server that the source describes, or empty if it describes all of them.
    pub(super) cluster: Arc<str>,
    /// True once the source has given its first catalog. Until then the catalogs are empty because
    /// nothing is known.
    pub(super) ready: bool,
    pub(super) catalog: Catalog,
    /// The part of the catalog that is to be watched.
    pub(super) wanted: Catalog,
    pub(super) error: Option<Error>,
    /// If the source is still not ready at this time, waits for a sync fail with `error`.
    pub(super) waits_fail_from: Option<Instant>,
    /// `error`, and the errors of the API groups that could not be read.
    pub(super) errors: Vec<Error>,
}

pub(super) struct Snapshot<T> {
    pub(super) types: Arc<BTreeMap<TypeKey, Arc<TypeInformer<T>>>>,
    /// One for each resource source.
    pub(super) reports: BTreeMap<u64, Arc<Report>>,
    pub(super) stopped: bool,
}

impl<T> Snapshot<T> {
    /// A copy to make the next snapshot from.
    pub(super) fn running_copy(&self) -> Self {
        Self { types: self.types.clone(), reports: self.reports.clone(), stopped: false }
    }

    /// The reports that describe the cluster of a view, or all of them for `None`.
    pub(super) fn reports_in<'a>(
        &'a self,
        view: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Report> {
        let applies =
            move |cluster: &str| cluster.is_empty() || view.is_none_or(|view| view == cluster);
        self.reports.values().map(|report| &**report).filter(move |report| applies(&report.cluster))
    }
}

/// A subscriber or an index, which must attach itself to every informer. Its methods are called
/// under the informer set's lock, so they must not run any closure of the user's.
pub(super) trait Listener<T>: Send + Sync {
    /// Called with each new informer while it has no source, and so no object.
    fn informer_added(&self, _: &TypeInformer<T>) {}

    /// Called with each snapshot in order, before readers see it.
    fn snapshot_changed(&self, snapshot: &Snapshot<T>);
}
