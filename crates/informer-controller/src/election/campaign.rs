//! Taking, renewing and handing back the Lease.
//!
//! No replica trusts another's clock: a lease has expired once its record has stood unchanged, on
//! our own clock, for the duration that it states. Every write is conditional on the version read.

use std::sync::Arc;
use std::time::Duration;

use informer_api::{Activity, Factory, Resource, Writer};
use informer_core::internal::jitter;
use informer_core::{Error, ErrorKind, Key, Object};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Standing;

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) lease_duration: Duration,
    pub(super) renew_deadline: Duration,
    pub(super) retry_period: Duration,
}

#[derive(Deserialize)]
struct Lease {
    #[serde(default)]
    spec: Record,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<i32>,
    acquire_time: Option<String>,
    renew_time: Option<String>,
    lease_transitions: Option<i32>,
}

impl Lease {
    fn holder(&self) -> Option<&str> {
        self.spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }
}

pub(super) struct Campaign {
    factory: Factory,
    leases: Writer<Lease>,
    key: Key,
    identity: String,
    timing: Timing,
    standing: watch::Sender<Standing>,
    /// The Lease as last seen, and since when its record has been the same.
    seen: Option<(Object<Lease>, Instant)>,
    /// A claim has been sent, and no other holder has been seen since.
    may_hold: bool,
}

/// Makes a fake cluster's `settle()` wait for the first verdict.
struct FirstAttempt(Key, watch::Receiver<Standing>);

impl Activity for FirstAttempt {
    fn pending(&self) -> Option<String> {
        (!self.1.borrow().has_tried).then(|| format!("the election on {} is open", self.0))
    }

    fn progress(&self) -> u64 {
        0
    }
}

impl Campaign {
    pub(super) fn new(factory: &Factory, key: Key, identity: String, timing: Timing) -> Self {
        let leases =
            factory.writer(Resource::new("coordination.k8s.io/v1", "leases"), "leader-election");
        // One request that hangs must leave time for another.
        let leases = leases.timeout(timing.renew_deadline / 2);
        let (factory, standing) = (factory.clone(), watch::Sender::default());
        Self { factory, leases, key, identity, timing, standing, seen: None, may_hold: false }
    }

    pub(super) fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    pub(super) async fn run(mut self, mut wanted: watch::Receiver<bool>) {
        if wanted.wait_for(|wanted| *wanted).await.is_err() {
            return;
        }
        let first = Arc::new(FirstAttempt(self.key.clone(), self.standing()));
        self.factory.track(&first);
        tokio::select! {
            biased;
            _closed = async { wanted.wait_for(|_| false).await.is_err() } => {}
            () = self.contend() => {}
        }
        self.standing.send_modify(Standing::step_down);
        if let Err(error) = self.release().await {
            tracing::warn!("the lease is left to expire: {error}");
        }
    }

    async fn contend(&mut self) {
        let mut term = None;
        loop {
            let started = Instant::now();
            let error = self.attempt().await.err();
            error.iter().for_each(|error| tracing::warn!("{error}"));
            self.standing
                .send_modify(|standing| (standing.error, standing.has_tried) = (error, true));
            let now = self.standing.borrow().current().map(|(number, _)| number);
            if std::mem::replace(&mut term, now) != now {
                let change = if now.is_some() { "took" } else { "lost" };
                tracing::info!(identity = self.identity, "{change} the lease {}", self.key);
            }
            let factors = if now.is_some() { 1.0..1.0 } else { 1.0..1.2 };
            let next =
                started + jitter(self.timing.retry_period, factors, &mut fastrand::Rng::new());
            sleep_until(self.taken_until().map_or(next, |expiry| expiry.min(next))).await;
        }
    }

    async fn attempt(&mut self) -> Result<(), Error> {
        let ours = self.seen.as_ref().map(|(lease, _)| lease).filter(|lease| self.holds(lease));
        if let Some(lease) = ours.cloned() {
            match self.claim(Some(lease)).await {
                Err(error) if is_race(&error) || error.kind() == ErrorKind::NotFound => {}
                renewed => return renewed,
            }
        }
        let current = self.read().await?;
        // A holder whose Lease was deleted has not noticed yet, so it too gets its time.
        if self.taken_until().is_some() {
            return Ok(());
        }
        match self.claim(current).await {
            Err(error) if is_race(&error) => self.read().await.map(drop),
            claimed => claimed,
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        lease.holder() == Some(&self.identity)
    }

    /// Until when someone else has the lease, if that is still to come.
    fn taken_until(&self) -> Option<Instant> {
        let (lease, since) = self.seen.as_ref()?;
        let stated = lease.spec.lease_duration_seconds;
        let duration = stated.map_or(self.timing.lease_duration, |seconds| {
            Duration::from_secs(seconds.try_into().unwrap_or(0))
        });
        let is_theirs = lease.holder().is_some() && !self.holds(lease);
        Some(*since + duration).filter(|expiry| is_theirs && Instant::now() < *expiry)
    }

    async fn read(&mut self) -> Result<Option<Object<Lease>>, Error> {
        let lease = match self.leases.get(&self.key).await {
            Ok(lease) => Some(lease),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if !lease.as_ref().is_some_and(|lease| self.holds(lease)) {
            self.may_hold = false;
            self.standing.send_modify(Standing::step_down);
        }
        lease.iter().for_each(|lease| self.observe(lease.clone()));
        Ok(lease)
    }

    fn observe(&mut self, lease: Object<Lease>) {
        self.standing.send_modify(|standing| standing.holder = lease.holder().map(str::to_owned));
        let unchanged = self.seen.take().filter(|(earlier, _)| earlier.spec == lease.spec);
        self.seen = Some((lease, unchanged.map_or_else(Instant::now, |(_, since)| since)));
    }

    async fn claim(&mut self, current: Option<Object<Lease>>) -> Result<(), Error> {
        let (sent, now) = (Instant::now(), timestamp());
        let mut spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.timing.lease_duration.as_secs_f64().ceil() as i32,
            "renewTime": now,
        });
        if !current.as_ref().is_some_and(|lease| self.holds(lease)) {
            let earlier = current.as_ref().map(|lease| lease.spec.lease_transitions.unwrap_or(0));
            spec["leaseTransitions"] = earlier.map_or(0, |count| count.saturating_add(1)).into();
            spec["acquireTime"] = now.into();
        }
        self.may_hold = true;
        let lease = match current {
            Some(lease) => self.patch(&lease, spec).await?,
            None => {
                let lease = json!({"kind": "Lease", "spec": spec});
                self.leases.create(&self.key, &lease).await?.object()?
            }
        };
        self.observe(lease);
        self.standing
            .send_modify(|standing| standing.lead_until(sent + self.timing.renew_deadline));
        Ok(())
    }

    async fn release(&mut self) -> Result<(), Error> {
        // A renewal that was cancelled can still land between the read and the write, but once.
        for is_last in [false, true] {
            if !self.may_hold {
                break;
            }
            let Some(lease) = self.read().await?.filter(|lease| self.holds(lease)) else { break };
            let spec =
                json!({"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": timestamp()});
            match self.patch(&lease, spec).await {
                Err(error) if is_race(&error) && !is_last => {}
                released => return released.map(drop),
            }
        }
        Ok(())
    }

    async fn patch(&self, lease: &Object<Lease>, spec: Value) -> Result<Object<Lease>, Error> {
        let unversioned = || Error::new(ErrorKind::Undecodable, "the Lease has no version");
        let version = lease.header().resource_version().ok_or_else(unversioned)?;
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec});
        self.leases.merge_patch(&self.key, &patch).await?.object()
    }
}

fn is_race(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists)
}

/// The server takes exactly six fractional digits.
fn timestamp() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
