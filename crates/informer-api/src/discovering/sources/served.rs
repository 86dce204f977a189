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
use crate::starter::Starter;
use crate::{Activity, ApiResource, Catalog, Discovery};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Discovery usually shows a change to a CRD within this time.
const DISCOVERY_LAG: Duration = Duration::from_millis(200);
/// The waits between further polls after such a change, for a server that takes longer.
const FOLLOW_UPS: &[Duration] = &[SHORTEST_GAP, Duration::from_secs(2), Duration::from_secs(8)];
/// However often CRDs change, the polls that they cause start at least this far apart.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
/// How long after a refusal the watch on CRDs is tried again.
const RETRY_CRDS_AFTER: Duration = Duration::from_secs(3600);
/// How many missing resources are confirmed at once. Each spends most of its time in a sleep.
const CONFIRMATIONS: usize = 32;

/// Every resource that the server lists, built-in, custom or aggregated, found by polling its
/// discovery. That needs no rights beyond those that every user has.
///
/// A resource counts as removed only once the server has confirmed it, which takes a second. A
/// group that cannot be read keeps its resources. Dropping it ends its requests.
#[derive(Debug)]
pub struct ServedResources {
    starter: Starter,
    interval: Duration,
    crds: Option<Events<IgnoredAny>>,
    /// When the server began to refuse the watch on CRDs, if it has done so ever since.
    refused_since: Option<Instant>,
    catalog: Option<Catalog>,
    /// The saved catalog, if any. The outer `None` means that it has not been looked for yet.
    saved: Option<Option<Catalog>>,
    error: Option<Error>,
    backoff: Backoff,
    extra_poll: Arc<ExtraPoll>,
    /// What is left of [`FOLLOW_UPS`] after the last change to a CRD.
    follow_ups: &'static [Duration],
    /// When the last poll began, and when the next is due.
    last: Instant,
    due: Instant,
}

/// True while the first poll, or one caused by a change to a CRD, is still to come. A fake
/// cluster's `settle()` waits for those, but not for periodic polls.
#[derive(Debug)]
struct ExtraPoll(AtomicBool);

impl Activity for ExtraPoll {
    fn pending(&self) -> Option<String> {
        self.0.load(Ordering::Relaxed).then(|| "a poll of discovery is due".to_owned())
    }

    fn progress(&self) -> u64 {
        0
    }
}

impl ServedResources {
    pub(crate) fn start(starter: &Starter, interval: Duration) -> Self {
        let extra_poll = Arc::new(ExtraPoll(AtomicBool::new(true)));
        starter.track(&extra_poll);
        Self {
            extra_poll,
            starter: starter.clone(),
            interval: interval.clamp(SHORTEST_INTERVAL, LONGEST_WAIT),
            crds: None,
            refused_since: None,
            catalog: None,
            saved: None,
            error: None,
            backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            follow_ups: &[],
            last: Instant::now(),
            due: Instant::now(),
        }
    }

    /// Also watches the metadata of CRDs, and polls as soon as one changes. If the server refuses
    /// that watch, no error is reported: it polls at the interval only, and tries the watch again
    /// each hour.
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
        let crds = self.starter.start_unfiltered(&crds);
        self.crds = Some(crds.subscribe().name("the discovery source").events());
        self.refused_since = None;
    }

    /// Ends the watch on CRDs once it has been refused for a while, since each retry logs a
    /// warning.
    fn check_refusal(&mut self, event: &Event<IgnoredAny>) {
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
        if self.crds.is_none()
            && self.refused_since.is_some_and(|at| at.elapsed() >= RETRY_CRDS_AFTER)
        {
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
            event.iter().for_each(|event| self.check_refusal(event));
            match event {
                None => self.crds = None,
                // While polls fail, a change to a CRD must not bring the next retry forward.
                Some(_) if self.error.is_some() => self.follow_ups = FOLLOW_UPS,
                // The first list of CRDs may be newer than the last poll.
                Some(Event::Synced) => self.poll_soon(),
                Some(event) if event.cause().is_some_and(|cause| cause != Cause::Initial) => {
                    self.follow_ups = FOLLOW_UPS;
                    self.poll_soon();
                }
                Some(_) => {}
            }
        }
    }

    fn poll_soon(&mut self) {
        self.extra_poll.0.store(true, Ordering::Relaxed);
        self.due = self.due.min((Instant::now() + DISCOVERY_LAG).max(self.last + SHORTEST_GAP));
    }

    /// Fetches a fresh catalog. A known resource that is missing from it is kept, unless the server
    /// confirms that it is gone.
    async fn poll(discovery: Discovery, known: Option<Catalog>) -> Result<Catalog, Error> {
        let mut fresh = discovery.refresh().await?;
        let Some(known) = known else { return Ok(fresh) };
        let discovery = &discovery;
        let confirm = |resource: ApiResource| async move {
            let served = discovery.serves(resource.api_version(), resource.plural()).await;
            matches!(served, Ok(false)).then_some(resource)
        };
        let answers =
            stream::iter(missing(&known, &fresh)).map(confirm).buffer_unordered(CONFIRMATIONS);
        let gone: HashSet<_> = answers.collect::<Vec<_>>().await.into_iter().flatten().collect();
        if !gone.is_empty() {
            // One version can leave discovery a moment before its successor enters.
            fresh = discovery.refresh().await?;
        }
        // If a resource is missing but not confirmed gone, its whole group keeps its old entries.
        // Otherwise the order of its versions, and so the preferred one, would change back and
        // forth.
        let unconfirmed = missing(&known, &fresh);
        let unconfirmed: HashSet<&str> = unconfirmed
            .iter()
            .filter(|each| !gone.contains(each))
            .map(ApiResource::group)
            .collect();
        let kept =
            known.filtered(|each| unconfirmed.contains(each.group()) && !gone.contains(each));
        Ok(Catalog::merged([&kept, &fresh]))
    }
}

/// The resources of `known` whose API version and plural are not in `fresh`.
fn missing(known: &Catalog, fresh: &Catalog) -> Vec<ApiResource> {
    let listed = fresh.resources().into_iter().map(|each| (each.api_version(), each.plural()));
    let listed: HashSet<_> = listed.collect();
    let known = known.resources().into_iter();
    known.filter(|each| !listed.contains(&(each.api_version(), each.plural()))).cloned().collect()
}

#[async_trait]
impl ResourceSource for ServedResources {
    fn catalog(&self) -> Catalog {
        self.catalog.clone().unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        self.catalog.is_some()
    }

    fn saved_catalog(&self) -> Option<Catalog> {
        self.saved.clone()?
    }

    fn error(&self) -> Option<Error> {
        self.error.clone()
    }

    async fn changed(&mut self) {
        if self.saved.is_none() {
            let saved = self.starter.clusters.discovery().saved_catalog().await;
            if self.saved.insert(saved).is_some() {
                return;
            }
        }
        self.until_due().await;
        self.last = Instant::now();
        let known = self.catalog.clone().or_else(|| self.saved_catalog());
        let answer = Self::poll(self.starter.clusters.discovery(), known).await;
        self.extra_poll.0.store(false, Ordering::Relaxed);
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
