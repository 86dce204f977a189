//! A model of an API server: a history of states, and the answer to one request.

use std::collections::{BTreeMap, VecDeque};

use super::*;

/// One state of one object. No two writes give the same value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Thing {
    pub(super) uid: u32,
    pub(super) version: usize,
    pub(super) value: u32,
    pub(super) bad: bool,
}

pub(super) type Things = BTreeMap<char, Thing>;

/// One piece of an answer.
#[derive(Debug)]
pub(super) enum Reply {
    Opened,
    PageItem(char, Thing),
    PageEnd { version: usize, next: Option<String> },
    StreamItem(char, Thing),
    StreamEnd(usize),
    Put(char, Thing),
    Deleted(char, Thing),
    Bookmark(usize),
    Ended,
    Failed(Error),
}

pub(super) struct Server {
    /// The state at each version.
    pub(super) states: Vec<Things>,
    /// Older versions cannot be watched or paged from.
    pub(super) oldest: usize,
    /// The last request was a page or a check.
    pub(super) is_listed: bool,
    /// The last request was a watch, or a streaming list that has become one.
    pub(super) is_resumed: bool,
    streams: bool,
    writes: u32,
    restores: usize,
    request: Option<Request>,
    replies: VecDeque<Reply>,
    /// The version that an open watch has reached.
    cursor: Option<usize>,
}

impl Server {
    pub(super) fn new(streams: bool) -> Self {
        let (oldest, writes, restores, request, replies, cursor) = Default::default();
        let states = vec![Things::new()];
        let (is_listed, is_resumed) = (false, false);
        Self {
            states,
            oldest,
            is_listed,
            is_resumed,
            streams,
            writes,
            restores,
            request,
            replies,
            cursor,
        }
    }

    pub(super) fn version(&self) -> usize {
        self.states.len() - 1
    }

    pub(super) fn things(&self) -> &Things {
        &self.states[self.version()]
    }

    pub(super) fn put(&mut self, key: char, bad: bool) {
        self.writes += 1;
        let mut things = self.things().clone();
        let uid = things.get(&key).map_or(self.writes, |thing| thing.uid);
        things.insert(key, Thing { uid, version: self.states.len(), value: self.writes, bad });
        self.states.push(things);
    }

    pub(super) fn delete(&mut self, key: char) {
        let mut things = self.things().clone();
        if things.remove(&key).is_some() {
            self.states.push(things);
        }
    }

    /// Goes back to a backup, which cuts an answer under way.
    pub(super) fn restore(&mut self, version: usize) {
        self.states.truncate(version + 1);
        (self.oldest, self.restores) = (self.oldest.min(version), self.restores + 1);
        if self.request.is_none() && self.is_connected() {
            self.connect(None);
            self.replies.push_back(Reply::Failed(error(ErrorKind::Transport)));
        }
    }

    pub(super) fn connect(&mut self, request: Option<Request>) {
        if let Some(request) = &request {
            self.is_listed = matches!(request, Request::List(_) | Request::Check(_));
            self.is_resumed = matches!(request, Request::Watch(_));
        }
        (self.request, self.cursor) = (request, None);
        self.replies.clear();
    }

    pub(super) fn is_connected(&self) -> bool {
        self.request.is_some() || self.cursor.is_some() || !self.replies.is_empty()
    }

    pub(super) fn is_checked(&self) -> bool {
        matches!(self.request, Some(Request::Check(_)))
    }

    /// Whether a watch is open and past its initial objects.
    pub(super) fn is_watched(&self) -> bool {
        self.cursor.is_some() && self.replies.is_empty()
    }

    pub(super) fn bookmark(&self) -> Option<Reply> {
        let reached = self.cursor.filter(|cursor| self.is_watched() && *cursor <= self.version());
        reached.map(Reply::Bookmark)
    }

    pub(super) fn reply(&mut self) -> Option<Reply> {
        if let Some(request) = self.request.take() {
            self.replies = self
                .answer(request)
                .unwrap_or_else(|kind| VecDeque::from([Reply::Failed(error(kind))]));
        }
        self.is_resumed |= matches!(self.replies.front(), Some(Reply::StreamEnd(_)));
        self.replies.pop_front().or_else(|| self.next_change())
    }

    fn answer(&mut self, request: Request) -> Result<VecDeque<Reply>, ErrorKind> {
        let now = self.version();
        match request {
            Request::Check(version) if version.parse::<usize>().unwrap() > now => {
                Err(ErrorKind::VersionTooNew)
            }
            Request::Check(_) => Ok([Reply::Ended].into()),
            Request::Version => unreachable!("no history asks for a catch-up"),
            // A watch from the future is accepted, and silent until the server gets there.
            Request::Watch(request) => {
                self.cursor = Some(request.resource_version().parse().unwrap());
                Ok([Reply::Opened].into())
            }
            Request::StreamList(_) if !self.streams => Err(ErrorKind::Unsupported),
            Request::StreamList(_) => {
                self.cursor = Some(now);
                let items = self.things().iter().map(|(key, it)| Reply::StreamItem(*key, *it));
                Ok([Reply::Opened]
                    .into_iter()
                    .chain(items)
                    .chain([Reply::StreamEnd(now)])
                    .collect())
            }
            Request::List(request) => self.page(&request),
        }
    }

    fn page(&self, request: &ListRequest) -> Result<VecDeque<Reply>, ErrorKind> {
        let (version, from) = match request.page_token() {
            None if request.accepts_stale() => (self.version() / 2, 0),
            None => (self.version(), 0),
            Some(token) => {
                let parts: Vec<usize> = token.split(' ').map(|n| n.parse().unwrap()).collect();
                if parts[0] != self.restores || parts[1] < self.oldest {
                    return Err(ErrorKind::Expired);
                }
                (parts[1], parts[2])
            }
        };
        let (things, limit) = (&self.states[version], request.limit().unwrap_or(99) as usize);
        let next = format!("{} {version} {}", self.restores, from + limit);
        let end = Reply::PageEnd { version, next: (from + limit < things.len()).then_some(next) };
        let items = things.iter().skip(from).take(limit);
        Ok(items.map(|(key, thing)| Reply::PageItem(*key, *thing)).chain([end]).collect())
    }

    fn next_change(&mut self) -> Option<Reply> {
        let cursor = self.cursor?;
        if cursor < self.oldest {
            return Some(Reply::Failed(error(ErrorKind::Expired)));
        }
        let (version, after) = (cursor + 1, self.states.get(cursor + 1)?);
        self.cursor = Some(version);
        let gone = self.states[cursor].iter().find(|(key, _)| !after.contains_key(key));
        let written = || after.iter().find(|(_, thing)| thing.version == version);
        gone.map(|(key, thing)| Reply::Deleted(*key, Thing { version, ..*thing }))
            .or_else(|| written().map(|(key, thing)| Reply::Put(*key, *thing)))
    }
}
