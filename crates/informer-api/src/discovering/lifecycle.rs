//! Waiting for the informers of a discovering factory to sync, and stopping them.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join;
use informer_core::{AnyInformer, Error, ErrorKind};
use tokio::time::sleep_until;

use super::informer_set::InformerSet;
use super::snapshot::{Report, Snapshot};
use crate::registry::{InformerGroup, first_failure};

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
