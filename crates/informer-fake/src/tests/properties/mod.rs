//! The whole informer, from the factory down, under generated histories.
//!
//! `scenario` generates them, and `servers` applies them to fake clusters. `model` and
//! `subscribers` check what the store and the subscribers show. This file runs one scenario and
//! checks the invariants after each step.

mod archive;
mod formats;
mod model;
mod scenario;
mod servers;
mod subscribers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use informer_core::{Scope, WireFormat};
use parking_lot::Mutex;
use proptest::prelude::*;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};

use self::archive::Memory;
use self::model::{Model, Thing, Verdict, ensure, index_keys};
use self::scenario::{
    CLUSTERS, Clusters, Failure, Meanwhile, NAMESPACES, RETRY_AFTER, ServerEvent, SubscriberKind,
};
use self::scenario::{Options, Scenario, Setup, Step, scenario};
use self::servers::Servers;
use self::subscribers::{Replica, Subscriber};
use super::{SECOND, paused, seeded};
use crate::{
    Cause, ClusterSet, Event, Events, Factory, Informer, Key, NamespaceSet, Resource, Resync,
    Resyncing, Settings,
};

proptest! {
    #![proptest_config(seeded(700))]

    #[test]
    fn the_whole_informer_keeps_its_guarantees_through_any_history(scenario in scenario()) {
        paused(Run::execute(scenario)).map_err(TestCaseError::fail)?;
    }
}

struct Run {
    setup: Setup,
    model: Arc<Mutex<Model>>,
    servers: Servers,
    namespaces: NamespaceSet,
    clusters: ClusterSet,
    saved: Memory,
    /// The sources that have to start from a saved state, and have not become readable yet.
    must_load: BTreeSet<Scope>,
    informer: Informer<Thing>,
    /// A stream with no limit, there from the start and read after each step.
    events: Events<Thing>,
    reference: Replica,
    subscribers: Vec<Subscriber>,
    /// The unfinished resyncs, each with the position in every server's timeline when it was
    /// requested.
    resyncs: Vec<(Resyncing, Vec<usize>)>,
}

impl Run {
    async fn execute(Scenario(setup, steps): Scenario) -> Verdict {
        let model = Arc::new(Mutex::new(Model::new(setup)));
        let servers = Servers::new(setup, model.clone());
        let mut run = Self::start(setup, model, servers, Memory::default());
        for (number, step) in steps.into_iter().enumerate() {
            if let Step::Restart { crash, meanwhile } = step {
                run = run.restart(crash, meanwhile).await;
            }
            let verdict = run.take(step).await.and_then(|()| run.observe().map(drop));
            verdict.map_err(|failure| format!("at step {number}, {step:?}: {failure}"))?;
            if run.is_stopped() {
                break;
            }
        }
        if !run.is_stopped() {
            run.heal().await.map_err(|failure| format!("once the faults had ended: {failure}"))?;
        }
        run.check_resyncs().await.map_err(|failure| format!("in the last resyncs: {failure}"))?;
        run.stop().await.map_err(|failure| format!("at the stop: {failure}"))
    }

    /// Starts the program, with every cluster and namespace.
    fn start(setup: Setup, model: Arc<Mutex<Model>>, servers: Servers, saved: Memory) -> Self {
        let mut factories = servers.all.iter().map(servers::Server::factory);
        let clusters = ClusterSet::new();
        let mut factory = match setup.clusters {
            Clusters::One => factories.next().unwrap(),
            Clusters::Logical => factories.next().unwrap().across_logical_clusters().unwrap(),
            Clusters::TwoServers => {
                Factory::from_clusters(CLUSTERS.into_iter().zip(factories)).unwrap()
            }
            Clusters::Changing => {
                let mut named = CLUSTERS.into_iter().zip(factories);
                named.try_for_each(|(name, factory)| clusters.insert(name, &factory)).unwrap();
                Factory::from_cluster_set(&clusters)
            }
        };
        if setup.saves {
            factory = factory.with_archive(Arc::new(saved.clone()));
        }
        let period = |seconds: Option<u64>| Duration::from_secs(seconds.unwrap_or(0));
        let settings = Settings::default()
            .seed(setup.seed)
            .list_mode(setup.list_mode)
            .page_size(setup.page_size)
            .resync_every(period(setup.cache_resync_s), Resync::FromCache)
            .resync_every(period(setup.server_resync_s), Resync::FromServer);
        let ([api_version, plural, _], namespaces) =
            (servers.names(), NamespaceSet::new(NAMESPACES));
        let mut resource = Resource::<Thing>::new(api_version, plural);
        if setup.namespace_set {
            resource = resource.namespace_set(&namespaces);
        }
        if setup.selector {
            resource = resource.labels("app=web");
        }
        if setup.optional {
            resource = resource.optional();
        }
        let informer = factory.settings(settings).informer(resource);

        // States that last for less than a step are seen by this handler.
        let (store, shared) = (informer.store(), model.clone());
        informer.on_event(move |event| {
            if event.cause().is_some_and(|cause| cause != Cause::Resync) {
                let mut model = shared.lock();
                let verdict = model.check(&store.snapshot());
                model.failure = model.failure.take().or(verdict.err());
            }
        });
        let options = Options {
            kind: SubscriberKind::Stream,
            filter: false,
            projection: false,
            backlog_limit: None,
        };
        let reference = Replica::new(options, &informer.store().snapshot());
        let events = informer.subscribe().backlog_limit(usize::MAX).events();
        let (must_load, subscribers, resyncs) = Default::default();
        let run = Self {
            setup,
            model,
            servers,
            namespaces,
            clusters,
            saved,
            must_load,
            informer,
            events,
            reference,
            subscribers,
            resyncs,
        };
        run.model.lock().add_sources(&run.members(), &run.watched_namespaces());
        run
    }

    async fn restart(mut self, crash: bool, meanwhile: Meanwhile) -> Self {
        let after_crash = crash.then(|| self.saved.copy());
        // A cluster that has just been replaced makes no last save.
        let saves_last = self.setup.saves && !crash && self.setup.clusters != Clusters::Changing;
        let status = self.informer.status();
        let synced = status.sources().iter().filter(|source| saves_last && source.is_synced());
        let must_load = synced.map(|source| source.scope().clone()).collect();
        self.informer.stop();
        self.informer.stopped().await;
        let (_sources, _index) = {
            let model = &mut *self.model.lock();
            (std::mem::take(&mut model.sources), model.index.take())
        };
        self.servers.apply_meanwhile(meanwhile);
        let saved = after_crash.unwrap_or(self.saved);
        Self { must_load, ..Self::start(self.setup, self.model, self.servers, saved) }
    }

    /// The servers that the informer reads.
    fn members(&self) -> Vec<usize> {
        let is_member = |number: &usize| {
            self.setup.clusters != Clusters::Changing
                || self.clusters.names().iter().any(|name| name == CLUSTERS[*number])
        };
        (0..self.servers.all.len()).filter(is_member).collect()
    }

    /// The namespace of each source of one server.
    fn watched_namespaces(&self) -> Vec<Option<&'static str>> {
        let names = self.namespaces.names();
        let watched = NAMESPACES.into_iter().filter(|name| names.iter().any(|it| it == name));
        if self.setup.namespace_set { watched.map(Some).collect() } else { vec![None] }
    }

    fn is_stopped(&self) -> bool {
        self.model.lock().stopped
    }

    async fn take(&mut self, step: Step) -> Verdict {
        match step {
            Step::Yield => yield_now().await,
            Step::WaitMs(time) => sleep(Duration::from_millis(time)).await,
            Step::Settle => self.settle().await?,
            Step::HealAll => self.heal().await?,
            Step::Put { at, group, labelled } => self.servers.put(at, Some(group), labelled),
            Step::PutIllTyped(at) => self.servers.put(at, None, true),
            Step::Corrupt(at) => self.servers.corrupt(at),
            Step::Delete(at) => self.servers.delete(at),
            Step::On(server, event) => {
                self.servers.apply(server, event);
                if matches!(event, ServerEvent::RestoreAndHeal) {
                    self.heal().await?;
                }
            }
            Step::Outage(failure, seconds) => self.outage(failure, seconds).await?,
            Step::ToggleNamespace(number) if self.setup.namespace_set => {
                self.toggle(NAMESPACES[number]);
            }
            Step::ToggleCluster(number) if self.setup.clusters == Clusters::Changing => {
                if self.clusters.remove(CLUSTERS[number]) {
                    self.model.lock().sources.retain(|source| source.server != number);
                } else {
                    self.connect(number);
                    self.model.lock().add_sources(&[number], &self.watched_namespaces());
                }
            }
            Step::ReplaceCluster(number)
                if self.setup.clusters == Clusters::Changing
                    && self.members().contains(&number) =>
            {
                self.connect(number);
                self.servers.relists_allowed += 1;
            }
            Step::ResyncFromCache => {
                let resync = self.informer.resync(Resync::FromCache);
                let heard: Vec<_> = self.observe()?.iter().map(Event::to_string).collect();
                let keys = self.informer.store().keys();
                let wanted: Vec<_> =
                    keys.iter().map(|key| format!("Modified {key} (resync)")).collect();
                ensure!(heard == wanted, "the resync was {heard:?}, not {wanted:?}");
                resync.await.map_err(|error| error.to_string())?;
            }
            Step::ResyncFromServer => {
                let moments = self.model.lock().timelines.iter().map(|all| all.len() - 1).collect();
                self.resyncs.push((self.informer.resync(Resync::FromServer), moments));
                self.servers.relists_allowed += 1;
            }
            Step::AddIndex => self.model.lock().index = Some(self.informer.index(index_keys)),
            Step::Join(options) => {
                let heard = self.reference.log.len();
                self.subscribers.push(Subscriber::join(
                    &self.informer,
                    options,
                    &self.model,
                    heard,
                ));
            }
            Step::Read(who, count) if who < self.subscribers.len() => {
                self.subscribers[who].read(count)?
            }
            Step::Leave(who) if who < self.subscribers.len() => {
                self.subscribers.remove(who).leave()
            }
            Step::Stop => {
                self.informer.stop();
                self.model.lock().stopped = true;
            }
            Step::ToggleNamespace(_) | Step::ToggleCluster(_) | Step::ReplaceCluster(_) => {}
            Step::Restart { .. } | Step::Read(..) | Step::Leave(_) => {}
        }
        Ok(())
    }

    /// Checks what must always hold, and returns the events since the last call.
    fn observe(&mut self) -> Result<Vec<Event<Thing>>, String> {
        let mut model = self.model.lock();
        if let Some(failure) = model.failure.take() {
            return Err(failure);
        }
        if model.stopped {
            return Ok(Vec::new());
        }
        self.resyncs.retain_mut(|(resync, moments)| {
            let Some(result) = resync.now_or_never() else { return true };
            for (server, moment) in moments.iter().enumerate().filter(|_| result.is_ok()) {
                model.raise_floor(server, *moment);
            }
            false
        });
        let (store, events) = (self.informer.store().snapshot(), self.events.drain());
        model.check(&store)?;
        for event in &events {
            let watched = |key| model.sources.iter().any(|source| source.keys.contains(key));
            let is_unwatched = event.object().is_some_and(|object| !watched(object.key()));
            ensure!(
                is_unwatched == (event.cause() == Some(Cause::Unwatched)),
                "{event}: wrong cause"
            );
            self.reference.receive(event.clone())?;
        }
        self.reference.check_against(&store)?;

        let (status, allowed) = (self.informer.status(), self.servers.relists_allowed);
        for source in status.sources() {
            let relists = source.relists();
            ensure!(
                relists <= allowed,
                "{} relisted {relists} times for {allowed} reasons",
                source.name()
            );
            ensure!(
                self.servers.json_allowed || source.format() != Some(WireFormat::Json),
                "{} reads JSON: {:?}",
                source.name(),
                source.format_reason()
            );
            if source.is_readable() && self.must_load.remove(source.scope()) {
                ensure!(source.saved_age_at_start().is_some(), "{} started cold", source.name());
            }
        }
        let backlogs = status.subscribers()[2..].iter().map(|subscriber| subscriber.backlog());
        self.subscribers.iter().zip(backlogs).try_for_each(|(who, len)| who.check_backlog(len))?;
        Ok(events)
    }

    fn toggle(&mut self, namespace: &'static str) {
        // A source that is removed takes its saved state with it.
        self.must_load.retain(|scope| scope.namespace() != Some(namespace));
        let mut model = self.model.lock();
        if self.namespaces.remove(namespace) {
            model.sources.retain(|source| source.namespace != Some(namespace));
        } else {
            self.namespaces.insert(namespace);
            model.add_sources(&self.members(), &[Some(namespace)]);
        }
    }

    fn connect(&self, server: usize) {
        let factory = self.servers.all[server].factory();
        self.clusters.insert(CLUSTERS[server], &factory).unwrap();
    }

    /// Settles, then checks that the store has the objects of each server without faults, and that
    /// handlers have received every event.
    async fn settle(&mut self) -> Verdict {
        // Waiting for one server lets time pass for the other.
        let mut since = None;
        while since.replace(Instant::now()) != Some(Instant::now()) {
            for server in &self.servers.all {
                server.cluster.settle().await;
            }
        }
        self.observe()?;
        if self.is_stopped() {
            return Ok(());
        }
        for (number, server) in self.servers.all.iter().enumerate() {
            if !server.has_faults() {
                let mut model = self.model.lock();
                let present = model.timelines[number].len() - 1;
                model.raise_floor(number, present);
            }
        }
        self.observe()?;
        let store = self.informer.store().snapshot();
        let can_sync = |server: &servers::Server| {
            !server.has_faults() && (server.is_installed || self.setup.optional)
        };
        ensure!(store.is_synced() || !self.servers.all.iter().all(can_sync), "it is not synced");
        let mut handlers = self.subscribers.iter_mut().filter(|who| !who.is_stream());
        handlers.try_for_each(|who| who.check_caught_up(&store, &self.reference))
    }

    async fn heal(&mut self) -> Verdict {
        self.servers.all.iter_mut().for_each(servers::Server::heal);
        self.settle().await?;
        if self.model.lock().sources.iter().any(|source| source.may_be_stale) {
            self.servers.relists_allowed += 1;
            drop(self.informer.resync(Resync::FromServer));
            self.settle().await?;
            self.model.lock().sources.iter_mut().for_each(|source| source.may_be_stale = false);
            self.settle().await?;
        }
        Ok(())
    }

    /// Runs an outage, and checks that each source retries neither too often nor too seldom.
    async fn outage(&mut self, failure: Failure, seconds: u64) -> Verdict {
        for server in &mut self.servers.all {
            server.heal();
            server.cluster.fail(failure.fault());
            server.cluster.drop_watches();
            server.cluster.take_requests();
        }
        // A watch from before may hang until its deadline, and the wait starts only then. A request
        // for the version beside it is no try of its own.
        let hangs_until = self.servers.may_hang.then(|| Instant::now() + 20 * SECOND);
        sleep(Duration::from_secs(seconds)).await;
        for server in &mut self.servers.all {
            server.heal();
            let mut tries: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for request in server.cluster.take_requests() {
                if let Some(collection) = request.collection() {
                    tries.entry(collection.to_string()).or_default().push(request.at());
                }
            }
            // Across logical clusters, the sources of two namespaces make the same requests.
            let alike =
                1 + u64::from(self.setup.clusters == Clusters::Logical && self.setup.namespace_set);
            let (least, most) = match failure {
                Failure::Throttle if alike > 1 => (Duration::ZERO, RETRY_AFTER + 2 * SECOND),
                Failure::Throttle => (RETRY_AFTER, RETRY_AFTER + 2 * SECOND),
                _ => (Duration::ZERO, 31 * SECOND),
            };
            // A version check that is refused without the selector is repeated with it.
            let each_try =
                if self.setup.selector && failure == Failure::Status(403) { 2 } else { 1 };
            for (source, times) in tries {
                let gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
                let is_on_time = |pair: &[Instant]| {
                    let failed_at = hangs_until.map_or(pair[0], |end| end.max(pair[0]));
                    (pair[0] + least..=failed_at + most).contains(&pair[1])
                };
                let is_well_paced = times.len() as u64 <= alike * each_try * (8 + seconds / 15)
                    && times.windows(2).all(is_on_time);
                ensure!(is_well_paced, "{source} waited {gaps:?} between its tries");
            }
        }
        Ok(())
    }

    /// On a cluster without faults, a resync replays each readable object and changes nothing.
    async fn check_resyncs(&mut self) -> Verdict {
        if self.is_stopped() || self.servers.all.iter().any(|server| !server.is_installed) {
            return Ok(());
        }
        ensure!(self.resyncs.is_empty(), "a resync from the server has not ended");
        let Setup { cache_resync_s, server_resync_s, .. } = self.setup;
        let (store, bad) = (self.informer.store(), self.informer.status());
        let readable = store.keys().into_iter().filter(|key| !bad.undecodable().contains(key));
        let readable: BTreeSet<Key> = readable.collect();
        self.servers.relists_allowed += 1;
        match cache_resync_s.into_iter().chain(server_resync_s).min() {
            // A list of twelve pages takes its time.
            Some(period) => sleep(Duration::from_secs(period + 2)).await,
            None => self.informer.resync(Resync::FromServer).await.map_err(|e| e.to_string())?,
        }
        let mut changes = self.observe()?;
        changes.retain(|event| event.object().is_some());
        let replayed: BTreeSet<Key> = changes.iter().filter_map(Event::key).cloned().collect();
        let only_replays = changes.iter().all(|event| event.cause() == Some(Cause::Resync));
        let is_whole = only_replays && replayed.is_superset(&readable);
        ensure!(is_whole || self.is_stopped(), "{changes:?} is no replay of {readable:?}");
        Ok(())
    }

    async fn stop(&mut self) -> Verdict {
        if !self.is_stopped() {
            self.settle().await?;
        }
        if !self.is_stopped() {
            let store = self.informer.store().snapshot();
            self.subscribers
                .iter_mut()
                .try_for_each(|who| who.check_caught_up(&store, &self.reference))?;
        }
        self.informer.stop();
        self.model.lock().stopped = true;
        let ends = async {
            self.informer.stopped().await;
            for (resync, _) in self.resyncs.drain(..) {
                let _either = resync.await;
            }
            let _either = self.informer.synced().await;
            for subscriber in &mut self.subscribers {
                subscriber.check_ended().await?;
            }
            Verdict::Ok(())
        };
        timeout(Duration::from_millis(1), ends).await.map_err(|_| "a waiter did not wake")??;
        for server in &self.servers.all {
            ensure!(server.cluster.open_watches().is_empty(), "a watch is still open");
            server.cluster.take_requests();
        }
        sleep(600 * SECOND).await;
        for server in &self.servers.all {
            ensure!(
                server.cluster.requests().is_empty(),
                "it asked for {:?}",
                server.cluster.requests()
            );
        }
        self.observe().map(drop)
    }
}
