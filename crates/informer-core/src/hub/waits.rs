//! The pending waits of one informer.
//!
//! Each wait names the topics that can end it, and a change wakes only the waits on its topics.
//! So the cost of a change does not grow with the number of waits for other things.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::id::next_id;
use crate::{Key, Scope};

/// Something that can change. A stop wakes the waits on every topic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// Anything in the status of a view, which is the whole informer or one of its clusters. `None`
    /// stands for all views at once.
    Status(Option<Scope>),
    /// A source of a view has been added, removed or refused by the server, or has finished a sync
    /// or a resync. `None` stands for all views at once.
    Progress(Option<Scope>),
    /// The same, for the one source that has exactly this scope.
    Source(Scope),
    /// The source with this scope has reached a version. Versions are decimal numbers, so they are
    /// ordered by their length and then their text. `None` is only the start of a range.
    Version(Scope, Option<(usize, Arc<str>)>),
    /// The object with this key.
    Object(Key),
    /// The subscriber with this id has been removed.
    Removed(u64),
    /// The informer has stopped. No other change wakes this topic.
    Stop,
}

/// [`Topic::Status`] or [`Topic::Progress`].
type ViewTopic = fn(Option<Scope>) -> Topic;

impl Topic {
    /// The topics for a wait on a view.
    pub(crate) fn of_view(topic: ViewTopic, view: &Scope) -> [Self; 2] {
        [topic(Some(view.clone())), topic(None)]
    }

    /// The topics to wake when `scope` changes: those of every view that overlaps it.
    pub(crate) fn overlapping(topic: ViewTopic, scope: &Scope) -> [Self; 2] {
        let views = [Scope::all(), scope.whole_cluster()];
        views.map(|view| topic(scope.cluster().map(|_| view)))
    }

    pub(crate) fn version(source: Scope, version: Arc<str>) -> Self {
        Self::Version(source, Some((version.len(), version)))
    }
}

#[derive(Default)]
pub(crate) struct Waits(Mutex<BTreeMap<(Topic, u64), Arc<Notify>>>);

/// One wait's entries in [`Waits`]. Dropping it removes them.
struct Entries<'a>(&'a Waits, Vec<(Topic, u64)>);

impl Drop for Entries<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.0.lock();
        self.1.iter().for_each(|entry| _ = waits.remove(entry));
    }
}

impl Waits {
    /// Calls `check` now and after each change to one of `topics`, until it gives an answer.
    pub(super) async fn until<R>(
        &self,
        topics: impl IntoIterator<Item = Topic>,
        mut check: impl FnMut() -> Option<R>,
    ) -> R {
        let (id, changed) = (next_id(), Arc::new(Notify::new()));
        let entries = Entries(self, topics.into_iter().map(|topic| (topic, id)).collect());
        self.0.lock().extend(entries.1.iter().map(|entry| (entry.clone(), changed.clone())));
        loop {
            if let Some(answer) = check() {
                return answer;
            }
            changed.notified().await;
        }
    }

    /// Wakes the waits on these topics. A version also wakes the waits for lower versions.
    pub(crate) fn wake(&self, topics: impl IntoIterator<Item = Topic>) {
        let waits = self.0.lock();
        let found = topics.into_iter().take_while(|_| !waits.is_empty()).flat_map(|topic| {
            let first = match &topic {
                Topic::Version(source, _) => Topic::Version(source.clone(), None),
                topic => topic.clone(),
            };
            waits.range((first, 0)..=(topic, u64::MAX))
        });
        let found: Vec<_> = found.map(|(_, changed)| changed.clone()).collect();
        drop(waits);
        found.iter().for_each(|changed| changed.notify_one());
    }

    pub(super) fn wake_all(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        all.iter().for_each(|changed| changed.notify_one());
    }
}
