//! Reads files again and again, until they have changed and then stayed the same.

use std::time::Duration;

use informer_core::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

pub(super) const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// After an error, the same content is tried again this many intervals later. It may name a file
/// that did not exist yet.
const RETRY_AFTER: u32 = 10;

/// `T` is what one read gives, with its errors as text.
pub(super) struct Polling<T> {
    interval: Duration,
    delivered: Option<(T, Instant)>,
    /// Whether something in the last content could not be used.
    pub(super) has_failed: bool,
}

impl<T: Clone + PartialEq + Send + 'static> Polling<T> {
    pub(super) fn every(interval: Duration) -> Self {
        Self { interval: interval.max(SHORTEST_INTERVAL), delivered: None, has_failed: false }
    }

    /// The first call reads once. A later one waits until two reads in a row agree on new content, so
    /// that a file is not taken in the middle of being saved.
    pub(super) async fn next(
        &mut self,
        read: impl Fn() -> T + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let mut previous = None;
        loop {
            if self.delivered.is_some() {
                sleep(self.interval).await;
            }
            let content = tokio::task::spawn_blocking(read.clone()).await;
            let content = content.map_err(|error| Error::caused_by(ErrorKind::Stopped, error))?;
            let is_due = self.delivered.as_ref().is_none_or(|(old, at)| match *old == content {
                true => {
                    self.has_failed && at.elapsed() >= self.interval.saturating_mul(RETRY_AFTER)
                }
                false => previous.as_ref() == Some(&content),
            });
            if is_due {
                self.delivered = Some((content.clone(), Instant::now()));
                return Ok(content);
            }
            previous = Some(content);
        }
    }
}
