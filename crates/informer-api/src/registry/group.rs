//! Waiting for many informers at once.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{try_join, try_join_all};
use informer_core::{AnyInformer, Error, ErrorKind};

/// An error explains why this many sources are not synced, and only names the rest.
const EXPLAINED: usize = 10;

/// A changing set of informers. It is the interface through which a factory manages the discovering
/// factories that it has made.
#[async_trait]
pub(crate) trait InformerGroup: Send + Sync {
    fn informers(&self, view: Option<&str>) -> Vec<AnyInformer>;
    /// The reasons why it does not yet know which informers it needs, if there are any.
    fn unready(&self, view: Option<&str>) -> Vec<String>;
    async fn synced(&self, view: Option<&str>) -> Result<(), Error>;
    fn stop(&self);
    fn is_stopped(&self) -> bool;
    async fn stopped(&self);
}

/// Turns the failure of a wait into a success if the informer was stopped.
pub(crate) async fn unless_stopped(
    wait: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    wait.await.or_else(|error| if error.kind() == ErrorKind::Stopped { Ok(()) } else { Err(error) })
}

/// Waits until all are synced or stopped, or one of them fails.
pub(crate) async fn first_failure(informers: &[AnyInformer]) -> Result<(), Error> {
    try_join_all(informers.iter().map(|each| unless_stopped(each.synced()))).await.map(drop)
}

/// Waits until all informers and groups are synced or stopped, for at most `timeout`. The error
/// names everything that is not synced.
pub(crate) async fn all_synced(
    informers: &[AnyInformer],
    groups: &[Arc<dyn InformerGroup>],
    view: Option<&str>,
    timeout: Duration,
) -> Result<(), Error> {
    let in_groups = try_join_all(groups.iter().map(|group| unless_stopped(group.synced(view))));
    let waits = try_join(first_failure(informers), in_groups);
    let (kind, when) = match tokio::time::timeout(timeout, waits).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => (error.kind(), String::new()),
        Err(_) => (ErrorKind::TimedOut, format!(" within {timeout:?}")),
    };
    let grouped = groups.iter().flat_map(|group| group.informers(view));
    let running = informers.iter().cloned().chain(grouped).filter(|each| !each.is_stopped());
    let mut unsynced: Vec<_> = running.flat_map(|each| each.status().sources().to_vec()).collect();
    unsynced.retain(|source| !source.is_synced());
    unsynced.sort_by_key(|source| (source.refusal().is_none(), source.last_error().is_none()));

    let (explained, rest) = unsynced.split_at(unsynced.len().min(EXPLAINED));
    let mut reasons: Vec<String> = groups.iter().flat_map(|group| group.unready(view)).collect();
    reasons.extend(explained.iter().map(|source| {
        let listing = || format!("{} is still being listed", source.name());
        source.last_error().map_or_else(listing, Error::to_string)
    }));
    if !rest.is_empty() {
        let names: Vec<&str> = rest.iter().map(|source| source.name()).collect();
        reasons.push(format!("also not synced: {}", names.join(", ")));
    }
    if reasons.is_empty() {
        return Ok(());
    }
    Err(Error::new(kind, format!("not every informer synced{when}: {}", reasons.join("; "))))
}
