//! The resources that a server's discovery lists.

use std::collections::HashSet;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use informer_core::internal::Backoff;
use informer_core::{Cause, Error, ErrorKind, Event, Events};
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep_until};

use super::ResourceSource;
use super::crds::definitions;
use crate::{Activity, ApiResource, Catalog, Discovery, Factory};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Discovery trails a change to a CRD, mostly by less than this.
const LAG: Duration = Duration::from_millis(200);
/// The waits between further polls after such a change, for a server that trails by more.
const FOLLOW_UPS: &[Duration] = &[GAP, Duration::from_secs(2), Duration::from_secs(8)];
/// However busy the CRDs are, the polls that they cause start this far apart.
const GAP: Duration = Duration::from_secs(1);
const ASK_AGAIN: Duration = Duration::from_secs(3600);
/// Removals being confirmed at once. Each mostly waits.
const CONFIRMATIONS: usize = 32;

/// Every resource that the server lists, built-in, custom or aggregated, found by polling its
/// discovery. That needs no rights beyond those that every user has.
///
/// A resource counts as removed only once the server has confirmed it, which takes a second. A
/// group that cannot be read keeps its resources. Dropping it ends its requests.
#[derive(Debug)]
pub struct ServedResources {
    factory: Factory,
    discovery: Discovery,
    interval: Duration,
    crds: Option<Events<IgnoredAny>>,
    /// Since when watching CRDs has been refused.
    refused_since: Option<Instant>,
    catalog: Option<Catalog>,
    error: Option<Error>,
    backoff: Backoff,
    urgent: Arc<Urgent>,
    follow_ups: &'static [Duration],
    last: Instant,
    due: Instant,
}

/// A poll is due for another reason than the interval, so a fake cluster has not settled.
#[derive(Debug)]
struct Urgent(AtomicBool);

impl Activity for Urgent {
    fn pending(&self) -> Option<String> {
        self.0.load(Ordering::Relaxed).then(|| "a poll of discovery is due".to_owned())
    }

    fn progress(&self) -> u64 {
        0
    }
}

impl ServedResources {
    /// Polls [`Factory::discovery`] at this interval, which is at least 100 ms.
    pub fn new(factory: &Factory, interval: Duration) -> Self {
        let urgent = Arc::new(Urgent(AtomicBool::new(true)));
        factory.track(&urgent);
        Self {
            urgent,
            factory: factory.detached(),
            discovery: factory.discovery(),
            interval: interval.clamp(SHORTEST_INTERVAL, LONGEST_WAIT),
            crds: None,
            refused_since: None,
            catalog: None,
            error: None,
            backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            follow_ups: &[],
            last: Instant::now(),
            due: Instant::now(),
        }
    }

    /// Also watches the metadata of CRDs, and polls as soon as one changes. Without the right to
    /// do so, that is no error: the interval alone counts, and it asks again each hour.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    #[must_use]
    pub fn following_crds(mut self) -> Self {
        self.follow_crds();
        self
    }

    fn follow_crds(&mut self) {
        let crds = definitions::<IgnoredAny>().optional().metadata_only().decode_as();
        let crds = self.factory.own_informer(crds);
        self.crds = Some(crds.subscribe().name("the discovery source").events());
        self.refused_since = None;
    }

    /// Gives up the watch on CRDs once it is refused for good, as each try logs a warning.
    fn weigh(&mut self, event: &Event<IgnoredAny>) {
        let refusal = match event {
            Event::Error(error) if error.kind() == ErrorKind::Refused => error.kind().patience(),
            _ => None,
        };
        self.refused_since = refusal.map(|_| self.refused_since.unwrap_or_else(Instant::now));
        if self.refused_since.zip(refusal).is_some_and(|(since, limit)| since.elapsed() >= limit) {
            self.crds = None;
        }
    }

    async fn until_due(&mut self) {
        if self.crds.is_none() && self.refused_since.is_some_and(|at| at.elapsed() >= ASK_AGAIN) {
            self.follow_crds();
        }
        loop {
            let crd = async {
                match &mut self.crds {
                    Some(events) => events.recv().await,
                    None => pending().await,
                }
            };
            let event = tokio::select! {
                biased;
                () = sleep_until(self.due) => return,
                event = crd => event,
            };
            event.iter().for_each(|event| self.weigh(event));
            match event {
                None => self.crds = None,
                // A server that is failing gets no more than its retries.
                Some(_) if self.error.is_some() => self.follow_ups = FOLLOW_UPS,
                // The first list of CRDs may be newer than the last poll.
                Some(Event::Synced) => self.hasten(),
                Some(event) if event.cause().is_some_and(|cause| cause != Cause::Initial) => {
                    self.follow_ups = FOLLOW_UPS;
                    self.hasten();
                }
                Some(_) => {}
            }
        }
    }

    fn hasten(&mut self) {
        self.urgent.0.store(true, Ordering::Relaxed);
        self.due = self.due.min((Instant::now() + LAG).max(self.last + GAP));
    }

    /// A fresh catalog, plus whatever it lacks that the server does not confirm to be gone.
    async fn poll(discovery: Discovery, known: Option<Catalog>) -> Result<Catalog, Error> {
        let mut fresh = discovery.refresh().await?;
        let Some(known) = known else { return Ok(fresh) };
        let missing: Vec<ApiResource> =
            known.resources().into_iter().filter(|each| !fresh.has(each)).cloned().collect();
        let confirm = |resource: ApiResource| {
            let discovery = discovery.clone();
            async move {
                let served = discovery.serves(resource.api_version(), resource.plural()).await;
                matches!(served, Ok(false)).then_some(resource)
            }
        };
        let answers = stream::iter(missing).map(confirm).buffer_unordered(CONFIRMATIONS);
        let gone: HashSet<_> = answers.collect::<Vec<_>>().await.into_iter().flatten().collect();
        if !gone.is_empty() {
            // One version can leave discovery a moment before its successor enters.
            fresh = discovery.refresh().await?;
        }
        // A group in doubt keeps its order too, or its preferred version would flap.
        let doubted = known.resources().into_iter();
        let doubted = doubted.filter(|each| !fresh.has(each) && !gone.contains(each));
        let doubted: HashSet<&str> = doubted.map(ApiResource::group).collect();
        let kept = known.filtered(|each| doubted.contains(each.group()) && !gone.contains(each));
        Ok(Catalog::merged([&kept, &fresh]))
    }
}

#[async_trait]
impl ResourceSource for ServedResources {
    fn catalog(&self) -> Catalog {
        self.catalog.clone().unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        self.catalog.is_some()
    }

    fn error(&self) -> Option<Error> {
        self.error.clone()
    }

    async fn changed(&mut self) {
        self.until_due().await;
        self.last = Instant::now();
        let answer = Self::poll(self.discovery.clone(), self.catalog.clone()).await;
        self.urgent.0.store(false, Ordering::Relaxed);
        match answer {
            Ok(catalog) => {
                (self.catalog, self.error) = (Some(catalog), None);
                self.backoff.reset();
                let wait = self.follow_ups.split_off_first().map_or(self.interval, |wait| *wait);
                let wait = wait.min(self.interval);
                self.due = (self.last + wait).max(Instant::now() + wait / 2);
            }
            Err(error) => {
                self.due = Instant::now() + self.backoff.after(&error);
                self.error = Some(error);
            }
        }
    }
}
