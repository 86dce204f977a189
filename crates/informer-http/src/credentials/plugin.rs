//! Caches an exec plugin's credential. The plugin runs again shortly before the credential expires,
//! or after the server refuses it. Concurrent requests share one run.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt as _;
use futures_util::future::{BoxFuture, WeakShared};
use informer_core::Error;
use informer_core::internal::outside_deadline;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::config::exec::Command;
use crate::credentials::exec::Issued;
use crate::credentials::material::Material;

/// A credential is renewed this long before it expires, or halfway there if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub(crate) struct Plugin {
    command: Command,
    place: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last credential, or why there is none that is usable.
    outcome: Option<Result<Issued, Error>>,
    /// When to renew the credential. It is wall-clock time, which keeps going while a laptop
    /// sleeps.
    renew_at: Option<SystemTime>,
    /// True if the server has refused the credential in `outcome`.
    refused: bool,
    /// The number of failed runs and refused credentials since the server last accepted one.
    failures: u32,
    backoff_until: Option<Instant>,
    /// The run in progress. The reference is weak, so that the plugin is killed once no request is
    /// waiting for it.
    running: Option<WeakShared<BoxFuture<'static, Result<Issued, Error>>>>,
}

impl Plugin {
    pub(crate) fn new(command: Command, place: String) -> Arc<Self> {
        Arc::new(Self { command, place, state: Mutex::default() })
    }

    pub(crate) async fn credential(self: &Arc<Self>, ca: Option<&[u8]>) -> Result<Issued, Error> {
        let run = {
            let mut state = self.state.lock();
            if let Some(outcome) = state.cached() {
                return outcome.clone();
            }
            state.running.as_ref().and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let (plugin, ca) = (self.clone(), ca.map(<[u8]>::to_vec));
                let run = async move {
                    let result = plugin.command.run(&plugin.place, ca.as_deref()).await;
                    plugin.state.lock().finish(result)
                };
                let run = run.boxed().shared();
                state.running = run.downgrade();
                run
            })
        };
        outside_deadline(run).await
    }

    /// Records that the server refused `used`, unless it has been replaced or refused already.
    pub(crate) fn refused(&self, used: &Material) {
        let mut state = self.state.lock();
        if state.is_current(used) {
            state.refused = true;
            state.back_off();
        }
    }

    pub(crate) fn accepted(&self, used: &Material) {
        let mut state = self.state.lock();
        if state.is_current(used) {
            state.failures = 0;
        }
    }
}

impl State {
    /// The last outcome, if the credential is still fresh or a backoff keeps the plugin from
    /// running.
    fn cached(&self) -> Option<&Result<Issued, Error>> {
        let outcome = self.outcome.as_ref()?;
        let fresh = outcome.is_ok() && !self.refused && !has_passed(self.renew_at);
        let backing_off = self.backoff_until.is_some_and(|until| Instant::now() < until);
        (fresh || backing_off).then_some(outcome)
    }

    fn is_current(&self, used: &Material) -> bool {
        let Some(Ok(issued)) = &self.outcome else { return false };
        !self.refused && issued.token == used.token && issued.identity == used.identity
    }

    /// Counts a failure and delays the next run: not at all after the first, by one second after
    /// the second, and by twice as long after each further one.
    fn back_off(&mut self) {
        let pause = Duration::from_secs((1 << self.failures.min(6)) / 2).min(MAX_BACKOFF);
        self.backoff_until = Some(Instant::now() + pause);
        self.failures = self.failures.saturating_add(1);
    }

    fn finish(&mut self, result: Result<Issued, Error>) -> Result<Issued, Error> {
        self.running = None;
        match &result {
            Ok(issued) => {
                self.refused = false;
                self.renew_at = issued.expires.map(|expires| {
                    let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
                    expires - RENEWAL_MARGIN.min(left / 2)
                });
            }
            Err(error) => {
                // Unlike a refusal, even the first failed run delays the next.
                self.failures = self.failures.max(1);
                self.back_off();
                if let Some(Ok(last)) = &self.outcome
                    && !self.refused
                    && !has_passed(last.expires)
                {
                    tracing::warn!("{error}; using the last credential until it expires");
                    return Ok(last.clone());
                }
            }
        }
        self.outcome.insert(result).clone()
    }
}

fn has_passed(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}
