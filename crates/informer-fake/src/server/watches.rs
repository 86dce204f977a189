//! The open watches, and the events that wait to be sent on each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;

use super::filter::Filter;
use super::history::Change;
use super::wire::too_old;

#[derive(Default)]
pub(crate) struct Watches {
    pub(crate) open: BTreeMap<u64, Open>,
    /// How many watches have ever been opened, which is the id of the newest.
    pub(crate) opened: u64,
    pub(crate) holds_all: bool,
    /// The resources whose events the test is withholding.
    pub(crate) held: BTreeSet<Arc<str>>,
}

pub(crate) struct Open {
    pub(crate) filter: Filter,
    /// The watch gets the changes after this version, which may be ahead of the cluster's.
    pub(crate) from: u64,
    /// The version of the last line sent.
    pub(crate) sent: u64,
    pub(crate) queue: VecDeque<(u64, Bytes)>,
    pub(crate) condition: Condition,
    pub(crate) waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    Live,
    /// It ends cleanly once its queue has been sent.
    Finishing,
    Closed,
    Dropped,
    Hung,
}

impl Open {
    pub(crate) fn announce(&mut self, change: &Change) {
        if self.condition == Condition::Live && change.version > self.from {
            self.queue.extend(self.filter.event(change).map(|line| (change.version, line)));
        }
    }

    pub(crate) fn bookmark(&mut self, version: u64) {
        if self.condition == Condition::Live && version >= self.from {
            self.queue.push_back((version, self.filter.form().bookmark(version)));
        }
    }
}

impl Watches {
    pub(crate) fn each(&mut self, mut act: impl FnMut(&mut Open)) {
        for watch in self.open.values_mut() {
            act(watch);
            if !watch.queue.is_empty() || watch.condition != Condition::Live {
                watch.waker.take().into_iter().for_each(Waker::wake);
            }
        }
    }

    pub(crate) fn holds(&self, watch: &Open) -> bool {
        self.holds_all || self.held.contains(&watch.filter.of.name)
    }

    /// Ends the watches of a resource once their queued events have been sent.
    pub(crate) fn finish(&mut self, resource: &str) {
        self.each(|watch| {
            if watch.condition == Condition::Live && &*watch.filter.of.name == resource {
                watch.condition = Condition::Finishing;
            }
        });
    }

    pub(crate) fn expire(&mut self, oldest: u64) {
        self.each(|watch| {
            if matches!(watch.condition, Condition::Live | Condition::Finishing)
                && !watch.queue.is_empty()
            {
                watch.queue = [(watch.sent, too_old(watch.sent, oldest))].into();
                watch.condition = Condition::Finishing;
            }
        });
    }

    pub(crate) fn drop_all(&mut self) {
        self.each(|watch| watch.condition = Condition::Dropped);
    }

    /// Describes each watch that `settle()` must wait for. Held events do not count.
    pub(crate) fn pending(&self, version: u64) -> impl Iterator<Item = String> {
        self.open.values().filter_map(move |watch| {
            let problem = match watch.condition {
                Condition::Hung => "hangs, and its client has not given up",
                Condition::Closed | Condition::Dropped => {
                    "has ended, and its client has not noticed"
                }
                _ if watch.from > version => "is silent, as its version lies in the future",
                _ if self.holds(watch) => return None,
                Condition::Live if watch.queue.is_empty() => return None,
                Condition::Live | Condition::Finishing => "is not being read",
            };
            Some(format!("a watch of {} {problem}", watch.filter.collection))
        })
    }
}
