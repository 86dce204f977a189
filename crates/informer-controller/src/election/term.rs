//! One continuous period of leadership.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use informer_api::for_controller::WriteObserver;
use informer_core::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::driver::Handle;
use super::machine::Machine;

/// One continuous period in which this replica is the leader. Made by
/// [`Election::term`](crate::Election::term).
///
/// A term ends when another replica is seen to hold the lease, when a controller
/// [steps aside](crate::ControllerBuilder::catch_up_timeout), or when the renew deadline passes.
/// That deadline is measured on the monotonic clock, from when the last successful renewal was
/// sent. A term that has ended never resumes: if the replica leads again, that is a new term.
///
/// It is cheap to clone. Dropping it does not end the term. Closing the election does not
/// release the lease while a `Term` exists.
#[derive(Clone, Debug)]
pub struct Term {
    pub(super) election: Arc<Handle>,
    pub(super) number: u64,
}

impl Term {
    /// When this term will end unless it is renewed, or `None` if it has ended.
    fn end(&self, machine: &Machine) -> Option<Instant> {
        let (number, end) = machine.term(Instant::now())?;
        (number == self.number).then_some(end)
    }

    /// Ends the term, and lets another replica take the lease.
    pub(crate) fn step_aside(&self) {
        let step_aside = |machine: &mut Machine, now| machine.handle_step_aside(self.number, now);
        self.election.driver.upgrade().and_then(|driver| driver.with_machine(step_aside));
    }

    pub(crate) fn guard(&self) -> TermGuard {
        TermGuard { machine: self.election.machine.clone(), number: self.number }
    }

    /// Whether the term has ended.
    pub fn is_over(&self) -> bool {
        self.end(&self.election.machine.borrow()).is_none()
    }

    /// Waits until the term has ended. It is cancel safe.
    pub async fn over(&self) {
        let mut machine = self.election.machine.clone();
        loop {
            let Some(end) = self.end(&machine.borrow_and_update()) else { return };
            if let Ok(Err(_driver_is_gone)) = timeout_at(end, machine.changed()).await {
                tokio::time::sleep_until(end).await;
            }
        }
    }

    /// Runs `work` until it finishes or the term ends. If the term ends first, this drops `work`
    /// and returns `None`.
    ///
    /// The clock is checked before every poll, so a process that was frozen past the deadline does
    /// not poll `work` again. It is as cancel safe as `work`.
    pub async fn run<F: Future>(&self, work: F) -> Option<F::Output> {
        run_while(|| !self.is_over(), self.over(), work).await
    }
}

/// Runs `work` until `over` completes. `is_allowed` is asked before every poll.
pub(crate) async fn run_while<F: Future>(
    is_allowed: impl Fn() -> bool,
    over: impl Future<Output = ()>,
    work: F,
) -> Option<F::Output> {
    let (mut work, mut over) = (pin!(work), pin!(over));
    poll_fn(move |cx| match !is_allowed() || over.as_mut().poll(cx).is_ready() {
        true => Poll::Ready(None),
        false => work.as_mut().poll(cx).map(Some),
    })
    .await
}

/// Forbids writes once a term has ended. Unlike a `Term`, it does not keep the lease.
pub(crate) struct TermGuard {
    machine: watch::Receiver<Machine>,
    number: u64,
}

impl WriteObserver for TermGuard {
    fn check(&self) -> Result<(), Error> {
        match self.machine.borrow().term(Instant::now()) {
            Some((current, _)) if current == self.number => Ok(()),
            _ => Err(Error::new(ErrorKind::Stopped, "this replica's term as the leader has ended")),
        }
    }
}
