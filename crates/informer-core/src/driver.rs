//! The task that runs a machine: it makes the requests, and feeds back responses and the time.

use std::future::{poll_fn, ready};
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, Sleep, sleep_until};
use tracing::Instrument;

use crate::deadline::observe_hold;
use crate::machine::{Input, Machine, Request, Update};
use crate::slots::Slots;
use crate::storage::Loaded;
use crate::{Error, ListWatch, Source, SourceStatus, Storage, Watch};

/// The most inputs that one turn handles. They share one commit and one wake-up of each subscriber.
/// Then the driver yields to other tasks.
const INPUTS_PER_TURN: usize = 64;

/// What the hub can ask of a driver. It ends the driver by dropping the channel.
pub(crate) enum Command<T> {
    Replace(Source<T>),
    Resync(u64),
    CatchUp(u64),
    Slots(Slots),
    Period(Duration),
    /// The driver drops this sender once it has committed every input that is ready.
    Flush(oneshot::Sender<()>),
}

/// Where a driver's results go.
pub(crate) trait Output<T>: Send {
    /// Publishes the changes of one turn, and the status that goes with them, as one step.
    fn commit(&self, update: Update<T>, status: &SourceStatus);

    /// Saves later changes in `storage`, in place of any earlier one. If there is a storage, it
    /// returns a future that loads from it, which the driver need not poll.
    fn use_storage(&mut self, storage: Option<Arc<dyn Storage<T>>>) -> Option<Loading<T>>;
}

pub(crate) type Loading<T> = BoxFuture<'static, Option<Loaded<T>>>;

/// One request and its answer, as inputs for the machine.
type Call<T> = BoxStream<'static, Input<T>>;

struct Driver<T> {
    machine: Machine<T>,
    list_watch: Arc<dyn ListWatch<Value = T>>,
    commands: mpsc::UnboundedReceiver<Command<T>>,
    /// No request is made until this has ended.
    loading: Option<Loading<T>>,
    call: Option<Call<T>>,
    /// A request for the current version, which runs beside the call.
    version_call: Option<BoxFuture<'static, Result<String, Error>>>,
    /// True if the last poll left the call waiting inside `outside_deadline`.
    held: bool,
    timer: Pin<Box<Sleep>>,
    flushes: Vec<oneshot::Sender<()>>,
    // Last, so that the connection is closed by the time the hub hears that the driver has ended.
    output: Box<dyn Output<T>>,
}

pub(crate) async fn run<T: Send + Sync + 'static>(
    machine: Machine<T>,
    list_watch: Arc<dyn ListWatch<Value = T>>,
    storage: Option<Arc<dyn Storage<T>>>,
    commands: mpsc::UnboundedReceiver<Command<T>>,
    mut output: Box<dyn Output<T>>,
) {
    let span = tracing::info_span!("informer", source = machine.status().name());
    let timer = Box::pin(sleep_until(machine.poll_deadline()));
    let (call, version_call, held, flushes) = Default::default();
    let loading = output.use_storage(storage);
    let mut driver = Driver {
        machine,
        list_watch,
        commands,
        loading,
        call,
        version_call,
        held,
        timer,
        flushes,
        output,
    };
    poll_fn(|cx| driver.turn(cx)).instrument(span).await;
}

impl<T: Send + Sync + 'static> Driver<T> {
    fn turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let now = Instant::now();
        while let Poll::Ready(command) = self.commands.poll_recv(cx) {
            match command {
                Some(Command::Replace(Source { list_watch, storage, .. })) => {
                    (self.list_watch, self.call, self.version_call) = (list_watch, None, None);
                    let loading = self.output.use_storage(storage);
                    self.loading = loading.filter(|_| self.machine.wants_saved_state());
                    self.machine.handle_replacement(now);
                }
                Some(Command::Resync(ticket)) => self.machine.handle_resync(ticket, now),
                Some(Command::CatchUp(ticket)) => self.machine.handle_catch_up(ticket, now),
                Some(Command::Slots(slots)) => self.machine.handle_slots(slots, now),
                Some(Command::Period(period)) => self.machine.handle_period(period, now),
                Some(Command::Flush(done)) => self.flushes.push(done),
                None => return Poll::Ready(()),
            }
        }
        if let Some(loading) = &mut self.loading {
            let loaded = std::task::ready!(loading.poll_unpin(cx));
            self.loading = None;
            self.machine.handle_saved(loaded, now);
            self.output.commit(self.machine.poll_update(), self.machine.status());
        }
        self.update_calls();
        // Inputs are handled before deadlines, so that a process that was suspended does not report
        // a timeout for a response that has already arrived.
        let mut again = self.take_inputs(cx);
        if let Some(Poll::Ready(version)) = self.version_call.as_mut().map(|c| c.poll_unpin(cx)) {
            self.version_call = None;
            self.machine.handle_version(version, Instant::now());
        }
        self.machine.handle_time(now);
        again |= self.update_calls();
        self.machine.handle_format(self.list_watch.wire_format());
        self.output.commit(self.machine.poll_update(), self.machine.status());

        let deadline = self.machine.poll_deadline();
        if deadline != self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        if again || self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        } else {
            self.flushes.clear();
        }
        Poll::Pending
    }

    /// Feeds the machine the inputs that are ready. Returns whether more may be ready.
    fn take_inputs(&mut self, cx: &mut Context<'_>) -> bool {
        for _ in 0..INPUTS_PER_TURN {
            let Some(call) = &mut self.call else { return false };
            let (poll, held) = observe_hold(|| call.poll_next_unpin(cx));
            if std::mem::replace(&mut self.held, held) || held {
                self.machine.handle_hold(Instant::now());
            }
            let Poll::Ready(input) = poll else { return false };
            self.machine.handle_input(input.unwrap_or(Input::Ended), Instant::now());
            if self.update_calls() {
                break;
            }
        }
        true
    }

    /// Drops or replaces the call as the machine wants. Returns whether a new one has begun.
    fn update_calls(&mut self) -> bool {
        let request = self.machine.poll_request();
        let begins = request.is_some();
        if begins || self.machine.is_waiting() {
            self.call = request.map(|request| call(self.list_watch.clone(), request));
            self.held = false;
        }
        if !self.machine.wants_version() {
            self.version_call = None;
        } else if self.version_call.is_none() {
            self.version_call = Some(version_call(self.list_watch.clone()));
            return true;
        }
        begins
    }
}

fn call<T: Send + Sync + 'static>(
    source: Arc<dyn ListWatch<Value = T>>,
    request: Request,
) -> Call<T> {
    let answer = async move {
        let inputs = match request {
            Request::List(request) => source
                .list(request)
                .await
                .map(|list| list.map(|part| part.map_or_else(Input::Failed, Input::Part)).boxed()),
            Request::StreamList(request) => source.stream_list(request).await.map(watch_inputs),
            Request::Watch(request) => source.watch(request).await.map(watch_inputs),
            Request::Version => {
                let version = source.current_version().await;
                version.map(|version| stream::once(ready(Input::Version(version))).boxed())
            }
            Request::Check(version) => {
                source.check_version(&version).await.map(|()| stream::empty().boxed())
            }
        };
        inputs.unwrap_or_else(|error| stream::once(ready(Input::Failed(error))).boxed())
    };
    let caught = AssertUnwindSafe(answer.flatten_stream()).catch_unwind();
    let as_failure = |panic: Box<_>| Input::Failed(Error::from_panic("the ListWatch", &*panic));
    caught.map(move |input| input.unwrap_or_else(as_failure)).boxed()
}

fn version_call<T: Send + Sync + 'static>(
    source: Arc<dyn ListWatch<Value = T>>,
) -> BoxFuture<'static, Result<String, Error>> {
    let caught = AssertUnwindSafe(async move { source.current_version().await }).catch_unwind();
    caught
        .map(|answer| answer.map_err(|panic| Error::from_panic("the ListWatch", &*panic))?)
        .boxed()
}

fn watch_inputs<T: Send + Sync + 'static>(watch: Watch<T>) -> Call<T> {
    let opened = Input::Opened { timed_by_server: watch.is_timed_by_server() };
    let events = watch.map(|event| event.map_or_else(Input::Failed, Input::Event));
    stream::once(ready(opened)).chain(events).boxed()
}
