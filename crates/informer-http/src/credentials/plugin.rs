//! Decides when an exec plugin runs: once for all who wait, before expiry, and after a refusal.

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
const MARGIN: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Plugin {
    command: Command,
    place: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last credential, or why there is none that is usable.
    outcome: Option<Result<Issued, Error>>,
    /// By the wall clock, which keeps going while a laptop sleeps.
    renew_at: Option<SystemTime>,
    refused: bool,
    /// Failed runs and refused credentials since the server last accepted one.
    strikes: u32,
    paused_until: Option<Instant>,
    /// Weak, so that the run is dropped, and the plugin killed, with its last waiter.
    running: Option<WeakShared<BoxFuture<'static, Result<Issued, Error>>>>,
}

impl Plugin {
    pub(crate) fn new(command: Command, place: String) -> Arc<Self> {
        Arc::new(Self { command, place, state: Mutex::default() })
    }

    pub(crate) async fn credential(self: &Arc<Self>, ca: Option<&[u8]>) -> Result<Issued, Error> {
        let run = {
            let mut state = self.state.lock();
            if let Some(outcome) = state.settled() {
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

    /// Has no effect if what was `used` has been replaced or refused already.
    pub(crate) fn refused(&self, used: &Material) {
        let mut state = self.state.lock();
        if state.is_current(used) {
            state.refused = true;
            state.strike();
        }
    }

    pub(crate) fn accepted(&self, used: &Material) {
        let mut state = self.state.lock();
        if state.is_current(used) {
            state.strikes = 0;
        }
    }
}

impl State {
    /// The answer to give without a run, if there is one.
    fn settled(&self) -> Option<&Result<Issued, Error>> {
        let outcome = self.outcome.as_ref()?;
        let fresh = outcome.is_ok() && !self.refused && !has_passed(self.renew_at);
        let paused = self.paused_until.is_some_and(|until| Instant::now() < until);
        (fresh || paused).then_some(outcome)
    }

    fn is_current(&self, used: &Material) -> bool {
        let Some(Ok(issued)) = &self.outcome else { return false };
        !self.refused && issued.token == used.token && issued.identity == used.identity
    }

    /// The first strike costs no pause, the second a second, and each further one twice as much.
    fn strike(&mut self) {
        let pause = Duration::from_secs((1 << self.strikes.min(6)) / 2).min(LONGEST_PAUSE);
        self.paused_until = Some(Instant::now() + pause);
        self.strikes = self.strikes.saturating_add(1);
    }

    fn finish(&mut self, result: Result<Issued, Error>) -> Result<Issued, Error> {
        self.running = None;
        match &result {
            Ok(issued) => {
                self.refused = false;
                self.renew_at = issued.expires.map(|expires| {
                    let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
                    expires - MARGIN.min(left / 2)
                });
            }
            Err(error) => {
                self.strikes = self.strikes.max(1);
                self.strike();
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
