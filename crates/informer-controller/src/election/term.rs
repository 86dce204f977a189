//! One unbroken spell as the leader.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use informer_core::Error;
use tokio::time::{Instant, timeout_at};

use super::Election;

/// Where this replica stands. The clock is only compared with it under its lock, so a term that
/// anyone has seen end cannot be extended.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    terms: u64,
    until: Option<Instant>,
    pub(crate) holder: Option<String>,
    pub(crate) error: Option<Error>,
    /// An attempt has run to its end, so not leading is a verdict.
    pub(crate) has_tried: bool,
}

impl Standing {
    /// The number and the end of the term that runs now.
    pub(crate) fn current(&self) -> Option<(u64, Instant)> {
        self.until.filter(|until| Instant::now() < *until).map(|until| (self.terms, until))
    }

    /// Extends the current term, or starts a new one if there was a gap.
    pub(super) fn lead_until(&mut self, until: Instant) {
        self.terms += u64::from(self.current().is_none());
        self.until = Some(until);
    }

    pub(super) fn step_down(&mut self) {
        self.until = None;
    }
}

/// One unbroken spell as the leader. Made by [`Election::term`].
///
/// It ends for good when the renew deadline passes, on the monotonic clock and counted from when
/// the last good renewal was sent, or when someone else is seen to hold the lease. It is a cheap
/// clone. Dropping it does not end the term, and the lease is not handed back while one exists.
#[derive(Clone, Debug)]
pub struct Term {
    election: Election,
    number: u64,
}

impl Term {
    pub(super) fn new(election: Election, number: u64) -> Self {
        Self { election, number }
    }

    fn end_in(&self, standing: &Standing) -> Option<Instant> {
        standing.current().filter(|(number, _)| *number == self.number).map(|(_, until)| until)
    }

    /// Whether it has ended.
    pub fn is_over(&self) -> bool {
        self.end_in(&self.election.0.standing.borrow()).is_none()
    }

    /// Waits until it has ended. It is cancel safe.
    pub async fn over(&self) {
        let mut standing = self.election.standing();
        loop {
            let Some(until) = self.end_in(&standing.borrow_and_update()) else { return };
            if let Ok(Err(_)) = timeout_at(until, standing.changed()).await {
                tokio::time::sleep_until(until).await;
            }
        }
    }

    /// Runs `work` for as long as the term lasts, and gives `None` if it had to be dropped. The
    /// clock is read before every poll, so after a long stall `work` does not get another step.
    /// It is as cancel safe as `work`.
    pub async fn run<F: Future>(&self, work: F) -> Option<F::Output> {
        let (mut work, mut over) = (pin!(work), pin!(self.over()));
        poll_fn(|cx| match self.is_over() || over.as_mut().poll(cx).is_ready() {
            true => Poll::Ready(None),
            false => work.as_mut().poll(cx).map(Some),
        })
        .await
    }
}
