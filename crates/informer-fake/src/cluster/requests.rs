//! Receives requests, applies the faults to them, and has the server answer.

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use informer_api::for_fake::{COMPLETE_STREAM_HEADER, Observer};
use informer_api::{Collection, Factory, RawRequest, RawResponse, Transport};
use informer_core::{Error, ErrorKind, Settings, async_trait};
use serde_json::Value;

use super::handle::FakeCluster;
use crate::parse::parse;
use crate::server::discovery;
use crate::server::faults::{Damage, Effect};
use crate::server::filter::Filter;
use crate::server::state::State;
use crate::server::status::{self, failure, no_streaming_lists};
use crate::server::wire::{Body, too_old};
use crate::{Request, Verb};

/// The chunks that are sent immediately, and the body of the watch that follows them, if any.
type Answer = (Vec<Bytes>, Option<Body>);

/// Lets a test put a transport of its own in front of the cluster. [`settle`](Self::settle) knows
/// nothing of the informers that run on such a transport.
#[async_trait]
impl Transport for FakeCluster {
    async fn send(&self, raw: RawRequest) -> Result<RawResponse, Error> {
        // An informer asks for the server's release to choose how to list. The fake has none, so
        // it is read as a stream. That request is not logged, and faults do not affect it.
        if raw.path() == ["version"] && raw.accept() == "application/json" {
            return Ok(RawResponse::new(404, ""));
        }
        let request = parse(&raw);
        let answer = match (request.write.is_some(), request.collection.clone()) {
            (false, Some(of)) => {
                self.read(request, &of).await.map(|body| RawResponse::from_stream(200, body))
            }
            _ => self
                .respond(request, &raw)
                .await
                .map(|json| RawResponse::new(200, json.to_string())),
        };
        let response = answer.or_else(status::failure_response)?;
        Ok(response
            .with_header("content-type", "application/json")
            .with_header(COMPLETE_STREAM_HEADER, "true"))
    }

    /// Each cluster is another server, and is the same for all its factories.
    fn identity(&self) -> Option<String> {
        Some(format!("fake cluster {}", self.0.lock().id.0))
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

impl FakeCluster {
    /// A new factory on this cluster. It shares no informers with other factories, like one in a
    /// separate program. Its jitter has a fixed seed.
    pub fn factory(&self) -> Factory {
        Factory::from_transport(self.clone()).settings(Settings::default().seed(0))
    }

    /// Takes the creates, applies, patches and deletes out of the log, oldest first, failed ones
    /// included. Each equals a line such as `patch deployments.apps/status shop/web`.
    pub fn take_writes(&self) -> Vec<Request> {
        let changes = |request: &mut Request| request.write.is_some() && request.verb != Verb::Get;
        self.0.lock().log.extract_if(.., changes).collect()
    }

    /// Sets what answers each [`RawRequest`], which the cluster cannot interpret by itself.
    pub fn answer_raw(
        &self,
        answer: impl Fn(&RawRequest) -> Result<Value, Error> + Send + Sync + 'static,
    ) {
        self.0.lock().answer_raw = Some(Arc::new(answer));
    }

    /// Logs a request and applies the latency and the faults to it. Every request starts here.
    async fn admit(&self, request: Request) -> Result<Option<Damage>, Error> {
        let (effect, latency) = {
            let mut state = self.0.lock();
            let effect = state.faults.effect_on(&request);
            state.log.push(request);
            state.note_activity();
            (effect, state.faults.latency)
        };
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        match effect {
            None => Ok(None),
            Some(Effect::Damage(damage)) => Ok(Some(damage)),
            Some(Effect::Fail(error)) => Err(error),
            Some(Effect::Hang) => pending().await,
        }
    }

    async fn read(&self, request: Request, collection: &Collection) -> Result<Body, Error> {
        let damage = self.admit(request.clone()).await?;
        let mut state = self.0.lock();
        if request.verb == Verb::Stream && state.faults.lacks_streaming {
            return Err(no_streaming_lists());
        }
        let verb = if request.list.is_some() { "list" } else { "watch" };
        let filter =
            state.registry.serving(collection).and_then(|of| match of.api.supports(verb) {
                true => Filter::new(of, collection),
                false => Err(failure(405, "the server does not allow this method on the resource")),
            });
        let filter = filter.inspect_err(|_| state.faults.note_lasting_failure(collection))?;
        let (start, rest) = self.answer(&mut state, filter, &request)?;
        // Dropping a watch takes the lock.
        drop(state);
        Ok(match damage {
            Some(damage) => self.0.lock().faults.damage(damage, collection, &start),
            None => stream::iter(start).map(Ok).chain(stream::iter(rest).flatten()).boxed(),
        })
    }

    fn answer(
        &self,
        state: &mut State,
        filter: Filter,
        request: &Request,
    ) -> Result<Answer, Error> {
        let Some(watch) = &request.watch else {
            let list = request.list.clone().unwrap_or_default();
            return Ok((vec![state.page(&filter, &list)?], None));
        };
        let (mut initial, from) = match watch.resource_version() {
            "" | "0" => (state.current_as_events(&filter), state.history.version),
            text => {
                let invalid = |_| failure(500, &format!("invalid resource version {text:?}"));
                (Vec::new(), text.parse().map_err(invalid)?)
            }
        };
        if from < state.history.oldest {
            return Ok((vec![too_old(from, state.history.oldest)], None));
        }
        initial.extend((request.verb == Verb::Stream).then(|| filter.form().list_end(from)));
        Ok((initial, Some(self.open_watch(state, filter, from, watch.timeout()))))
    }

    /// Answers any request but a list or a watch. If a fault damages the answer, the write still
    /// happens and only its response is lost.
    async fn respond(&self, request: Request, raw: &RawRequest) -> Result<Value, Error> {
        let damage = self.admit(request.clone()).await?;
        let answer = if let Some(write) = &request.write {
            self.0.lock().write(write)
        } else if request.verb == Verb::Discover {
            let document = discovery::document(&self.0.lock().registry, &request.line);
            document.ok_or_else(status::page_not_found)
        } else {
            let hint = "the fake cluster answers a raw request only as told by `answer_raw`";
            let answer = self.0.lock().answer_raw.clone();
            answer.ok_or_else(|| Error::new(ErrorKind::Unsupported, hint))?(raw)
        };
        // Yield in place of a network round trip. Otherwise a loop of writes would starve the test.
        tokio::task::yield_now().await;
        match damage {
            None => answer,
            Some(Damage::Cut | Damage::Close) => Err(status::reset()),
            Some(Damage::Stall) => pending().await,
        }
    }
}
