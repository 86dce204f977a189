//! Tests of the machine's decisions. They need no runtime: the rig is the server and the clock.

mod catch_up;
mod diff;
mod listing;
mod properties;
mod proxies;
mod recovery;
mod resume;
mod resync;
mod retry_after;
mod slots;
mod watching;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{Input, Machine, Request};
use crate::status::SourceSpec;
use crate::testing::*;
use crate::{
    Error, ErrorKind, Event, Key, ListMode, ListPart, Phase, Scope, Settings, SourceStatus,
    WatchEvent,
};

struct Rig {
    machine: Machine<u32>,
    now: Instant,
    replica: Replica,
    undecodable: BTreeSet<Key>,
    /// The timeout of the last watch or streaming list.
    timeout: Duration,
}

fn spec() -> SourceSpec {
    SourceSpec { name: "pods".into(), scope: Scope::all(), shard: None, optional: false }
}

fn paged() -> Settings {
    Settings::default().list_mode(ListMode::Paged)
}

impl Rig {
    fn of(spec: SourceSpec, settings: Settings) -> Self {
        let now = Instant::now();
        let machine = Machine::new(&spec, settings.clone(), settings.seed.unwrap_or(1), now);
        let (replica, undecodable, timeout) = Default::default();
        Self { machine, now, replica, undecodable, timeout }
    }

    fn new(settings: Settings) -> Self {
        Self::of(spec(), settings)
    }

    /// Has listed `items` at version 10, and its watch was accepted just now.
    fn watching(items: &str) -> Self {
        Self::watching_with(paged(), items)
    }

    fn watching_with(settings: Settings, items: &str) -> Self {
        let mut rig = Self::new(settings);
        rig.list(items, "10").expect("watch 10").open().take_events();
        rig
    }

    fn request(&mut self) -> String {
        match self.machine.poll_request() {
            None => "nothing".to_owned(),
            Some(Request::Check(version)) => format!("check {version}"),
            Some(Request::Version) => "version".to_owned(),
            Some(Request::StreamList(request)) => {
                self.timeout = request.timeout();
                format!("stream{}", request.resource_version())
            }
            Some(Request::Watch(request)) => {
                self.timeout = request.timeout();
                format!("watch {}", request.resource_version())
            }
            Some(Request::List(request)) => {
                let limit = request.limit().map_or("all".to_owned(), |limit| limit.to_string());
                let page = request.page_token().map(|token| format!(" from {token}"));
                let stale = if request.accepts_stale() { " stale" } else { "" };
                format!("list {limit}{}{stale}", page.unwrap_or_default())
            }
        }
    }

    #[track_caller]
    fn expect(&mut self, request: &str) -> &mut Self {
        assert_eq!(self.request(), request);
        self
    }

    /// Expects no request until a wait is over, and then this one.
    #[track_caller]
    fn retries(&mut self, request: &str) -> &mut Self {
        assert!(self.machine.is_waiting());
        self.expect("nothing").wait();
        self.expect(request)
    }

    fn take_events(&mut self) -> Vec<Event<u32>> {
        let update = self.machine.poll_update();
        update.events.iter().for_each(|event| self.replica.apply(event));
        for (key, error) in update.undecodable {
            match error {
                Some(_) => _ = self.undecodable.insert(key),
                None => assert!(self.undecodable.remove(&key), "{key} was not undecodable"),
            }
        }
        update.events
    }

    /// Expects exactly these events since the last call.
    #[track_caller]
    fn heard(&mut self, events: &str) -> &mut Self {
        assert_eq!(joined(self.take_events()), events);
        self
    }

    #[track_caller]
    fn holds(&mut self, objects: &str) -> &mut Self {
        self.take_events();
        assert_eq!(self.replica.values(), objects);
        self
    }

    fn status(&self) -> &SourceStatus {
        self.machine.status()
    }

    fn stale_for(&self) -> Option<Duration> {
        self.status().stale_since.map(|since| self.now - since)
    }

    fn input(&mut self, input: Input<u32>) -> &mut Self {
        self.machine.handle_input(input, self.now);
        self
    }

    fn items(&mut self, items: &str) -> &mut Self {
        for text in items.split_whitespace() {
            self.input(Input::Part(ListPart::Item(item(text))));
        }
        self
    }

    fn page(&mut self, items: &str, version: &str, next: Option<&str>) -> &mut Self {
        let (resource_version, next_page) = (version.to_owned(), next.map(str::to_owned));
        self.items(items).input(Input::Part(ListPart::End { resource_version, next_page }))
    }

    fn list(&mut self, items: &str, version: &str) -> &mut Self {
        self.page(items, version, None)
    }

    fn open(&mut self) -> &mut Self {
        self.input(Input::Opened { timed_by_server: true })
    }

    fn add(&mut self, items: &str) -> &mut Self {
        for text in items.split_whitespace() {
            self.input(Input::Event(WatchEvent::Added(item(text))));
        }
        self
    }

    fn modify(&mut self, text: &str) -> &mut Self {
        self.input(Input::Event(WatchEvent::Modified(item(text))))
    }

    fn delete(&mut self, text: &str) -> &mut Self {
        self.input(Input::Event(WatchEvent::Deleted(item(text))))
    }

    fn bookmark(&mut self, version: &str) -> &mut Self {
        self.input(Input::Event(WatchEvent::Bookmark(version.to_owned())))
    }

    fn list_end(&mut self, version: &str) -> &mut Self {
        self.input(Input::Event(WatchEvent::ListEnd(version.to_owned())))
    }

    fn end(&mut self) -> &mut Self {
        self.input(Input::Ended)
    }

    fn fail(&mut self, kind: ErrorKind) -> &mut Self {
        self.input(Input::Failed(error(kind)))
    }

    /// Ends the watch with a 410, and goes on to the list that follows.
    #[track_caller]
    fn expire(&mut self) -> &mut Self {
        self.fail(ErrorKind::Expired).heard("Error: cannot watch pods: expired").retries("list 500")
    }

    /// Answers the request for the current version, which must be under way.
    #[track_caller]
    fn server_is_at(&mut self, version: &str) -> &mut Self {
        assert!(self.machine.wants_version(), "the version was not asked for");
        self.machine.handle_version(Ok(version.to_owned()), self.now);
        self
    }

    fn fail_with(&mut self, kind: ErrorKind, code: u16) -> &mut Self {
        self.input(Input::Failed(error(kind).with_code(code)))
    }

    fn resync(&mut self, ticket: u64) -> &mut Self {
        self.machine.handle_resync(ticket, self.now);
        self
    }

    /// Moves the clock to the next deadline, and returns how far that was.
    fn wait(&mut self) -> Duration {
        let delay = self.machine.poll_deadline() - self.now;
        self.now += delay;
        self.machine.handle_time(self.now);
        assert!(self.machine.poll_deadline() > self.now, "the driver would spin");
        delay
    }

    fn pass(&mut self, time: Duration) -> &mut Self {
        let until = self.now + time;
        while self.machine.poll_deadline() <= until {
            self.wait();
        }
        self.now = until;
        self.machine.handle_time(until);
        self
    }

    /// Expects the current request to be given up after exactly this long.
    #[track_caller]
    fn gives_up_after(&mut self, time: Duration) -> &mut Self {
        assert!(!self.pass(time - MILLI).machine.is_waiting(), "it gave up early");
        assert!(self.expect("nothing").pass(MILLI).machine.is_waiting(), "it did not give up");
        self
    }
}
