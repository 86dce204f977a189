//! Setting up a shard group.

use std::sync::Arc;
use std::time::Duration;

use informer_api::Factory;
use informer_api::for_controller::SlotSet;
use informer_core::internal::{SLOTS, SlotBy};
use informer_core::{Error, ErrorKind, Key};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::current_server::CurrentServer;
use super::driver::Driver;
use super::leases::settings_text;
use super::machine::{Machine, Options};
use super::share::Share;
use super::{Handle, ShardGroup};
use crate::election::{Candidacy, Timing, default_identity};

/// What decides which replica of a [`ShardGroup`] holds a key. The key's cluster counts too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShardBy {
    /// Its namespace, so that everything in one namespace stays together. An object in no namespace
    /// goes by its name, so a `Namespace` is with its contents.
    #[default]
    Namespace,
    /// Its namespace and name, which spreads work that is all in one namespace.
    Name,
}

/// Sets up a [`ShardGroup`].
#[derive(Debug)]
#[must_use = "nothing happens until `spawn` is called"]
pub struct ShardGroupBuilder {
    factory: Factory,
    name: Key,
    identity: String,
    by: ShardBy,
    timing: Timing,
    drain_timeout: Duration,
}

impl ShardGroup {
    /// Sets up this replica's membership of the group `namespace/name`. On a factory of several
    /// servers, the key's cluster says which one holds the Leases.
    pub fn builder(factory: &Factory, name: impl Into<Key>) -> ShardGroupBuilder {
        ShardGroupBuilder {
            factory: factory.clone(),
            name: name.into(),
            identity: default_identity(),
            by: ShardBy::default(),
            timing: Timing::DEFAULT,
            drain_timeout: Duration::from_secs(20),
        }
    }
}

impl ShardGroupBuilder {
    /// Sets how keys are divided. All replicas must agree, and one that does not fails. Default: by
    /// namespace.
    pub fn shard_by(self, by: ShardBy) -> Self {
        Self { by, ..self }
    }

    /// Sets the holder that this replica's Lease shows, which is only for people to read. Default:
    /// `$HOSTNAME` and a random number.
    pub fn identity(self, identity: impl Into<String>) -> Self {
        Self { identity: identity.into(), ..self }
    }

    /// Sets how long the others wait before they take this replica's keys, if it stops renewing its
    /// Lease. Replicas may differ in this and in the other times. Default: 15 s.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.timing.lease_duration = duration;
        self
    }

    /// Sets how long this replica keeps working after it sent its last successful renewal.
    /// Default: 10 s.
    pub fn renew_deadline(mut self, deadline: Duration) -> Self {
        self.timing.renew_deadline = deadline;
        self
    }

    /// Sets how often this replica renews its Lease. Default: 2 s.
    pub fn retry_period(mut self, period: Duration) -> Self {
        self.timing.retry_period = period;
        self
    }

    /// Sets how long a handover waits for running reconciles before it cancels them. Default: 20 s.
    pub fn drain_timeout(self, drain_timeout: Duration) -> Self {
        Self { drain_timeout, ..self }
    }

    /// Starts the group's background task. This fails unless the key has a namespace and a name that
    /// is a DNS label, and retry period < renew deadline < lease duration.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn(self) -> Result<ShardGroup, Error> {
        let Self { factory, name, identity, by, timing, drain_timeout } = self;
        let describe = |error: Error| error.during("join", format!("the shard group {name}"));
        let problem = (name.namespace().is_none().then_some("its key must be namespace/name"))
            .or((!is_dns_label(name.name()))
                .then_some("its name must be a DNS label, such as my-operator"))
            .or(timing.problem());
        problem.map_or(Ok(()), |why| Err(describe(Error::new(ErrorKind::Invalid, why))))?;
        let server = name.cluster().map_or(Ok(factory.clone()), |cluster| factory.cluster(cluster));
        let factory =
            Factory::from_transport(server.and_then(CurrentServer::of).map_err(describe)?);

        let (by, settings) = match by {
            ShardBy::Namespace => (SlotBy::Namespace, settings_text("namespace")),
            ShardBy::Name => (SlotBy::Name, settings_text("name")),
        };
        let options = Options {
            group: name.name().to_owned(),
            settings: settings.clone(),
            timing,
            drain_timeout,
        };
        let machine =
            watch::Sender::new(Machine::new(options, fastrand::Rng::new(), Instant::now()));
        let (announced, running) = (watch::Sender::new(0), [0; SLOTS].into());
        let share = Arc::new(Share { by, machine, announced, running, wake: Notify::new() });
        let (slots, (candidacy, changes)) = (SlotSet::default(), watch::channel(Candidacy::NotYet));
        let handle = Handle {
            name: name.clone(),
            share: share.clone(),
            slots: slots.clone(),
            candidacy,
            users: 0.into(),
        };
        let driver = Driver {
            factory,
            group: name,
            identity,
            settings,
            timing,
            drain_timeout,
            share,
            slots,
        };
        tokio::spawn(driver.run(changes));
        Ok(ShardGroup(Arc::new(handle)))
    }
}

fn is_dns_label(name: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && name.trim_matches('-') == name
}
