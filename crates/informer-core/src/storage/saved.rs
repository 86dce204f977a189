//! A saved state, as a storage returns it and as the machine takes it.

use std::time::{Duration, SystemTime};

use derive_where::derive_where;

use crate::header::Interner;
use crate::{Error, ErrorKind, Header, Item, Object, SourceStatus};

/// When a state was true, and where a watch can resume after it. A [`Storage`](crate::Storage) keeps
/// it with the objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    time: SystemTime,
    resume: Option<(String, Header)>,
}

impl Checkpoint {
    /// A checkpoint after which the source has to list.
    pub fn new(time: SystemTime) -> Self {
        Self { time, resume: None }
    }

    /// Lets the source resume from `resource_version`, if the server's history still has the
    /// change with this header. That shows that it is the history which the state came from.
    #[must_use]
    pub fn with_resume(mut self, resource_version: impl Into<String>, last_change: Header) -> Self {
        self.resume = Some((resource_version.into(), last_change));
        self
    }

    /// The last time at which the source was known to follow the server.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// What [`with_resume`](Self::with_resume) was given.
    pub fn resume(&self) -> Option<(&str, &Header)> {
        self.resume.as_ref().map(|(version, last_change)| (&**version, last_change))
    }

    /// The time since then. It is zero if the clock has been set back to before it.
    pub fn age(&self) -> Duration {
        self.time.elapsed().unwrap_or_default()
    }
}

/// The state that a [`Storage`](crate::Storage) has loaded.
#[derive_where(Debug)]
pub struct Saved<T> {
    #[derive_where(skip(Debug))]
    items: Vec<Item<T>>,
    checkpoint: Checkpoint,
}

/// A saved state whose objects have been decoded.
pub(crate) struct Loaded<T> {
    pub(crate) objects: Vec<Object<T>>,
    pub(crate) interner: Interner,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) age: Duration,
}

impl<T> Saved<T> {
    /// Each item must have the whole header that its object was saved with.
    pub fn new(items: impl IntoIterator<Item = Item<T>>, checkpoint: Checkpoint) -> Self {
        Self { items: items.into_iter().collect(), checkpoint }
    }

    /// The items and the checkpoint, for a storage that wraps another.
    pub fn into_parts(self) -> (Vec<Item<T>>, Checkpoint) {
        (self.items, self.checkpoint)
    }

    pub(crate) fn age(&self) -> Duration {
        self.checkpoint.age()
    }

    /// Decodes every item. It fails if one does not decode, is there twice, or does not belong to
    /// `source`.
    pub(crate) fn decode(mut self, source: &SourceStatus) -> Result<Loaded<T>, Error> {
        let (age, mut interner) = (self.age(), Interner::default());
        self.items.sort_unstable_by(|a, b| a.header().key().cmp(b.header().key()));
        let mut objects: Vec<Object<T>> = Vec::with_capacity(self.items.len());
        for mut item in self.items {
            let header = item.header();
            let belongs = source.scope.contains(header.key())
                && source.shard.as_ref().is_none_or(|shard| shard.contains(header));
            if !belongs || objects.last().is_some_and(|last| last.key() == header.key()) {
                let message = "it is there twice, or does not belong to this source";
                return Err(Error::new(ErrorKind::Undecodable, message).with_key(header.key()));
            }
            interner.intern(&mut item.header);
            objects.push(item.decode()?);
        }
        Ok(Loaded { objects, interner, checkpoint: self.checkpoint, age })
    }
}
