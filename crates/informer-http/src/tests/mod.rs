//! Tests of configuration and of the client, against servers on loopback.

mod compression;
mod identity;
mod loading;
#[cfg(unix)]
mod plugins;
mod providers;
mod proxies;
mod requests;
mod rotation;
mod server;
mod trust;

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use informer_api::{Factory, RawRequest};
use informer_core::Error;
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::DefaultGuard;
use tracing::{Dispatch, Event, Metadata, Subscriber};

use crate::transport::client::Client;

const TIME_LIMIT: Duration = Duration::from_secs(60);

async fn fetch(client: &Client, request: RawRequest) -> Result<String, Error> {
    // Without the factory's note of what was being done, which is not what these tests are about.
    let bare = |error: Error| {
        let bare = Error::new(error.kind(), error.message());
        let bare = error.code().into_iter().fold(bare, Error::with_code);
        let bare = error.retry_after().into_iter().fold(bare, Error::with_retry_after);
        if error.is_unsent() { bare.with_unsent_mark() } else { bare }
    };
    let body = Factory::from_transport(client.clone()).raw(request).await.map_err(bare)?;
    Ok(String::from_utf8(body).unwrap())
}

async fn get(client: &Client) -> Result<String, Error> {
    fetch(client, RawRequest::new("GET", ["api"])).await
}

/// A request that the default server answers with a body that never ends.
fn watch() -> RawRequest {
    RawRequest::new("GET", ["watch"]).with_query("watch", "true")
}

async fn until(what: &str, condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(TIME_LIMIT, wait).await.unwrap_or_else(|_| panic!("never: {what}"));
}

/// Advances tokio's clock without waiting. The clock is left running, since a paused one would jump
/// ahead while real sockets are waited for.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// The messages logged on this thread since [`Log::start`].
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn start() -> (Self, DefaultGuard) {
        // If there is only one subscriber, tracing lets a thread without one disable a message for
        // all.
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(Log::default()));
        LazyLock::force(&SECOND);
        let log = Self::default();
        (log.clone(), tracing::subscriber::set_default(log))
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("informer_http")
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn Debug| self.0.lock().push(format!("{value:?}")));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
