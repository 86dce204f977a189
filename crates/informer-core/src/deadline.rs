//! Request deadlines that are suspended during waits such as an interactive login.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use crate::{Error, ErrorKind};

thread_local! {
    /// Set during a poll that is left waiting inside [`outside_deadline`].
    static HELD: Cell<bool> = const { Cell::new(false) };
}

/// Runs `future` with the enclosing request's deadline stopped, and restarts it afterwards.
///
/// A backend wraps the waits that are not the server's doing, such as an interactive login. It
/// must be awaited on the task that makes the request. It is as cancel safe as `future`.
pub async fn outside_deadline<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| {
        let poll = future.as_mut().poll(cx);
        if poll.is_pending() {
            HELD.set(true);
        }
        poll
    })
    .await
}

/// Runs `request`, failing with [`ErrorKind::TimedOut`] once it has taken `limit`, counted anew
/// after each wait [`outside_deadline`]. It is as cancel safe as `request`.
pub async fn with_deadline<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let mut request = pin!(request);
    let mut timer = pin!(tokio::time::sleep(limit));
    let mut was_held = false;
    poll_fn(|cx| {
        let (poll, held) = observe_hold(|| request.as_mut().poll(cx));
        if poll.is_ready() {
            return poll;
        }
        if std::mem::replace(&mut was_held, held) && !held {
            timer.set(tokio::time::sleep(limit));
        }
        if !held && timer.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(no_answer(limit)));
        }
        Poll::Pending
    })
    .await
}

/// Calls `poll` and tells whether it was left waiting inside [`outside_deadline`].
pub(crate) fn observe_hold<R>(poll: impl FnOnce() -> R) -> (R, bool) {
    let outer = HELD.replace(false);
    let result = poll();
    let held = HELD.get();
    HELD.set(outer || held);
    (result, held)
}

pub(crate) fn no_answer(limit: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("the server sent nothing for {limit:?}"))
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_login_does_not_count_against_the_deadline() {
        let start = Instant::now();
        let result: Result<(), Error> = with_deadline(5 * SECOND, async {
            outside_deadline(sleep(100 * SECOND)).await;
            std::future::pending().await
        })
        .await;
        assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(start.elapsed(), 105 * SECOND);
    }
}
