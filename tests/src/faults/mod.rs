//! Faults on real sockets. Every scenario ends in the same [`Oracle::verdict`].
//!
//! A real server is used wherever it fails on cue, and the [`Mock`](mock::Mock) elsewhere.

mod answers;
mod costs;
mod gateways;
mod limits;
mod mock;
mod network;
mod oracle;
mod restarts;
mod retries;
mod served;
mod soak;
mod stalls;
mod streams;

use std::time::Duration;

use informer_http::{Error, ErrorKind, ListMode, Settings};

use self::oracle::{Oracle, Thing, Truth};
use crate::rig::{PATIENCE, eventually};

const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const NOTHING: [&str; 0] = [];

/// Retries at once, and has no deadline that a loaded machine could pass.
fn brisk() -> Settings {
    default_deadlines().request_timeout(PATIENCE).watch_timeout(HOUR)
}

/// The default deadlines, with short waits between tries. It starts with a streaming list.
fn default_deadlines() -> Settings {
    Settings::default().seed(1).backoff(20 * MILLI, 200 * MILLI).list_mode(ListMode::Streaming)
}

fn paged() -> Settings {
    brisk().list_mode(ListMode::Paged)
}

/// Moves tokio's clock on, so that default timeouts cost no real time. Sockets stay real.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// Like [`skip`], in steps so short that every request is answered on the way.
async fn pass(time: Duration) {
    let until = tokio::time::Instant::now() + time;
    while tokio::time::Instant::now() < until {
        skip(200 * MILLI).await;
        tokio::time::sleep(2 * MILLI).await;
        // On a busy machine that time may pass with nothing run. Each yield polls the sockets.
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
    }
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, words: &str) {
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{:?}: {error}",
        error.kind()
    );
}

/// Text that gzip cannot shrink by much.
fn noise(bytes: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(bytes as u64);
    std::iter::repeat_with(|| rng.alphanumeric()).take(bytes).collect()
}
