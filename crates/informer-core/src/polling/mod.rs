//! A `ListWatch` for a source that can only be listed.

mod history;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use derive_where::derive_where;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use self::history::History;
use crate::deadline::outside_deadline;
use crate::settings::as_wait;
use crate::{
    Error, ErrorKind, Header, List, ListRequest, ListWatch, Watch, WatchEvent, WatchRequest,
};

type Call<T> = BoxFuture<'static, Result<Vec<(Header, T)>, Error>>;

/// A [`ListWatch`] made from a function that lists, for a source with no watch, such as a folder or
/// a REST API. It calls the function periodically, and reports what differs from the last call.
///
/// After a call that fails, the store keeps its objects and is stale until one succeeds. The
/// informer retries with its backoff, and the error's kind counts as for any `ListWatch`. The
/// objects are held twice: here, to compare with, and in the store. Put a large value in an `Arc`.
///
/// ```
/// use std::time::Duration;
/// use informer_core::{Error, Informer, Polling};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// let planets = Polling::new(Duration::from_secs(30), || async { Ok([("mars", 2)]) });
/// let moons = Informer::builder(planets).name("moons").spawn();
/// moons.synced().await?;
/// assert_eq!(moons.store().get("mars").as_deref(), Some(&2));
/// # Ok(())
/// # }
/// ```
#[derive_where(Clone, Debug)]
pub struct Polling<T> {
    period: Duration,
    timeout: Duration,
    #[derive_where(skip(Debug))]
    poller: Arc<Mutex<Poller<T>>>,
}

/// What the lists and the watches share. Its lock is held during a call, so calls never overlap.
struct Poller<T> {
    list: Box<dyn FnMut() -> Call<T> + Send>,
    /// The call under way. It outlives a watch, so that renewing the watch does not restart it.
    call: Option<Call<T>>,
    /// When the next call is due. `None` until one has succeeded, and after one has failed.
    due: Option<Instant>,
    history: History<T>,
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Polling<T> {
    /// Calls `list` when the informer starts, and then `period` after the end of each call.
    ///
    /// `list` returns every object, as pairs of a key and a value. In place of the key it may give
    /// a [`Header`], for labels, owners or a uid; a version there is ignored. An object has changed
    /// if its header or its value has. If a key occurs twice, the last one wins.
    pub fn new<F, I, H>(period: Duration, mut list: impl FnMut() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<I, Error>> + Send + 'static,
        I: IntoIterator<Item = (H, T)>,
        H: Into<Header>,
    {
        let with_headers =
            |all: I| all.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let list = Box::new(move || list().map(move |all| all.map(with_headers)).boxed());
        let poller = Poller { list, call: None, due: None, history: History::default() };
        let timeout = Duration::from_secs(20);
        Self { period: as_wait(period), timeout, poller: Arc::new(Mutex::new(poller)) }
    }

    /// How long one call may take before it is dropped and counts as failed. It takes the place of
    /// [`Settings::request_timeout`](crate::Settings::request_timeout). Default: 20 s.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: as_wait(timeout), ..self }
    }

    /// Finishes the call under way, or else makes one, and records its result.
    async fn poll(&self, poller: &mut Poller<T>) -> Result<(), Error> {
        if poller.call.is_none() {
            // If the function panics, that must count as a failure too.
            let due = poller.due.take();
            poller.call = Some(with_limit(self.timeout, (poller.list)()));
            poller.due = due;
        }
        let Some(call) = &mut poller.call else { return Ok(()) };
        let objects = call.await;
        (poller.call, poller.due) = (None, None);
        poller.history.record(objects?);
        poller.due = Some(Instant::now() + self.period);
        Ok(())
    }

    /// Makes a call if the last one failed.
    async fn recover(&self) -> Result<(), Error> {
        outside_deadline(async {
            let mut poller = self.poller.lock().await;
            if poller.due.is_none() { self.poll(&mut poller).await } else { Ok(()) }
        })
        .await
    }

    /// The watch's next event after version `seen`, and the version that it leads to.
    async fn next_event(&self, seen: u64) -> Result<(WatchEvent<T>, u64), Error> {
        loop {
            let mut poller = self.poller.lock().await;
            if let Some(change) = poller.history.change_after(seen)? {
                return Ok(change);
            }
            let Some(due) = poller.due.filter(|due| *due > Instant::now()) else {
                self.poll(&mut poller).await?;
                return Ok((sign_of_life(), seen));
            };
            drop(poller);
            sleep_until(due).await;
        }
    }
}

/// A bookmark with no version makes the source count as live, and reaches no subscriber.
fn sign_of_life<T>() -> WatchEvent<T> {
    WatchEvent::Bookmark(String::new())
}

/// Makes an error of a call that takes too long, or panics.
fn with_limit<T: 'static>(limit: Duration, call: Call<T>) -> Call<T> {
    let caught = timeout(limit, AssertUnwindSafe(call).catch_unwind());
    Box::pin(caught.map(move |outcome| match outcome {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(Error::from_panic("the function that lists", &*panic)),
        Err(_) => {
            let message = format!("the function that lists did not return within {limit:?}");
            Err(Error::new(ErrorKind::TimedOut, message))
        }
    }))
}

#[async_trait]
impl<T: Clone + PartialEq + Send + Sync + 'static> ListWatch for Polling<T> {
    type Value = T;

    async fn list(&self, _: ListRequest) -> Result<List<T>, Error> {
        outside_deadline(async {
            let mut poller = self.poller.lock().await;
            // A call that began before this request could give an older state.
            poller.call = None;
            self.poll(&mut poller).await?;
            Ok(poller.history.list())
        })
        .await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        // An open watch counts as live, so after a failure none opens until a call has succeeded.
        self.recover().await?;
        let seen = request.resource_version().parse().unwrap_or(0);
        let events = stream::try_unfold((self.clone(), seen), async |(polling, seen)| {
            let (event, seen) = polling.next_event(seen).await?;
            Ok(Some((event, (polling, seen))))
        });
        Ok(Watch::new(stream::iter([Ok(sign_of_life())]).chain(events)))
    }

    /// A check that passes counts as hearing from the source, so it too needs a call that succeeds.
    async fn check_version(&self, _: &str) -> Result<(), Error> {
        self.recover().await
    }
}
