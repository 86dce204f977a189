//! The task of a derived collection. It takes the place of a source's driver.

use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, select_all};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::engine::Engine;
use super::input::AnyInput;
use crate::driver::{Command, Output};
use crate::hub::Hub;
use crate::status::SourceSpec;
use crate::store::Upstreams;
use crate::{Informer, Scope, Settings, SourceStatus};

struct Task<T, U> {
    engine: Engine<T, U>,
    status: SourceStatus,
    hub: Weak<Hub<U>>,
    /// The store refers to this weakly, so that a stopped collection keeps no input running.
    _upstream: Arc<Upstreams>,
    resyncs: Forwarded,
    catch_ups: Forwarded,
    /// The period of resyncs from the server, and when the next is due.
    period: Option<(Duration, Instant)>,
}

/// Requests of one kind that are passed on to the inputs, one at a time.
#[derive(Default)]
struct Forwarded {
    /// The latest ticket, if it is still to be passed on.
    asked: Option<u64>,
    running: Option<BoxFuture<'static, u64>>,
}

impl Forwarded {
    /// Waits until `work` has ended for a request, and returns that request's ticket.
    async fn served(&mut self, work: impl FnOnce() -> BoxFuture<'static, ()>) -> u64 {
        if self.running.is_none() {
            self.running = self.asked.take().map(|ticket| work().map(move |()| ticket).boxed());
        }
        let Some(running) = &mut self.running else { return pending().await };
        let ticket = running.await;
        self.running = None;
        ticket
    }
}

pub(super) fn spawn<T, U>(engine: Engine<T, U>) -> Informer<U>
where
    T: Send + Sync + 'static,
    U: PartialEq + Send + Sync + 'static,
{
    let upstream: Arc<Upstreams> = engine.inputs.iter().map(|it| it.clone() as _).collect();
    let informer = Informer::empty(&*engine.name, Settings::default()).0.fed_by(&upstream);
    let hub = informer.store().hub().clone();
    engine.inputs.iter().for_each(|input| input.add_derived(Arc::<Hub<U>>::downgrade(&hub)));
    let spec =
        SourceSpec { name: engine.name.clone(), scope: Scope::all(), shard: None, optional: false };
    let (status, (resyncs, catch_ups, period)) =
        (SourceStatus::new(&spec, Instant::now()), Default::default());
    let task = Task {
        engine,
        status,
        hub: Arc::downgrade(&hub),
        _upstream: upstream,
        resyncs,
        catch_ups,
        period,
    };
    // Nobody can have stopped the informer yet.
    if let Some(start) = hub.sources.add_derived(&spec) {
        hub.runtime.spawn(task.run(start.commands, start.output));
    }
    informer
}

impl<T: Send + Sync + 'static, U: PartialEq + Send + Sync + 'static> Task<T, U> {
    async fn run(
        mut self,
        mut commands: UnboundedReceiver<Command<U>>,
        output: Box<dyn Output<U>>,
    ) {
        let (inputs, mut replay, mut flushed) = (self.engine.inputs.clone(), false, None);
        loop {
            let is_running = self.engine.advance(&mut self.status, Instant::now());
            while self.engine.compute_next() {
                tokio::task::consume_budget().await;
            }
            output.commit(self.engine.take_update(std::mem::take(&mut replay)), &self.status);
            drop(flushed.take());
            if !is_running {
                return self.hub.upgrade().map_or((), |hub| hub.stop_after_backlog());
            }
            let is_resyncing = self.resyncs.asked.is_some() || self.resyncs.running.is_some();
            let due = self.period.map(|(_, due)| due).filter(|_| !is_resyncing);
            tokio::select! {
                biased;
                command = commands.recv() => match command {
                    Some(Command::Resync(ticket)) => self.resyncs.asked = Some(ticket),
                    Some(Command::CatchUp(ticket)) => self.catch_ups.asked = Some(ticket),
                    Some(Command::Period(period)) => self.period = Some((period, Instant::now() + period)),
                    Some(Command::Flush(done)) => flushed = Some(done),
                    Some(Command::Replace(_) | Command::Slots(_)) => {}
                    None => return,
                },
                ticket = self.resyncs.served(|| on_all(&inputs, |input| input.resynced())) => {
                    (self.status.resyncs_served, replay) = (ticket, true);
                    self.period = self.period.map(|(period, _)| (period, Instant::now() + period));
                }
                ticket = self.catch_ups.served(|| on_all(&inputs, |input| input.caught_up())) => {
                    self.status.caught_up = ticket;
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.resyncs.asked = Some(self.status.resyncs_served);
                }
                _ = select_all(inputs.iter().map(|input| input.changed())) => {}
            }
            // An input that never pauses must not keep this task from yielding.
            tokio::task::consume_budget().await;
        }
    }
}

/// Runs `work` on all the inputs at once.
fn on_all(
    inputs: &Arc<[Arc<dyn AnyInput>]>,
    work: fn(&dyn AnyInput) -> BoxFuture<'_, ()>,
) -> BoxFuture<'static, ()> {
    let on_one = move |input: Arc<dyn AnyInput>| async move { work(&*input).await };
    join_all(inputs.iter().cloned().map(on_one)).map(drop).boxed()
}
