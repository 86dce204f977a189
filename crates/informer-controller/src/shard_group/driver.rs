//! The task that shows the machine the group's Leases, sends its requests, and tells the informers of
//! each change of the slots.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use informer_api::for_controller::SlotSet;
use informer_api::{Activity, DeleteOptions, Factory, Writer};
use informer_core::internal::gauge;
use informer_core::{Error, Event, Informer, Key, Settings};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::leases::{self, GROUP_LABEL, Lease, View};
use super::machine::{Machine, Request};
use super::share::Share;
use crate::election::{Candidacy, Timing, lease_resource};

/// A replica whose watch is dead takes no slots, so that has to be noticed soon.
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Driver {
    /// It has none of the user's selectors, and is not stopped with the user's factory.
    pub(super) factory: Factory,
    pub(super) group: Key,
    pub(super) identity: String,
    pub(super) settings: String,
    pub(super) timing: Timing,
    pub(super) drain_timeout: Duration,
    pub(super) share: Arc<Share>,
    pub(super) slots: SlotSet,
}

impl Driver {
    /// Keeps the replica in the group while the candidacy is active, and then takes it out.
    pub(super) async fn run(self, mut candidacy: watch::Receiver<Candidacy>) {
        if !Candidacy::begins(&mut candidacy).await {
            return;
        }
        self.factory.track(&self.share);
        let resource = lease_resource().namespace(self.group.namespace().unwrap_or_default());
        // A request that hangs must leave time for a renewal before the renew deadline.
        let writer = self
            .factory
            .writer(resource.clone(), "shard-group")
            .timeout(self.timing.renew_deadline / 3);
        let factory =
            self.factory.clone().settings(Settings::default().watch_timeout(WATCH_TIMEOUT));
        let leases =
            factory.informer(resource.labels(format!("{GROUP_LABEL}={}", self.group.name())));
        let give_up = async {
            _ = candidacy.wait_for(|it| *it == Candidacy::Ended).await;
            self.share.with_machine(Machine::handle_stop);
            self.share.wake.notify_one();
            // Running reconciles get the drain timeout. After them, leaving takes two requests.
            tokio::time::sleep(self.timing.renew_deadline / 2).await;
            if self.share.busy() != 0 {
                tokio::time::sleep(self.drain_timeout).await;
            }
        };
        tokio::select! {
            () = self.run_machine(&leases, &writer) => {}
            () = give_up => tracing::warn!("the slots in {} are left to expire", self.group),
        }
        self.share.with_machine(Machine::handle_end);
        self.announce();
        self.factory.shutdown().await;
    }

    async fn run_machine(&self, leases: &Informer<Lease>, writer: &Writer<Lease>) {
        let (share, mut events) =
            (&self.share, leases.subscribe().name("the shard group").events());
        loop {
            let mut has_changed = false;
            while let Some(event) = events.recv().now_or_never().flatten() {
                has_changed |= self.note(event, leases);
            }
            let next = |machine: &mut Machine, now| {
                (machine.poll_request(now, share.busy()), machine.poll_deadline(now))
            };
            if has_changed {
                self.show(leases);
            }
            let (request, deadline) = share.with_machine(next).unwrap_or_default();
            self.announce();
            if let Some(request) = request {
                let answer = self.send(request, writer).await;
                share.with_machine(|machine, now| machine.handle_answer(answer, now));
                share.machine.borrow().error.iter().for_each(|error| tracing::warn!("{error}"));
                continue;
            }
            if share.machine.borrow().has_stopped() {
                return;
            }
            tokio::select! {
                Some(event) = events.recv() => if self.note(event, leases) { self.show(leases) },
                () = share.wake.notified() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
        }
    }

    /// Returns whether the event may have changed the view.
    fn note(&self, event: Event<Lease>, leases: &Informer<Lease>) -> bool {
        let Event::Error(error) = event else { return !matches!(event, Event::Bookmark { .. }) };
        // As for any input of a controller, a lasting refusal of the first list is final.
        let refusal = leases.synced().now_or_never().and_then(Result::err);
        self.share.with_machine(|machine, now| {
            machine.error = Some(error);
            refusal.into_iter().for_each(|error| machine.handle_failure(error, now));
        });
        false
    }

    fn show(&self, leases: &Informer<Lease>) {
        let snapshot = leases.store().snapshot();
        if snapshot.is_synced() {
            let view = View::read(self.group.name(), &snapshot.list());
            self.share.with_machine(|machine, now| match view {
                Ok(view) => machine.handle_view(view, now),
                Err(error) => machine.handle_failure(error, now),
            });
        }
    }

    /// Tells the informers of the slots, and only then the controllers, so that a controller's
    /// catch-up comes after the informers' change.
    fn announce(&self) {
        let machine = self.share.machine.borrow();
        let (held, gains) = (machine.held(), machine.gains());
        drop(machine);
        if self.slots.set(held) {
            tracing::info!(
                identity = self.identity,
                "holding {} slots of {}",
                held.count_ones(),
                self.group
            );
        }
        // It is registered each time, because a group is made before a manager's recorder.
        gauge("informer_shard_slots", &[("group", self.group.as_str())]).set(held.count_ones());
        self.share.announced.send_if_modified(|known| std::mem::replace(known, gains) != gains);
    }

    async fn send(&self, request: Request, writer: &Writer<Lease>) -> Result<(), Error> {
        let group = self.group.name();
        let key = |name: &str| Key::namespaced(self.group.namespace().unwrap_or_default(), name);
        let written = match request {
            Request::Join(name) => {
                let lease = leases::new_member(
                    group,
                    &self.identity,
                    &self.settings,
                    self.timing.lease_duration,
                );
                writer.create(key(&name), &lease).await
            }
            Request::Renew(name) => writer.merge_patch(key(&name), &leases::renewal()).await,
            Request::Delete(name, version) => {
                let options =
                    version.iter().fold(DeleteOptions::new(), |it, v| it.if_resource_version(v));
                writer.delete(key(&name), options).await
            }
            Request::Write(table) if table.version.is_none() => {
                writer.create(key(&leases::table_name(group)), &table.to_json(group)).await
            }
            Request::Write(table) => {
                writer.merge_patch(key(&leases::table_name(group)), &table.to_json(group)).await
            }
        };
        written.map(drop)
    }
}

/// Makes a fake cluster's `settle()` wait until this replica has its share.
impl Activity for Share {
    fn pending(&self) -> Option<String> {
        self.machine.borrow().is_changing().then(|| "a shard group is changing".to_owned())
    }

    fn progress(&self) -> u64 {
        *self.announced.borrow()
    }
}
