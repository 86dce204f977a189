//! The task that reads one resource source and tells the keeper.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use informer_core::{Error, ErrorKind};
use tokio::time::Instant;

use super::ResourceSource;
use super::keeper::Keeper;
use super::picture::Report;
use crate::ApiResource;
use crate::discovery::on_cluster;
use crate::factory::Group;

pub(super) type Choice = Arc<dyn Fn(&ApiResource) -> bool + Send + Sync>;

pub(super) struct Reporter<T: Send + Sync + 'static> {
    keeper: Weak<Keeper<T>>,
    place: usize,
    choices: Vec<Choice>,
    report: Report,
}

impl<T: Send + Sync + 'static> Reporter<T> {
    /// Follows the source until the keeper is stopped or dropped.
    pub(super) fn spawn(
        keeper: &Arc<Keeper<T>>,
        place: usize,
        source: Box<dyn ResourceSource>,
        choices: Vec<Choice>,
    ) {
        let report = keeper.picture().reports[place].clone();
        let mut reporter = Self { keeper: Arc::downgrade(keeper), place, choices, report };
        let (mut pictures, task) = (keeper.picture.subscribe(), keeper.tasks.subscribe());
        keeper.runtime.spawn(async move {
            tokio::select! {
                biased;
                _ = async { pictures.wait_for(|picture| picture.stopped).await.map(drop) } => {}
                () = reporter.run(source) => {}
            }
            drop(task);
        });
    }

    async fn run(&mut self, mut source: Box<dyn ResourceSource>) {
        let following = async {
            loop {
                self.read(&*source);
                // A source that is always changing must not keep the thread.
                tokio::task::yield_now().await;
                source.changed().await;
            }
        };
        let Err(panic): Result<Infallible, _> = AssertUnwindSafe(following).catch_unwind().await;
        self.send(Some(Error::from_panic("a resource source or a choice of resources", &*panic)));
        std::future::pending().await
    }

    fn read(&mut self, source: &dyn ResourceSource) {
        if source.is_ready() {
            let catalog = source.catalog();
            self.report.wanted = catalog.filtered(|resource| {
                resource.supports("list")
                    && resource.supports("watch")
                    && self.choices.iter().all(|choice| choice(resource))
            });
            (self.report.catalog, self.report.ready) = (catalog, true);
        }
        self.send(source.error());
    }

    fn send(&mut self, error: Option<Error>) {
        let (report, now) = (&mut self.report, Instant::now());
        report.hopeless_from = match error.as_ref().map(Error::kind) {
            // A source that has panicked is not read again.
            Some(ErrorKind::Panicked) => Some(now),
            kind => kind.and_then(ErrorKind::patience).map(|patience| {
                report.hopeless_from.map_or(now + patience, |from| from.min(now + patience))
            }),
        };
        report.error = error.map(|error| on_cluster(&report.cluster, error));
        let groups = report.catalog.failures().into_iter();
        let groups = groups.map(|(_, error)| on_cluster(&report.cluster, error.clone()));
        report.errors = report.error.iter().cloned().chain(groups).collect();
        if let Some(keeper) = self.keeper.upgrade() {
            keeper.report(self.place, report.clone());
        }
    }
}

impl<T: Send + Sync + 'static> Drop for Reporter<T> {
    /// If the keeper still runs, the runtime is gone, and waiters elsewhere must wake.
    fn drop(&mut self) {
        if let Some(keeper) = self.keeper.upgrade() {
            keeper.stop();
        }
    }
}
