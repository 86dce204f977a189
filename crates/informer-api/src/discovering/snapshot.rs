//! What a discovering factory runs at one moment, for readers that take no lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use informer_core::{Error, Informer, Key};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{ApiResource, Catalog};

/// What has an informer of its own: a group, a plural and, where every version is watched, one.
pub(super) type TypeId = (String, String, Option<String>);

/// The resource of one informer in each cluster that has fed it. An entry outlives its cluster's
/// sources, since their last events can still be waiting.
#[derive(Clone)]
pub(super) struct Labels(Arc<Mutex<Labelled>>);

struct Labelled {
    main: ApiResource,
    by_cluster: BTreeMap<Arc<str>, ApiResource>,
}

impl Labels {
    pub(super) fn new(main: ApiResource) -> Self {
        Self(Arc::new(Mutex::new(Labelled { main, by_cluster: BTreeMap::new() })))
    }

    pub(super) fn set(&self, resources: &[(Arc<str>, ApiResource)]) {
        let mut labelled = self.0.lock();
        labelled.by_cluster.extend(resources.iter().cloned());
        if let Some((_, first)) = resources.first() {
            labelled.main = first.clone();
        }
    }

    pub(super) fn of(&self, key: Option<&Key>, view: Option<&str>) -> ApiResource {
        let labelled = self.0.lock();
        let cluster = key.and_then(Key::cluster).or(view).unwrap_or("");
        labelled.by_cluster.get(cluster).unwrap_or(&labelled.main).clone()
    }
}

/// One running informer.
pub(super) struct Watched<T> {
    /// Tells it from an earlier informer for the same type.
    pub(super) serial: u64,
    pub(super) informer: Informer<T>,
    pub(super) labels: Labels,
    /// The resource in each cluster that feeds it now.
    pub(super) resources: Vec<(Arc<str>, ApiResource)>,
}

impl<T: Send + Sync + 'static> Watched<T> {
    pub(super) fn informer_in(&self, view: Option<&str>) -> Informer<T> {
        view.map_or_else(|| self.informer.clone(), |name| self.informer.cluster(name))
    }

    pub(super) fn resource_in(&self, view: Option<&str>) -> Option<&ApiResource> {
        let mut resources = self.resources.iter();
        resources.find(|(cluster, _)| concerns(cluster, view)).map(|(_, resource)| resource)
    }
}

/// What one resource source last said.
#[derive(Clone, Default)]
pub(super) struct Report {
    /// The one server that it speaks for, empty for all.
    pub(super) cluster: Arc<str>,
    /// It has been ready, so the catalogs are meant.
    pub(super) ready: bool,
    pub(super) catalog: Catalog,
    /// The part of the catalog that is to be watched.
    pub(super) wanted: Catalog,
    pub(super) error: Option<Error>,
    /// When `error` starts to fail the waits for a source that is not ready.
    pub(super) hopeless_from: Option<Instant>,
    /// `error` and the failures of single groups.
    pub(super) errors: Vec<Error>,
}

pub(super) struct Picture<T> {
    pub(super) types: BTreeMap<TypeId, Watched<T>>,
    pub(super) reports: Vec<Report>,
    pub(super) stopped: bool,
}

impl<T> Picture<T> {
    pub(super) fn reports_in<'a>(
        &'a self,
        view: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Report> {
        self.reports.iter().filter(move |report| concerns(&report.cluster, view))
    }
}

/// Whether something about `cluster`, empty for any, shows in a view.
pub(super) fn concerns(cluster: &str, view: Option<&str>) -> bool {
    cluster.is_empty() || view.is_none_or(|view| view == cluster)
}

/// A subscriber or an index, which must cover every informer.
pub(super) trait Attachment<T>: Send + Sync {
    /// Called with each picture in order, before readers see it.
    fn follow(&self, picture: &Picture<T>);
}
