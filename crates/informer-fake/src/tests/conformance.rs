//! The conformance check passes a sound source, and names the rule behind each flaw.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::watch;

use crate::{
    Change, Conformance, Error, ErrorKind, Header, Item, Key, List, ListRequest, ListWatch, Watch,
    WatchEvent, WatchRequest, async_trait,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    Undecodable,
    ListWithoutEnd,
    ListKeepsDeleted,
    VersionOfTheList,
    VersionStays,
    UidIsTheName,
    PagesOfThePresent,
    WatchFromNow,
    WatchFromTheStart,
    WatchLacksDeletions,
    StreamWithoutEnd,
    ContainsEverything,
}

/// The collection at version `n` is what the first `n` changes of the journal leave.
#[derive(Clone)]
struct Journal(Flaw, Arc<watch::Sender<Vec<Change>>>);

impl Journal {
    fn now(&self) -> usize {
        self.1.borrow().len()
    }

    /// The versions at which each object was made and last changed.
    fn at(&self, version: usize) -> BTreeMap<Key, (usize, usize)> {
        let mut objects = BTreeMap::new();
        for (change, at) in self.1.borrow()[..version].iter().zip(1..) {
            match change {
                Change::Put { key, .. } => objects.entry(key.clone()).or_insert((at, at)).1 = at,
                Change::Delete { .. } if self.0 == Flaw::ListKeepsDeleted => {}
                Change::Delete { key } => _ = objects.remove(key),
            }
        }
        objects
    }

    fn item(&self, key: &Key, (made, changed): (usize, usize)) -> Item<()> {
        let uid = if self.0 == Flaw::UidIsTheName { key.to_string() } else { made.to_string() };
        let version = match self.0 {
            Flaw::VersionOfTheList => self.now(),
            Flaw::VersionStays => made,
            _ => changed,
        };
        let header = Header::new(key).with_uid(uid).with_resource_version(version.to_string());
        match self.0 {
            Flaw::Undecodable => Item::without_value(header),
            _ => Item::new(header, ()),
        }
    }

    fn after(&self, version: usize) -> Watch<()> {
        let events = stream::unfold((self.clone(), version), |(this, seen)| async move {
            let mut journal = this.1.subscribe();
            let change = journal.wait_for(|all| all.len() > seen).await.ok()?[seen].clone();
            let event = match change {
                Change::Put { key, .. } => {
                    WatchEvent::Modified(this.item(&key, this.at(seen + 1)[&key]))
                }
                _ if this.0 == Flaw::WatchLacksDeletions => WatchEvent::Bookmark(seen.to_string()),
                Change::Delete { key } => WatchEvent::Deleted(this.item(&key, (0, seen + 1))),
            };
            Some((Ok(event), (this, seen + 1)))
        });
        Watch::new(events)
    }
}

#[async_trait]
impl ListWatch for Journal {
    type Value = ();

    async fn list(&self, request: ListRequest) -> Result<List<()>, Error> {
        if self.0 == Flaw::ListWithoutEnd {
            return Ok(List::from_stream(stream::empty()));
        }
        let (version, skip) = match request.page_token().and_then(|token| token.split_once(' ')) {
            Some((_, skip)) if self.0 == Flaw::PagesOfThePresent => (self.now(), skip),
            Some((version, skip)) => (version.parse().unwrap(), skip),
            None => (self.now(), "0"),
        };
        let (objects, skip) = (self.at(version), skip.parse().unwrap());
        let limit =
            request.limit().filter(|_| self.0 != Flaw::VersionOfTheList).unwrap_or(99) as usize;
        let items = objects.iter().skip(skip).take(limit).map(|(key, at)| self.item(key, *at));
        let next = (skip + limit < objects.len()).then(|| format!("{version} {}", skip + limit));
        Ok(List::page(items, version.to_string(), next))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<()>, Error> {
        Ok(self.after(match self.0 {
            Flaw::WatchFromNow => self.now(),
            Flaw::WatchFromTheStart => 0,
            _ => request.resource_version().parse().unwrap(),
        }))
    }

    async fn stream_list(&self, _: WatchRequest) -> Result<Watch<()>, Error> {
        let now = self.now();
        let items =
            self.at(now).into_iter().map(|(key, at)| WatchEvent::Added(self.item(&key, at)));
        let end = (self.0 != Flaw::StreamWithoutEnd).then(|| WatchEvent::ListEnd(now.to_string()));
        let start: Vec<_> = items.chain(end).map(Ok).collect();
        Ok(Watch::new(stream::iter(start).chain(self.after(now))))
    }

    async fn contains(&self, key: &Key) -> Result<bool, Error> {
        Ok(self.0 == Flaw::ContainsEverything || self.at(self.now()).contains_key(key))
    }
}

async fn check(flaw: Flaw, changes: Option<Vec<Change>>) -> Result<(), Error> {
    let journal = Journal(flaw, Arc::default());
    let check = changes.into_iter().fold(Conformance::new(journal.clone()), Conformance::changes);
    check.check(async |change| journal.1.send_modify(|all| all.push(change))).await
}

#[tokio::test(start_paused = true)]
async fn a_sound_source_passes_and_each_flaw_is_named_by_its_rule() {
    check(Flaw::None, None).await.unwrap();
    for (flaw, rule) in [
        (Flaw::Undecodable, "requests succeed and their items decode"),
        (Flaw::ListWithoutEnd, "a list ends with its version"),
        (Flaw::ListKeepsDeleted, "a list has each current object once"),
        (Flaw::VersionOfTheList, "an object's version changes when it does, and only then"),
        (Flaw::VersionStays, "an object's version changes when it does, and only then"),
        (Flaw::UidIsTheName, "a uid lasts as long as its object, and no longer"),
        (Flaw::PagesOfThePresent, "the pages of a list show one version"),
        (Flaw::WatchFromNow, "a watch has every change after its version"),
        (Flaw::WatchFromTheStart, "a watch has nothing from before its version"),
        (Flaw::WatchLacksDeletions, "a watch has every change after its version"),
        (Flaw::StreamWithoutEnd, "a streaming list has each current object and then its end"),
        (Flaw::ContainsEverything, "`check_version` and `contains` agree with the list"),
    ] {
        let Err(error) = check(flaw, None).await else { panic!("{flaw:?} passed") };
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.message().contains(&format!("the rule that {rule}: ")), "{flaw:?}: {error}");
    }
}

proptest::proptest! {
    #![proptest_config(super::seeded(100))]

    #[test]
    fn a_sound_source_passes_with_any_changes(changes in crate::strategy::changes()) {
        super::paused(check(Flaw::None, Some(changes))).unwrap();
    }
}
