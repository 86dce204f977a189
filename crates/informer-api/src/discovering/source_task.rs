//! The task that reads one resource source and reports to the informer set.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use informer_core::{Error, ErrorKind};
use tokio::time::Instant;

use super::ResourceSource;
use super::informer_set::InformerSet;
use super::snapshot::{Report, Snapshot};
use crate::ApiResource;
use crate::discovery::on_cluster;
use crate::registry::InformerGroup;

pub(super) type ResourceFilter = Arc<dyn Fn(&ApiResource) -> bool + Send + Sync>;

pub(super) struct SourceTask<T: Send + Sync + 'static> {
    set: Weak<InformerSet<T>>,
    /// Which of the set's sources this is.
    number: u64,
    filters: Vec<ResourceFilter>,
    report: Report,
}

impl<T: Send + Sync + 'static> SourceTask<T> {
    /// Follows the source until the set is stopped or dropped, or no longer has its report.
    pub(super) fn spawn(set: &Arc<InformerSet<T>>, number: u64, source: Box<dyn ResourceSource>) {
        let Some(report) = set.snapshot().reports.get(&number).map(|it| Report::clone(it)) else {
            return;
        };
        let filters = set.options.filters.clone();
        let mut this = Self { set: Arc::downgrade(set), number, filters, report };
        let (mut snapshots, task) = (set.snapshots.subscribe(), set.tasks.subscribe());
        set.runtime.spawn(async move {
            let is_over = |it: &Arc<Snapshot<T>>| it.stopped || !it.reports.contains_key(&number);
            tokio::select! {
                biased;
                _ = async { snapshots.wait_for(is_over).await.map(drop) } => {}
                () = this.run(source) => {}
            }
            drop(task);
        });
    }

    async fn run(&mut self, mut source: Box<dyn ResourceSource>) {
        let following = async {
            loop {
                self.read(&*source);
                // Yield, so that a source that is always changing cannot block the thread.
                tokio::task::yield_now().await;
                source.changed().await;
            }
        };
        let Err(panic): Result<Infallible, _> = AssertUnwindSafe(following).catch_unwind().await;
        self.send(Some(Error::from_panic("a resource source or a choice of resources", &*panic)));
        std::future::pending().await
    }

    fn read(&mut self, source: &dyn ResourceSource) {
        let is_ready = source.is_ready();
        let saved = || source.saved_catalog().filter(|_| !self.report.ready);
        if let Some(catalog) = is_ready.then(|| source.catalog()).or_else(saved) {
            self.report.wanted = catalog.filtered(|resource| {
                resource.supports("list")
                    && resource.supports("watch")
                    && self.filters.iter().all(|filter| filter(resource))
            });
            (self.report.catalog, self.report.ready) = (catalog, is_ready);
        }
        self.send(source.error());
    }

    fn send(&mut self, error: Option<Error>) {
        let (report, now) = (&mut self.report, Instant::now());
        report.waits_fail_from = match error.as_ref().map(Error::kind) {
            // A source that has panicked is not read again.
            Some(ErrorKind::Panicked) => Some(now),
            kind => kind.and_then(ErrorKind::patience).map(|patience| {
                report.waits_fail_from.map_or(now + patience, |from| from.min(now + patience))
            }),
        };
        report.error = error.map(|error| on_cluster(&report.cluster, error));
        let groups = report.catalog.failures().into_iter();
        let groups = groups.map(|(_, error)| on_cluster(&report.cluster, error.clone()));
        report.errors = report.error.iter().cloned().chain(groups).collect();
        if let Some(set) = self.set.upgrade() {
            set.report(self.number, report.clone());
        }
    }
}

impl<T: Send + Sync + 'static> Drop for SourceTask<T> {
    /// If the set still wants this source, the task was dropped because its runtime shut down.
    /// Stopping the set wakes any tasks that wait for it on other runtimes.
    fn drop(&mut self) {
        if let Some(set) = self.set.upgrade()
            && set.snapshot().reports.contains_key(&self.number)
        {
            set.stop();
        }
    }
}
