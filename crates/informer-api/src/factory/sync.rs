//! Waiting for many informers at once.

use std::time::Duration;

use futures_util::future::try_join_all;
use informer_core::{AnyInformer, Error, ErrorKind};

/// Waits until all are synced or stopped, one of them fails, or `timeout` passes.
pub(crate) async fn all_synced(informers: &[AnyInformer], timeout: Duration) -> Result<(), Error> {
    let waits =
        try_join_all(informers.iter().map(async |informer| match informer.synced().await {
            Err(error) if error.kind() != ErrorKind::Stopped => Err(error),
            _ => Ok(()),
        }));
    let (kind, when, cause) = match tokio::time::timeout(timeout, waits).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => (error.kind(), String::new(), Some(error)),
        Err(_) => (ErrorKind::TimedOut, format!(" within {timeout:?}"), None),
    };
    let mut reasons = Vec::new();
    for status in
        informers.iter().filter(|informer| !informer.is_stopped()).map(AnyInformer::status)
    {
        for source in status.sources().iter().filter(|source| !source.is_synced()) {
            let listing = || format!("{} is still being listed", source.name());
            reasons.push(source.last_error().map_or_else(listing, Error::to_string));
        }
    }
    if reasons.is_empty() {
        return Ok(());
    }
    let error =
        Error::new(kind, format!("not every informer synced{when}: {}", reasons.join("; ")));
    Err(cause.into_iter().fold(error, Error::with_source))
}
