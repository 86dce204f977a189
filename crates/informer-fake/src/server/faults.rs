//! Requests that fail, hang or are cut.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use informer_api::Collection;
use informer_core::{Error, ErrorKind};
use tokio::time::Instant;

use super::status::{failure, reset};
use super::wire::Body;
use crate::{Request, Verb};

/// What goes wrong with which requests. Give it to [`FakeCluster::fail`](crate::FakeCluster::fail).
///
/// It hits every new request until [`FakeCluster::heal`](crate::FakeCluster::heal), unless it is
/// limited to a verb, a resource, a namespace or a number of times:
///
/// ```
/// use informer_fake::{FakeCluster, Fault, Verb};
///
/// let cluster = FakeCluster::new();
/// cluster.fail(Fault::status(500).verb(Verb::List).times(3));
/// cluster.fail(Fault::forbidden().resource("secrets").namespace("vault"));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is given to `FakeCluster::fail`"]
pub struct Fault {
    effect: Effect,
    verb: Option<Verb>,
    pub(crate) resource: Option<String>,
    namespace: Option<String>,
    after: u32,
    pub(crate) times: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Fail(Error),
    Hang,
    Damage(Damage),
}

/// How an answer ends half-way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Damage {
    Cut,
    Close,
    Stall,
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self { effect, verb: None, resource: None, namespace: None, after: 0, times: None }
    }

    /// Fails with exactly this error.
    pub fn error(error: Error) -> Self {
        Self::new(Effect::Fail(error))
    }

    /// Answers with this HTTP status and the message `injected fault`.
    pub fn status(code: u16) -> Self {
        Self::error(failure(code, "injected fault"))
    }

    /// Answers 403 with the message `forbidden`.
    pub fn forbidden() -> Self {
        Self::error(failure(403, "forbidden"))
    }

    /// Answers 429 with a `Retry-After`.
    pub fn throttle(retry_after: Duration) -> Self {
        Self::error(failure(429, "too many requests").with_retry_after(retry_after))
    }

    /// Refuses the connection, as a server that is down does.
    pub fn unreachable() -> Self {
        Self::error(Error::new(ErrorKind::Transport, "connection refused").with_unsent_mark())
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::new(Effect::Hang)
    }

    /// Sends half of a list, or a watch with no event, and breaks the connection. A write is
    /// made, and only its answer is lost.
    pub fn cut() -> Self {
        Self::new(Effect::Damage(Damage::Cut))
    }

    /// Like [`cut`](Self::cut), but the answer ends cleanly.
    pub fn close_early() -> Self {
        Self::new(Effect::Damage(Damage::Close))
    }

    /// Like [`cut`](Self::cut), but the connection stays open and silent.
    pub fn stall() -> Self {
        Self::new(Effect::Damage(Damage::Stall))
    }

    /// Hits only this verb. [`Verb::List`] covers streaming lists too.
    pub fn verb(self, verb: Verb) -> Self {
        Self { verb: Some(verb), ..self }
    }

    /// Hits only this resource, which must be installed.
    pub fn resource(self, resource: &str) -> Self {
        Self { resource: Some(resource.to_owned()), ..self }
    }

    /// Hits only requests for this namespace, and not those across all namespaces.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Lets this many matching requests pass first, for example to hit the second page of a list.
    pub fn after(self, requests: u32) -> Self {
        Self { after: requests, ..self }
    }

    /// Ends by itself once it has hit this many requests.
    pub fn times(self, requests: u32) -> Self {
        Self { times: Some(requests), ..self }
    }

    fn applies_to(&self, request: &Request) -> bool {
        let is_verb =
            |verb| verb == request.verb || (verb, request.verb) == (Verb::List, Verb::Stream);
        let collection = request.collection();
        let is_resource = |name: &str| {
            let names = name.split_once('.').unwrap_or((name, ""));
            collection.is_some_and(|asked| (asked.plural(), asked.group()) == names)
        };
        self.times != Some(0)
            && self.verb.is_none_or(is_verb)
            && self.resource.as_deref().is_none_or(is_resource)
            && (self.namespace.is_none()
                || self.namespace.as_deref() == collection.and_then(Collection::namespace))
    }
}

/// How the last request for a collection went wrong.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    /// It failed, and so will the next.
    Fails,
    /// It hangs, and so will the next.
    Hangs,
}

#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) active: Vec<Fault>,
    pub(crate) lacks_streaming: bool,
    pub(crate) latency: Duration,
    /// How often a fault with a [`Fault::times`] limit has hit.
    pub(crate) hits: u64,
    /// When a counted fault last hit a write or a raw request, or the cluster was last healed.
    pub(crate) ended_at: Option<Instant>,
    outcomes: HashMap<Collection, Outcome>,
    /// The stalled answers. Each `Weak` is alive for as long as a client is waiting for that
    /// answer.
    stalled: Vec<(Collection, Weak<()>)>,
}

/// The key in `outcomes`. It is always metadata-only, because a version check is metadata-only even
/// if its informer is not.
fn outcome_key(collection: &Collection) -> Collection {
    collection.clone().with_metadata_only()
}

/// The key for the same collection without selectors. A version check may be sent without them, and
/// a lasting failure does not depend on them.
fn key_without_selectors(collection: &Collection) -> Collection {
    let whole = Collection::new(collection.api_version(), collection.plural());
    let whole = collection.namespace().into_iter().fold(whole, Collection::with_namespace);
    let cluster = collection.logical_cluster().into_iter();
    outcome_key(&cluster.fold(whole, Collection::with_logical_cluster))
}

impl Faults {
    /// The first half of an answer.
    pub(crate) fn damage(&mut self, how: Damage, of: &Collection, start: &[Bytes]) -> Body {
        // A page is cut in the middle of its bytes, and a stream between two lines.
        let half = match start {
            [page] if !page.starts_with(br#"{"type""#) => vec![page.slice(..page.len() / 2)],
            lines => lines[..lines.len() / 2].to_vec(),
        };
        let half = stream::iter(half).map(Ok);
        match how {
            Damage::Cut => half.chain(stream::iter([Err(reset())])).boxed(),
            Damage::Close => half.boxed(),
            Damage::Stall => {
                let waiting = Arc::new(());
                self.stalled.retain(|(_, other)| other.strong_count() > 0);
                self.stalled.push((of.clone(), Arc::downgrade(&waiting)));
                half.chain(stream::pending())
                    .inspect(move |_| _ = Arc::strong_count(&waiting))
                    .boxed()
            }
        }
    }

    /// Describes each stalled answer that `settle()` must wait for, because a retry will not stall.
    pub(crate) fn pending(&self) -> impl Iterator<Item = String> {
        let waited_on = self.stalled.iter().filter(|(_, waiting)| waiting.strong_count() > 0);
        let temporary = waited_on.filter(|(of, _)| self.outcome(of) != Some(Outcome::Hangs));
        temporary.map(|(of, _)| format!("an answer about {of} stalls, and its client still waits"))
    }

    pub(crate) fn outcome(&self, collection: &Collection) -> Option<Outcome> {
        let whole = self.outcomes.get(&key_without_selectors(collection));
        let own = self.outcomes.get(&outcome_key(collection));
        whole.or(own).copied()
    }

    /// Drops what is kept about answers and collections that no informer reads any more.
    pub(crate) fn keep_only(&mut self, read: &[Collection]) {
        let keys: HashSet<_> =
            read.iter().flat_map(|of| [key_without_selectors(of), outcome_key(of)]).collect();
        self.outcomes.retain(|key, _| keys.contains(key));
        self.stalled.retain(|(_, waiting)| waiting.strong_count() > 0);
    }

    #[cfg(test)]
    pub(crate) fn remembered(&self) -> usize {
        self.outcomes.len() + self.stalled.len()
    }

    pub(crate) fn note_lasting_failure(&mut self, collection: &Collection) {
        self.outcomes.insert(outcome_key(collection), Outcome::Fails);
    }

    /// Forgets which collections fail or hang, after a change that may let them succeed.
    pub(crate) fn forget_outcomes(&mut self) {
        self.outcomes.clear();
    }

    /// Finds the oldest fault that hits this request, counts the hit and records the outcome.
    pub(crate) fn effect_on(&mut self, request: &Request) -> Option<Effect> {
        let key = request.collection().filter(|_| request.write.is_none()).map(outcome_key);
        key.iter().for_each(|key| _ = self.outcomes.remove(key));
        let mut matching = self.active.iter_mut().filter(|fault| fault.applies_to(request));
        let fault = matching.find_map(|fault| match fault.after.checked_sub(1) {
            Some(left) => {
                fault.after = left;
                None
            }
            None => Some(fault),
        })?;
        if let Some(times) = &mut fault.times {
            *times -= 1;
            self.hits += 1;
            if request.write.is_some() || request.verb == Verb::Raw {
                self.ended_at = Some(Instant::now());
            }
        }
        // A fault that hits only streaming lists does not last, since informers fall back to pages.
        let lasts = fault.times.is_none() && fault.verb != Some(Verb::Stream);
        let outcome = match fault.effect {
            Effect::Hang | Effect::Damage(Damage::Stall) if lasts => Some(Outcome::Hangs),
            _ => lasts.then_some(Outcome::Fails),
        };
        let effect = fault.effect.clone();
        // An informer confirms a 404 through discovery. If that fails for a while, the informer has
        // more to do, so it must not count as settled.
        if request.verb == Verb::Discover && !lasts {
            self.forget_outcomes();
        }
        self.outcomes.extend(key.zip(outcome));
        Some(effect)
    }
}
