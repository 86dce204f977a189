//! This replica's share of the keys, as its controllers see it.

use std::sync::Arc;

use informer_api::for_controller::WriteObserver;
use informer_core::internal::{SLOTS, SlotBy, Slots};
use informer_core::{Error, ErrorKind, Key};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};

use super::machine::Machine;
use crate::election::with_time;

/// What the driver, the user's handles and the controllers have in common. Unlike a handle, it does
/// not keep the replica in the group.
pub(crate) struct Share {
    pub(super) by: SlotBy,
    pub(super) machine: watch::Sender<Machine>,
    /// The number of the last gain of slots that the informers have been told of.
    pub(crate) announced: watch::Sender<u64>,
    /// How many reconciles are running in each slot.
    pub(super) running: Mutex<[u32; SLOTS]>,
    /// Wakes the driver.
    pub(super) wake: Notify,
}

/// Whether a key may start a reconcile.
pub(crate) enum Standing {
    /// It may, and its slot came with the gain of this number.
    Ours(u64),
    /// It is ours, but this replica's Lease has not been renewed in time.
    NotRenewed,
    Theirs,
}

impl Share {
    fn slot(&self, key: &Key) -> Slots {
        self.by.of_key(key).unwrap_or(1)
    }

    pub(crate) fn standing(&self, key: &Key) -> Standing {
        standing(&self.machine.borrow(), self.slot(key))
    }

    /// Counts a reconcile of `key` as running, if its slot is ours and came with a gain up to
    /// `known_gain`.
    pub(crate) fn enter(self: &Arc<Self>, key: &Key, known_gain: u64) -> Option<Running> {
        // The machine stays locked, so that it cannot find the slot idle and give it up meanwhile.
        let (slot, machine) = (self.slot(key), self.machine.borrow());
        let Standing::Ours(gain) = standing(&machine, slot) else { return None };
        (gain <= known_gain).then(|| {
            self.running.lock()[slot.trailing_zeros() as usize] += 1;
            Running(SlotGuard { share: self.clone(), slot, gain })
        })
    }

    pub(super) fn busy(&self) -> Slots {
        self.running.lock().iter().rfold(0, |slots, count| slots << 1 | Slots::from(*count > 0))
    }

    /// Calls the machine with the time, which is read under its lock.
    pub(super) fn with_machine<R>(
        &self,
        call: impl FnOnce(&mut Machine, Instant) -> R,
    ) -> Option<R> {
        with_time(&self.machine, call)
    }

    pub(crate) fn step_aside(&self) {
        self.machine.send_modify(Machine::handle_step_aside);
        self.wake.notify_one();
    }

    /// Waits until the replica can never be a member, and returns why.
    pub(crate) async fn failure(&self) -> Error {
        let mut machine = self.machine.subscribe();
        loop {
            if let Some(error) = machine.borrow_and_update().failure.clone() {
                return error;
            }
            _ = machine.changed().await;
        }
    }
}

fn standing(machine: &Machine, slot: Slots) -> Standing {
    match machine.term_end(Instant::now()) {
        _ if machine.kept() & slot == 0 => Standing::Theirs,
        Some(_) => Standing::Ours(machine.gain_of(slot)),
        None => Standing::NotRenewed,
    }
}

/// Forbids writes once a slot is lost.
#[derive(Clone)]
pub(crate) struct SlotGuard {
    share: Arc<Share>,
    slot: Slots,
    gain: u64,
}

impl SlotGuard {
    /// Until when work on the slot may go on, unless the Lease is renewed.
    fn end(&self, machine: &Machine) -> Option<Instant> {
        let now = Instant::now();
        let is_ours =
            machine.usable(now) & self.slot != 0 && machine.gain_of(self.slot) == self.gain;
        machine.term_end(now).filter(|_| is_ours)
    }
}

impl WriteObserver for SlotGuard {
    fn check(&self) -> Result<(), Error> {
        let lost =
            || Error::new(ErrorKind::Stopped, "this replica no longer holds the key's shard");
        self.end(&self.share.machine.borrow()).map(drop).ok_or_else(lost)
    }
}

/// One running reconcile. Its slot is not given up until this is dropped.
pub(crate) struct Running(pub(crate) SlotGuard);

impl Running {
    /// Runs `work`, or drops it and returns `None` once the slot is lost.
    pub(crate) async fn run<F: Future>(&self, work: F) -> Option<F::Output> {
        let lost = async {
            let mut machine = self.0.share.machine.subscribe();
            loop {
                let Some(end) = self.0.end(&machine.borrow_and_update()) else { return };
                _ = timeout_at(end, machine.changed()).await;
            }
        };
        crate::election::run_while(|| self.0.check().is_ok(), lost, work).await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let SlotGuard { share, slot, .. } = &self.0;
        share.running.lock()[slot.trailing_zeros() as usize] -= 1;
        if share.machine.borrow().kept() & slot == 0 {
            share.wake.notify_one();
        }
    }
}
