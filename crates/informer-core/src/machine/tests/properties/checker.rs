//! Passes a model server's responses to a machine, and checks each request and event it produces.

use super::*;

pub(super) struct Checker {
    pub(super) rig: Rig,
    pub(super) server: Server,
    setup: Setup,
    /// The last version that the machine was told.
    last_version: Option<usize>,
    /// The bad states that have been reported.
    reported: Things,
    /// The server has sent an error that can only be recovered from by a list.
    needs_list: bool,
    garbled_after: Option<usize>,
    /// The watches that ended in a 500 at this version, since a check or a page last failed.
    rejected: (Option<usize>, u32),
    /// When the current watch was asked for, if it is one of the short ones for a proxy.
    short_watch_since: Option<Instant>,
    asked: u64,
    served: u64,
    due: Option<Instant>,
    /// The ticket that the list under way serves, and whether it is a resync.
    listing: (u64, bool),
    restore: Option<Restore>,
    /// Failures in a row, and when the first watch after them was accepted.
    failures: (u32, Option<Instant>),
    /// The last failure said that the version is of no use.
    outdated: bool,
    watched_since: Option<Instant>,
    next_request: Option<RangeInclusive<Instant>>,
    pub(super) watch_ends: Instant,
}

/// The machine holds states that the server has forgotten.
#[derive(Clone, Copy, Default)]
struct Restore {
    revealed: bool,
    /// The server reached the machine's version first, so only a resync is sure to repair it.
    hidden: bool,
}

impl Checker {
    pub(super) fn new(setup: Setup) -> Self {
        let settings = Settings::default().list_mode(setup.mode).page_size(2).seed(setup.seed);
        let rig = Rig::new(settings.resync_every(setup.period, Resync::FromServer));
        let mut checker = Self {
            watch_ends: rig.now,
            server: Server::new(setup.streams),
            rig,
            setup,
            last_version: None,
            reported: Things::new(),
            needs_list: true,
            garbled_after: None,
            rejected: (None, 0),
            short_watch_since: None,
            outdated: false,
            asked: 0,
            served: 0,
            due: None,
            listing: (0, false),
            restore: None,
            failures: (0, None),
            watched_since: None,
            next_request: None,
        };
        checker.forward_request();
        checker
    }

    pub(super) fn resync(&mut self) {
        self.asked += 1;
        self.rig.resync(self.asked);
        self.assert_no_changes();
    }

    pub(super) fn answer_version_request(&mut self) {
        if self.rig.machine.wants_version() {
            self.rig.server_is_at(&self.server.version().to_string());
            self.assert_no_changes();
        }
    }

    pub(super) fn restore(&mut self, version: usize) {
        self.has_hidden_restore();
        self.server.restore(version);
        if self.last_version > Some(version) {
            self.restore.get_or_insert_default().revealed = false;
        }
    }

    /// Whether the server was restored in a way that the machine cannot have detected.
    pub(super) fn has_hidden_restore(&mut self) -> bool {
        let Some(restore) = &mut self.restore else { return false };
        restore.hidden |= !restore.revealed && Some(self.server.version()) >= self.last_version;
        restore.hidden
    }

    /// Lets time pass while the server says nothing.
    pub(super) fn pass_until(&mut self, until: Instant) {
        while self.rig.machine.poll_deadline() <= until {
            self.rig.wait();
            self.assert_no_changes();
        }
        self.rig.now = self.rig.now.max(until);
    }

    pub(super) fn send(&mut self, reply: Reply) {
        self.has_hidden_restore();
        let (before, now) = (self.rig.replica.0.clone(), self.rig.now);
        self.rig.input(self.input(&reply));
        match reply {
            Reply::PageEnd { version, next: None } | Reply::StreamEnd(version) => {
                self.check_list(&before, version);
                self.watched_since = matches!(reply, Reply::StreamEnd(_)).then_some(now);
            }
            Reply::Put(key, thing) | Reply::Deleted(key, thing) => {
                let deleted = matches!(reply, Reply::Deleted(..));
                let mut expected = Vec::new();
                self.expect(&before, key, (!deleted).then_some(thing), "watch", &mut expected);
                let heard = self.changes();
                assert!(self.restore.is_some() || heard == expected, "{heard:?} != {expected:?}");
                self.last_version = Some(thing.version);
            }
            Reply::Bookmark(version) => _ = self.rig.heard(&format!("Bookmark {version}")),
            Reply::Failed(error) => self.check_failure(&error),
            Reply::Opened => {
                self.watched_since = self.server.is_watched().then_some(now);
                self.failures.1 = self.failures.1.or(self.short_watch_since);
            }
            _ => {}
        }
        self.failures.1 = self.failures.1.or(self.watched_since);
        self.assert_no_changes();
    }

    fn input(&self, reply: &Reply) -> Input<u32> {
        let item = |key: &char, Thing { uid, version, value, bad }: &Thing| {
            let (mark, bad) =
                (if self.setup.fingerprints { '~' } else { '=' }, "!".repeat(*bad as _));
            item(&format!("{key}#{uid}@{version}{mark}{value}{bad}"))
        };
        match reply {
            Reply::Opened => Input::Opened { timed_by_server: true },
            Reply::PageItem(key, thing) => Input::Part(ListPart::Item(item(key, thing))),
            Reply::PageEnd { version, next } => Input::Part(ListPart::End {
                resource_version: version.to_string(),
                next_page: next.clone(),
            }),
            Reply::StreamItem(key, thing) => Input::Event(WatchEvent::Added(item(key, thing))),
            Reply::StreamEnd(version) => Input::Event(WatchEvent::ListEnd(version.to_string())),
            Reply::Put(key, thing) => Input::Event(WatchEvent::Modified(item(key, thing))),
            Reply::Deleted(key, thing) => Input::Event(WatchEvent::Deleted(item(key, thing))),
            Reply::Bookmark(version) => Input::Event(WatchEvent::Bookmark(version.to_string())),
            Reply::Ended => Input::Ended,
            Reply::Failed(error) => Input::Failed(error.clone()),
        }
    }

    /// The machine's events about objects, sorted by key and in order within a key.
    fn changes(&mut self) -> Vec<String> {
        let mut events = self.rig.take_events();
        events.retain(|event| event.key().is_some());
        events.sort_by_key(|event| event.key().cloned());
        let line = |event: &Event<u32>| match event {
            Event::Added { object, .. } | Event::Modified { new: object, .. } => {
                format!("{event} {}", **object)
            }
            _ => event.to_string(),
        };
        events.iter().map(line).collect()
    }

    /// Adds the events expected for a key whose state is `now`. Returns whether it is unchanged.
    fn expect(
        &mut self,
        before: &BTreeMap<Key, Object<u32>>,
        key: char,
        now: Option<Thing>,
        cause: &str,
        expected: &mut Vec<String>,
    ) -> bool {
        let mut held = before.get(key.to_string().as_str());
        let uid = now.map(|thing| thing.uid.to_string());
        if held.take_if(|held| held.header().uid() != uid.as_deref()).is_some() {
            expected.push(format!("Deleted {key} ({cause})"));
        }
        let reported = self.reported.remove(&key);
        match (held, now) {
            (_, None) => {}
            (_, Some(thing)) if thing.bad => {
                self.reported.insert(key, thing);
                if reported != now {
                    expected.push(format!("Error: cannot read pods: {key}: bad"));
                }
            }
            (Some(held), Some(thing)) if **held == thing.value => return true,
            (held, Some(thing)) => {
                let change = if held.is_some() { "Modified" } else { "Added" };
                expected.push(format!("{change} {key} ({cause}) {}", thing.value));
            }
        }
        false
    }

    /// Guarantees 3, 4, 8 and 12: a list amounts to exactly the differences, and the replays.
    fn check_list(&mut self, before: &BTreeMap<Key, Object<u32>>, version: usize) {
        let (things, (ticket, resync)) = (self.server.states[version].clone(), self.listing);
        let cause = if self.last_version.is_some() { "relist" } else { "initial" };
        let mut expected = Vec::new();
        for key in KEYS {
            if self.expect(before, key, things.get(&key).copied(), cause, &mut expected) && resync {
                expected.push(format!("Modified {key} (resync) {}", things[&key].value));
            }
        }
        let heard = self.changes();
        let went_back = Some(version) < self.last_version;
        assert!(self.restore.is_some() || !went_back, "the store went back");
        if self.setup.fingerprints || self.restore.is_none() {
            assert_eq!(heard, expected);
        }
        match &mut self.restore {
            Some(restore) if !(self.setup.fingerprints || resync || restore.revealed) => {
                restore.revealed = went_back;
            }
            _ => self.restore = None,
        }
        if self.restore.is_none() {
            self.assert_holds(&things);
        }
        if resync || self.last_version.is_none() {
            self.due = (!self.setup.period.is_zero()).then(|| self.rig.now + self.setup.period);
        }
        (self.last_version, self.served) = (Some(version), ticket);
        (self.needs_list, self.garbled_after, self.rejected) = (false, None, (None, 0));
    }

    /// Guarantee 14: each failure in a row doubles the wait, up to the cap or `Retry-After`.
    fn check_failure(&mut self, error: &Error) {
        let now = self.rig.now;
        if self.rejected.0 != self.last_version || self.server.is_listed {
            self.rejected = (self.last_version, 0);
        }
        self.rejected.1 += u32::from(error.code() == Some(500) && self.server.is_resumed);
        match error.kind() {
            ErrorKind::Unsupported => return,
            ErrorKind::Expired => self.needs_list = true,
            ErrorKind::VersionTooNew => {
                (self.needs_list, self.restore.as_mut().unwrap().revealed) = (true, true);
            }
            ErrorKind::Absent => {
                self.needs_list = true;
                self.reported.clear();
                self.rig.holds("");
            }
            ErrorKind::Undecodable => {
                self.needs_list |= std::mem::replace(&mut self.garbled_after, self.last_version)
                    == self.last_version;
            }
            _ => {}
        }
        let healthy = |since: Option<Instant>| since.is_some_and(|at| now - at >= 10 * SECOND);
        let in_a_row = if healthy(self.failures.1) { 0 } else { self.failures.0 };
        let outdated = matches!(error.kind(), ErrorKind::Expired | ErrorKind::VersionTooNew);
        let is_news = outdated && !self.outdated;
        let least = match error.kind() {
            _ if is_news => 400 * MILLI,
            // One retry comes early, at the time when a lasting refusal starts to fail waits.
            ErrorKind::Refused | ErrorKind::Absent => Duration::from_nanos(1),
            _ => (400 * MILLI * (1 << in_a_row.min(6))).min(15 * SECOND),
        };
        let most = if is_news || healthy(self.watched_since) { 800 * MILLI } else { 30 * SECOND };
        let asked = error.retry_after().unwrap_or_default();
        self.next_request = Some(now + least.max(asked)..=now + most.max(asked + 800 * MILLI));
        (self.failures, self.watched_since) = ((in_a_row + 1, None), None);
        assert!(self.rig.machine.is_waiting());
    }

    /// Guarantee 4: nothing but a whole list or a watch event changes an object.
    fn assert_no_changes(&mut self) {
        assert_eq!(joined(self.changes()), "");
        self.forward_request();
    }

    /// Passes on the machine's request, if it is allowed to make it (guarantees 6, 7, 8 and 14).
    fn forward_request(&mut self) {
        let (now, last_version) =
            (self.rig.now, self.last_version.map(|version| version.to_string()));
        let resync = self.asked > self.served || self.due.is_some_and(|due| due <= now);
        assert_eq!(self.rig.status().resource_version(), last_version.as_deref());
        assert_eq!(self.rig.status().resyncs_served, self.served);
        assert!(!resync || self.rig.status().phase != Phase::Watching, "a resync is late");
        let last_failure = self.rig.status().last_error().map(Error::kind);
        self.outdated = matches!(last_failure, Some(ErrorKind::Expired | ErrorKind::VersionTooNew));
        let request = self.rig.machine.poll_request();
        if let Some(Request::Watch(watch) | Request::StreamList(watch)) = &request {
            self.watch_ends = now + watch.timeout();
            self.short_watch_since = (watch.timeout() < 20 * SECOND).then_some(now);
        }
        let resumes = |version: &str| {
            assert!(!self.needs_list && !resync, "it resumes where it must list");
            assert_eq!(Some(version), last_version.as_deref());
        };
        match &request {
            None if self.rig.machine.is_waiting() => {}
            None => return,
            Some(Request::Check(version)) => resumes(version),
            Some(Request::Watch(watch)) => resumes(watch.resource_version()),
            Some(Request::List(page)) if page.page_token().is_some() => {}
            Some(list) => {
                let restored = self.restore.is_some_and(|restore| restore.revealed);
                let stuck = self.rejected.1 >= 3;
                let has_reason = self.needs_list || resync || restored || stuck;
                assert!(has_reason, "it lists where it could resume");
                if let Request::List(page) = list {
                    let allows_older = page.min_version().is_some_and(|min| !min.is_empty());
                    assert!(
                        !allows_older || !resync && page.min_version() == last_version.as_deref()
                    );
                }
                let stale = matches!(list, Request::List(page) if page.accepts_stale());
                assert!(
                    !stale
                        || self.setup.mode == ListMode::Cached && last_version.is_none() && !resync
                );
                (self.listing, self.needs_list) =
                    ((self.asked, resync), self.needs_list || !resync && !stuck);
            }
        }
        if let Some(allowed) = self.next_request.take_if(|_| request.is_some()) {
            assert!(allowed.contains(&now), "a retry at {now:?} is outside {allowed:?}");
        }
        self.watched_since = None;
        self.server.connect(request);
    }

    /// Guarantees 1 and 12: the store has these things, and knows which of them are bad.
    pub(super) fn assert_holds(&self, things: &Things) {
        let bad = things.iter().filter(|(_, thing)| thing.bad).map(|(key, _)| key);
        assert_eq!(joined(&self.rig.undecodable), joined(bad));
        for key in KEYS {
            match (self.rig.replica.0.get(key.to_string().as_str()), things.get(&key)) {
                (Some(held), Some(thing)) if thing.bad => {
                    assert_eq!(held.header().uid(), Some(&*thing.uid.to_string()));
                }
                (held, thing) => {
                    let good = thing.filter(|thing| !thing.bad);
                    assert_eq!(held.map(|held| **held), good.map(|thing| thing.value), "{key}");
                }
            }
        }
    }
}
