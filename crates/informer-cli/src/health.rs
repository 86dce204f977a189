//! What is said on standard error: progress, and each trouble once when it starts and ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use informer_http::{Error, ErrorKind, SourceStatus};

use crate::console;
use crate::follow::Cluster;

pub(crate) struct Health {
    reports: Vec<Report>,
    /// The log has every failure already.
    verbose: bool,
    synced: bool,
}

struct Report {
    cluster: Arc<Cluster>,
    disconnected: bool,
    /// What has failed for a reason of its own, and with which HTTP code.
    troubles: BTreeSet<(String, Option<u16>)>,
}

/// Whether the informer left one object out and went on. It has no key if it had no name.
pub(crate) fn is_skipped_object(error: &Error) -> bool {
    error.verb() == Some("read")
}

fn is_disconnect(error: &Error) -> bool {
    error.code().is_none() && matches!(error.kind(), ErrorKind::Transport | ErrorKind::TimedOut)
}

impl Health {
    pub(crate) fn new(clusters: &[Arc<Cluster>], verbose: bool) -> Self {
        let report = |cluster| Report { cluster, disconnected: false, troubles: BTreeSet::new() };
        Self { reports: clusters.iter().cloned().map(report).collect(), verbose, synced: false }
    }

    pub(crate) fn is_unsettled(&self) -> bool {
        !self.synced
            || self.reports.iter().any(|report| report.disconnected || !report.troubles.is_empty())
    }

    pub(crate) fn note(&mut self, cluster: &Arc<Cluster>, error: &Error) {
        let report = self.reports.iter_mut().find(|report| Arc::ptr_eq(&report.cluster, cluster));
        let Some(report) = report else { return };
        let note = if is_skipped_object(error) {
            Some(format!("warning: {error}"))
        } else if error.kind() == ErrorKind::Expired {
            None
        } else if is_disconnect(error) {
            let is_news = !std::mem::replace(&mut report.disconnected, true);
            is_news.then(|| format!("connection lost, retrying: {error}"))
        } else {
            // A server that is coming back refuses for a moment, and that is the same outage.
            let is_starting = report.disconnected
                && !report.sources().iter().any(|source| source.refusal().is_some());
            let trouble = (error.target().unwrap_or_default().to_owned(), error.code());
            (!is_starting && report.troubles.insert(trouble)).then(|| format!("retrying: {error}"))
        };
        if let Some(note) = note.filter(|_| !self.verbose) {
            report.say(&note);
        }
    }

    pub(crate) fn look(&mut self) {
        let (mut listed, mut waiting, mut failing) = (0, Vec::new(), false);
        for report in &mut self.reports {
            let sources = report.sources();
            report.note_recovery(&sources);
            failing |= report.disconnected || !report.troubles.is_empty();
            listed += sources.iter().map(SourceStatus::listed).sum::<usize>();
            waiting.extend(sources.is_empty().then(|| "the API".to_owned()));
            waiting.extend(
                sources
                    .iter()
                    .filter(|source| !source.is_synced())
                    .map(|source| source.name().to_owned()),
            );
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

impl Report {
    fn sources(&self) -> Vec<SourceStatus> {
        let informers = self.cluster.factory.informers();
        informers.iter().flat_map(|informer| informer.status().sources().to_vec()).collect()
    }

    fn note_recovery(&mut self, sources: &[SourceStatus]) {
        let is_live = |source: &SourceStatus| source.stale_for().is_none();
        let is_cut_off = |source: &SourceStatus| {
            !is_live(source) && source.last_error().is_some_and(is_disconnect)
        };
        if self.disconnected && sources.iter().any(is_live) && !sources.iter().any(is_cut_off) {
            self.disconnected = false;
            self.say("connection is back");
        }
        for trouble in std::mem::take(&mut self.troubles) {
            match sources.iter().find(|source| source.name() == trouble.0) {
                Some(source) if is_live(source) => {
                    self.say(&format!("watching {} again", trouble.0))
                }
                // It was discovery that failed, or a type that has gone since.
                None if !sources.is_empty() => {}
                _ => _ = self.troubles.insert(trouble),
            }
        }
    }

    fn say(&self, text: &str) {
        match &self.cluster.prefix {
            Some(context) => console::note(format!("{context}: {text}")),
            None => console::note(text),
        }
    }
}
