//! Reports progress on standard error, and each failure once when it starts and once when it ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use informer_http::{Error, ErrorKind, SourceStatus};

use crate::cache::Ages;
use crate::console;
use crate::follow::Cluster;

pub(crate) struct Health {
    reports: Vec<ClusterHealth>,
    /// True with `-v`. The log then shows every failure, so they are not reported here too.
    verbose: bool,
    synced: bool,
}

struct ClusterHealth {
    cluster: Arc<Cluster>,
    disconnected: bool,
    ages: Ages,
    /// The target and HTTP status of each current failure, other than a lost connection.
    failures: BTreeSet<(String, Option<u16>)>,
}

/// Whether the informer skipped one object and continued. The verb shows that, since the error has
/// no key if the object had no name.
pub(crate) fn is_skipped_object(error: &Error) -> bool {
    error.verb() == Some("read")
}

fn is_disconnect(error: &Error) -> bool {
    error.code().is_none() && matches!(error.kind(), ErrorKind::Transport | ErrorKind::TimedOut)
}

impl Health {
    pub(crate) fn new(verbose: bool) -> Self {
        Self { reports: Vec::new(), verbose, synced: false }
    }

    pub(crate) fn add(&mut self, cluster: Arc<Cluster>) {
        self.reports.push(ClusterHealth {
            cluster,
            disconnected: false,
            ages: Ages::default(),
            failures: BTreeSet::new(),
        });
    }

    pub(crate) fn remove(&mut self, cluster: &Arc<Cluster>) {
        self.reports.retain(|report| !Arc::ptr_eq(&report.cluster, cluster));
    }

    pub(crate) fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.reports.iter().map(|report| &report.cluster)
    }

    pub(crate) fn needs_checking(&self) -> bool {
        !self.synced
            || self.reports.iter().any(|report| report.disconnected || !report.failures.is_empty())
    }

    pub(crate) fn note(&mut self, cluster: &Arc<Cluster>, error: &Error) {
        let report = self.reports.iter_mut().find(|report| Arc::ptr_eq(&report.cluster, cluster));
        let Some(report) = report else { return };
        let note = if is_skipped_object(error) {
            Some(format!("warning: {error}"))
        } else if error.kind() == ErrorKind::Expired {
            None
        } else if is_disconnect(error) {
            let is_new = !std::mem::replace(&mut report.disconnected, true);
            is_new.then(|| format!("connection lost, retrying: {error}"))
        } else {
            // A restarting server refuses requests for a moment, which counts as the same outage.
            let is_starting = report.disconnected
                && !sources_of(cluster).iter().any(|source| source.refusal().is_some());
            let failure = (error.target().unwrap_or_default().to_owned(), error.code());
            (!is_starting && report.failures.insert(failure)).then(|| format!("retrying: {error}"))
        };
        if let Some(note) = note.filter(|_| !self.verbose) {
            report.say(&note);
        }
    }

    /// Says how old the saved objects are, before the first of them is printed.
    pub(crate) fn note_first_objects(&mut self, cluster: &Arc<Cluster>, resource: &str) {
        let report = self.reports.iter_mut().find(|report| Arc::ptr_eq(&report.cluster, cluster));
        let Some(report) = report else { return };
        if let Some(note) = report.ages.note(resource, || sources_of(cluster)) {
            report.say(&note);
        }
    }

    pub(crate) fn check(&mut self) {
        let (mut listed, mut waiting, mut failing) = (0, Vec::new(), false);
        for report in &mut self.reports {
            let sources = sources_of(&report.cluster);
            report.note_recovery(&sources);
            failing |= report.disconnected || !report.failures.is_empty();
            listed += sources.iter().map(SourceStatus::listed).sum::<usize>();
            waiting.extend(sources.is_empty().then(|| "the API".to_owned()));
            let unsynced = sources.iter().filter(|source| !source.is_synced());
            waiting.extend(unsynced.map(|source| source.name().to_owned()));
        }
        self.synced |= waiting.is_empty();
        match &waiting[..] {
            _ if self.synced || failing => console::clear_progress(),
            [only] => console::show_progress(&format!("{listed} objects so far, reading {only}")),
            _ => console::show_progress(&format!(
                "{listed} objects so far, reading {} lists",
                waiting.len()
            )),
        }
    }
}

fn sources_of(cluster: &Cluster) -> Vec<SourceStatus> {
    let informers = cluster.factory.informers();
    informers.iter().flat_map(|informer| informer.status().sources().to_vec()).collect()
}

impl ClusterHealth {
    fn note_recovery(&mut self, sources: &[SourceStatus]) {
        let is_live = |source: &SourceStatus| source.stale_for().is_none();
        let is_cut_off = |source: &SourceStatus| {
            !is_live(source) && source.last_error().is_some_and(is_disconnect)
        };
        if self.disconnected && sources.iter().any(is_live) && !sources.iter().any(is_cut_off) {
            self.disconnected = false;
            self.say("connection is back");
        }
        for failure in std::mem::take(&mut self.failures) {
            match sources.iter().find(|source| source.name() == failure.0) {
                Some(source) if is_live(source) => {
                    self.say(&format!("watching {} again", failure.0))
                }
                // The failure was in discovery, or in a type that has since been removed.
                None if !sources.is_empty() => {}
                _ => _ = self.failures.insert(failure),
            }
        }
    }

    fn say(&self, text: &str) {
        match &self.cluster.name {
            Some(context) => console::note(format!("{context}: {text}")),
            None => console::note(text),
        }
    }
}
