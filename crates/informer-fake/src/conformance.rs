//! Checks that a `ListWatch` follows the rules on which an informer relies.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use informer_core::{
    Error, ErrorKind, Header, Item, Key, ListPart, ListRequest, ListWatch, Watch, WatchEvent,
    WatchRequest,
};
use tokio::time::timeout;

const WORKS: &str = "requests succeed and their items decode";
const LIST_ENDS: &str = "a list ends with its version";
const LIST_IS_CURRENT: &str = "a list has each current object once";
const VERSIONS: &str = "an object's version changes when it does, and only then";
const UIDS: &str = "a uid lasts as long as its object, and no longer";
const PAGES: &str = "the pages of a list show one version";
const NO_GAP: &str = "a watch has every change after its version";
const NO_REPLAY: &str = "a watch has nothing from before its version";
const STREAMS: &str = "a streaming list has each current object and then its end";
const ANSWERS: &str = "`check_version` and `contains` agree with the list";

/// One write to a collection under test. It will never have a third variant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Create the object, or change it.
    Put {
        /// The object.
        key: Key,
        /// A number to put in the object's content, so that different values give different
        /// objects.
        value: u32,
    },
    /// Delete the object.
    Delete {
        /// The object.
        key: Key,
    },
}

/// A check of your own [`ListWatch`]. It calls your closure to change the collection, then lists
/// and watches it, and reports the first rule that is broken.
///
/// Objects with other keys may be there, and are ignored. Versions, uids, pages and the trait's
/// optional methods are checked where they exist. `docs/testing.md` has an example.
#[must_use = "nothing is checked until `check` is awaited"]
pub struct Conformance<L> {
    list_watch: L,
    changes: Vec<Change>,
    patience: Duration,
}

type Objects = BTreeMap<Key, Header>;

fn broken(rule: &str, detail: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("the ListWatch breaks the rule that {rule}: {detail}"))
}

fn ensure(holds: bool, rule: &str, detail: impl fmt::Display) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(broken(rule, detail)) }
}

fn failed(error: Error) -> Error {
    broken(WORKS, &error)
}

/// Turns an error of one kind, which is allowed here, into `None`.
fn unless<T>(kind: ErrorKind, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == kind => Ok(None),
        other => other.map(Some).map_err(failed),
    }
}

impl<L: ListWatch> Conformance<L> {
    /// A check that creates, changes and deletes the objects `a`, `b` and `c`.
    pub fn new(list_watch: L) -> Self {
        let patience = Duration::from_secs(10);
        Self { list_watch, changes: Vec::new(), patience }.keys(["a", "b", "c"])
    }

    /// Uses these keys, such as `shop/a`. None may exist yet.
    pub fn keys(self, keys: [impl Into<Key>; 3]) -> Self {
        let [a, b, c] = keys.map(Into::into);
        let put = |key: &Key, value| Change::Put { key: key.clone(), value };
        let delete = |key: &Key| Change::Delete { key: key.clone() };
        let start = [put(&a, 1), put(&b, 2), put(&c, 3), put(&a, 4), delete(&b), put(&c, 5)];
        self.changes(start.into_iter().chain([put(&b, 6), delete(&c), put(&a, 7), delete(&a)]))
    }

    /// Makes these changes instead. Those that would change nothing are left out.
    pub fn changes(self, changes: impl IntoIterator<Item = Change>) -> Self {
        Self { changes: changes.into_iter().collect(), ..self }
    }

    /// Sets how long a list or an event may take. Default: 10 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs the check. `apply` makes one change, and returns once a list would show it.
    /// Cancelling it leaves the collection as it is then.
    pub async fn check(self, mut apply: impl AsyncFnMut(Change)) -> Result<(), Error> {
        let (mut values, mut past_uids) = (BTreeMap::new(), BTreeSet::new());
        let (mut before, mut version) = self.list(ListRequest::new(), async || {}).await?;
        let mut watch = None;
        for (number, change) in self.changes.iter().enumerate() {
            let (key, is_new) = match change {
                Change::Put { key, value } => (key, values.insert(key, value) != Some(value)),
                Change::Delete { key } => (key, values.remove(key).is_some()),
            };
            if !is_new {
                continue;
            }
            // Rotate through three cases: the change is made before a watch opens, while one is
            // open, and after a streaming list.
            match number % 3 {
                0 if !version.is_empty() => watch = None,
                2 => watch = self.stream_list(&before).await?.or(watch),
                _ => {}
            }
            if watch.is_none() && (number % 3 != 0 || version.is_empty()) {
                watch = Some(self.list_watch.watch(self.request(&version)).await.map_err(failed)?);
            }
            let mut change = Some(change.clone());
            let first_page = ListRequest::new().with_limit(1);
            let between_pages = async || {
                if let Some(change) = change.take() {
                    apply(change).await;
                }
            };
            match self.list(first_page, between_pages).await {
                Ok((paged, _)) => ensure(same(&paged, &before), PAGES, "a later write shows")?,
                Err(error) if error.kind() == ErrorKind::Expired => {}
                Err(error) => return Err(error),
            }
            if let Some(change) = change {
                apply(change).await;
            }

            let (after, listed_at) = self.list(ListRequest::new(), async || {}).await?;
            let (found, wanted): (Vec<_>, Vec<_>) =
                (after.keys().collect(), values.keys().copied().collect());
            ensure(found == wanted, LIST_IS_CURRENT, format!("it has {found:?}, not {wanted:?}"))?;
            compare(&before, &after, key, &mut past_uids)?;
            self.check_answers(key, &after, &listed_at).await?;
            // Every other round resumes from the event's version, so that it is checked too.
            let seen = self.follow(&mut watch, &version, key, [&before, &after]).await?;
            (before, version) = (after, seen.filter(|_| number % 2 == 0).unwrap_or(listed_at));
        }
        Ok(())
    }

    fn request(&self, version: &str) -> WatchRequest {
        WatchRequest::new(version, Duration::from_secs(60).max(self.patience))
    }

    fn is_ours(&self, wanted: &Key) -> bool {
        self.changes.iter().any(|(Change::Put { key, .. } | Change::Delete { key })| key == wanted)
    }

    fn note(&self, objects: &mut Objects, item: Item<L::Value>, rule: &str) -> Result<(), Error> {
        let key = item.header().key().clone();
        if !self.is_ours(&key) {
            return Ok(());
        }
        let earlier = objects.insert(key.clone(), item.decode().map_err(failed)?.header().clone());
        ensure(earlier.is_none(), rule, format!("{key} comes twice"))
    }

    /// Reads every page. An expired page token is the one error that is passed on as it is.
    async fn list(
        &self,
        mut request: ListRequest,
        mut between_pages: impl AsyncFnMut(),
    ) -> Result<(Objects, String), Error> {
        let (mut objects, mut tokens, mut first) = (Objects::new(), BTreeSet::new(), None);
        loop {
            let page = async { self.list_watch.list(request.clone()).await?.try_collect().await };
            let page = timeout(self.patience, page).await;
            let mut parts: Vec<_> = match page.map_err(|_| broken(LIST_ENDS, "it never ends"))? {
                Err(error) if error.kind() == ErrorKind::Expired && first.is_some() => {
                    return Err(error);
                }
                parts => parts.map_err(failed)?,
            };
            let Some(ListPart::End { resource_version, next_page, .. }) = parts.pop() else {
                return Err(broken(LIST_ENDS, "its last part is not `ListPart::End`"));
            };
            for part in parts {
                match part {
                    ListPart::Item(item) => self.note(&mut objects, item, LIST_IS_CURRENT)?,
                    ListPart::Skipped(error) => return Err(failed(error)),
                    _ => return Err(broken(LIST_ENDS, "something follows `ListPart::End`")),
                }
            }
            let first = first.get_or_insert_with(|| resource_version.clone());
            let detail = format!("{first:?}, then {resource_version:?}");
            ensure(*first == resource_version, PAGES, detail)?;
            let Some(token) = next_page.filter(|token| !token.is_empty()) else {
                return Ok((objects, resource_version));
            };
            ensure(tokens.insert(token.clone()), LIST_ENDS, format!("the token {token:?} recurs"))?;
            between_pages().await;
            request = request.with_page_token(token);
        }
    }

    /// The watch that follows a streaming list, if the source has those.
    async fn stream_list(&self, wanted: &Objects) -> Result<Option<Watch<L::Value>>, Error> {
        let stream = self.list_watch.stream_list(self.request("")).await;
        let Some(mut stream) = unless(ErrorKind::Unsupported, stream)? else { return Ok(None) };
        let mut objects = Objects::new();
        loop {
            let event = timeout(self.patience, stream.next()).await.ok().flatten();
            match event.ok_or_else(|| broken(STREAMS, "no `ListEnd` comes"))?.map_err(failed)? {
                WatchEvent::Added(item) => self.note(&mut objects, item, STREAMS)?,
                WatchEvent::ListEnd(_) => break,
                _ => {}
            }
        }
        ensure(same(&objects, wanted), STREAMS, "it differs from the list")?;
        Ok(Some(stream))
    }

    async fn check_answers(
        &self,
        key: &Key,
        objects: &Objects,
        version: &str,
    ) -> Result<(), Error> {
        let verdict = self.list_watch.check_version(version).await;
        let is_too_new = verdict.as_ref().is_err_and(|e| e.kind() == ErrorKind::VersionTooNew);
        ensure(!is_too_new, ANSWERS, format!("the list's own version {version:?} is too new"))?;
        unless(ErrorKind::Unsupported, verdict)?;
        let contains = unless(ErrorKind::Unsupported, self.list_watch.contains(key).await)?;
        let agrees = contains.is_none_or(|contains| contains == objects.contains_key(key));
        ensure(agrees, ANSWERS, format!("`contains` is wrong about {key}"))
    }

    /// Reads the watch until it reports the new state of `key`. Returns the version of that event,
    /// or `None` if the source asks for a new list instead.
    async fn follow(
        &self,
        watch: &mut Option<Watch<L::Value>>,
        from: &str,
        key: &Key,
        [before, after]: [&Objects; 2],
    ) -> Result<Option<String>, Error> {
        let arrival = async {
            loop {
                let Some(open) = watch else {
                    let opened = self.list_watch.watch(self.request(from)).await;
                    *watch = unless(ErrorKind::Expired, opened)?;
                    if watch.is_none() {
                        return Ok(None);
                    }
                    continue;
                };
                let (item, is_deletion) = match unless(ErrorKind::Expired, open.try_next().await)? {
                    Some(Some(WatchEvent::Added(item) | WatchEvent::Modified(item))) => {
                        (item, false)
                    }
                    Some(Some(WatchEvent::Deleted(item))) => (item, true),
                    Some(Some(_)) => continue,
                    Some(None) if !from.is_empty() => {
                        *watch = None;
                        tokio::time::sleep(self.patience / 100).await;
                        continue;
                    }
                    Some(None) | None => {
                        *watch = None;
                        return Ok(None);
                    }
                };
                let header = item.header().clone();
                if !self.is_ours(header.key()) {
                    continue;
                }
                if !is_deletion {
                    item.decode().map_err(failed)?;
                }
                let shows = |objects: &Objects| match objects.get(header.key()) {
                    Some(listed) => !is_deletion && identity(listed) == identity(&header),
                    None => is_deletion,
                };
                if header.key() == key && shows(after) {
                    let version = header.resource_version().filter(|_| !from.is_empty());
                    return Ok(version.map(Into::into));
                }
                // An event may repeat an object's current state, or show an intermediate state of
                // `key`.
                let detail = format!("it has an old state of {}, from {from:?}", header.key());
                ensure(header.key() == key || shows(before), NO_REPLAY, detail)?;
            }
        };
        timeout(self.patience, arrival).await.unwrap_or_else(|_| {
            Err(broken(NO_GAP, format!("from {from:?}, {key} never gets to be as the list has it")))
        })
    }
}

fn identity(header: &Header) -> (Option<&str>, Option<&str>) {
    (header.uid(), header.resource_version())
}

fn same(a: &Objects, b: &Objects) -> bool {
    a.keys().eq(b.keys()) && a.values().map(identity).eq(b.values().map(identity))
}

/// Checks the versions and uids of two lists between which only `changed` was written.
fn compare(
    before: &Objects,
    after: &Objects,
    changed: &Key,
    past_uids: &mut BTreeSet<String>,
) -> Result<(), Error> {
    for (key, new) in after {
        let Some(old) = before.get(key) else {
            let is_fresh = new.uid().is_none_or(|uid| past_uids.insert(uid.to_owned()));
            ensure(is_fresh, UIDS, format!("the new {key} has the uid of an earlier object"))?;
            continue;
        };
        ensure(old.uid() == new.uid(), UIDS, format!("that of {key} has changed"))?;
        let (old, new) = (old.resource_version(), new.resource_version());
        let is_right = new.is_none() || (old != new) == (key == changed);
        let detail = format!("{key} went from {old:?} to {new:?} as {changed} changed");
        ensure(is_right, VERSIONS, detail)?;
    }
    Ok(())
}

impl<L> fmt::Debug for Conformance<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conformance").field("changes", &self.changes).finish_non_exhaustive()
    }
}
