//! A short notation for objects in tests, and a subscriber that checks the events it receives.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::time::Duration;

use proptest::prelude::{ProptestConfig, Strategy};
use proptest::test_runner::RngSeed;

use crate::{Cause, Error, ErrorKind, Event, Header, Item, Key, Object, Owner};

pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

/// Reads a key followed by any of `@version`, `#uid`, `=value`, `~value` (with a fingerprint),
/// `^owner` (its name and uid), `+app` (a label) and `!` (it does not decode).
pub(crate) fn item(text: &str) -> Item<u32> {
    const MARKS: [char; 7] = ['@', '#', '=', '~', '^', '+', '!'];
    let field = |mark| text.split_once(mark).and_then(|(_, rest)| rest.split(MARKS).next());
    let value = field('=').or(field('~')).map_or(0, |value| value.parse().unwrap());
    let mut header = Header::new(text.split(MARKS).next().unwrap())
        .with_resource_version(field('@').unwrap_or(""))
        .with_uid(field('#').unwrap_or(""))
        .with_owners(field('^').map(|owner| Owner::new("v1", "Thing", owner, owner)))
        .with_labels(field('+').map(|app| ("app", app)));
    if field('~').is_some() {
        header = header.with_fingerprint(value.into());
    }
    match field('!') {
        Some(_) => Item::undecodable(header, Error::new(ErrorKind::Undecodable, "bad")),
        None => Item::new(header, value),
    }
}

/// An error whose message is its kind.
pub(crate) fn error(kind: ErrorKind) -> Error {
    Error::new(kind, kind.as_str())
}

pub(crate) fn joined(parts: impl IntoIterator<Item = impl Display>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}

/// Prints objects as `a=1, b=2`.
pub(crate) fn values(objects: impl IntoIterator<Item = Object<u32>>) -> String {
    joined(objects.into_iter().map(|object| format!("{}={}", object.key(), *object)))
}

/// The store that a subscriber rebuilds from its events. It panics on an illegal history.
#[derive(Default)]
pub(crate) struct Replica(pub(crate) BTreeMap<Key, Object<u32>>);

impl Replica {
    pub(crate) fn apply(&mut self, event: &Event<u32>) {
        match event {
            Event::Added { object, .. } => {
                let before = self.0.insert(object.key().clone(), object.clone());
                assert!(before.is_none(), "{event}, but it was there");
            }
            Event::Modified { old, new, cause } => {
                let before = self.0.insert(new.key().clone(), new.clone());
                assert_eq!(before.as_ref(), Some(old), "{event}: `old` was not last seen");
                assert_eq!(old.header().uid(), new.header().uid(), "{event} changes the uid");
                let versions = [old, new].map(|object| object.header().resource_version());
                assert!(*cause != Cause::Resync || versions[0] == versions[1], "{event} changed");
            }
            Event::Deleted { last, .. } => {
                let before = self.0.remove(last.key());
                let uid = before.as_ref().map(|before| before.header().uid());
                assert_eq!(uid, Some(last.header().uid()), "{event}, but it was not there");
            }
            _ => {}
        }
    }

    pub(crate) fn values(&self) -> String {
        values(self.0.values().cloned())
    }
}

/// A fixed seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override both numbers.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig { cases, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

/// The steps of a property test, printed on one line.
pub(crate) struct Steps<S>(pub(crate) Vec<S>);

pub(crate) fn steps<S: Debug>(step: impl Strategy<Value = S>) -> impl Strategy<Value = Steps<S>> {
    proptest::collection::vec(step, 0..80).prop_map(Steps)
}

impl<S: Debug> Debug for Steps<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
