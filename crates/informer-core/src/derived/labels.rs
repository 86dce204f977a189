//! Finds the objects of one input that have a label, within a scope.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use derive_where::derive_where;

use crate::{Key, Object, Scope};

/// The hash of something that can be read, such as a key or a label in a namespace. Two things with
/// one hash only cause needless work.
pub(super) type Token = u64;

/// Whether a scope names a cluster, and whether it names a namespace.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Level(bool, bool);

/// A scope's cluster and namespace.
pub(super) type Place<'a> = (Option<&'a str>, Option<&'a str>);

impl Level {
    pub(super) fn of(scope: &Scope) -> Self {
        Self(scope.cluster().is_some(), scope.namespace().is_some())
    }

    /// The scope at this level that contains `key`. It is `None` if the key lacks one of its parts.
    pub(super) fn place(self, key: &Key) -> Option<Place<'_>> {
        let part = |is_named, part| if is_named { Option::map(part, Some) } else { Some(None) };
        Some((part(self.0, key.cluster())?, part(self.1, key.namespace())?))
    }
}

#[derive_where(Default)]
pub(super) struct LabelIndex<T> {
    /// The levels that selectors have been used at. The others are not indexed.
    levels: Vec<Level>,
    objects: HashMap<Token, HashSet<Entry<T>>>,
    hasher: RandomState,
}

/// An object that is compared and hashed as its address.
struct Entry<T>(Object<T>);

impl<T> LabelIndex<T> {
    pub(super) fn token(&self, place: Place<'_>, name: &str, value: &str) -> Token {
        self.hasher.hash_one((place, name, value))
    }

    /// The token of each of the object's labels, at each level that is indexed.
    pub(super) fn tokens_of(&self, object: &Object<T>) -> Vec<Token> {
        self.levels.iter().flat_map(|level| self.tokens_at(*level, object)).collect()
    }

    fn tokens_at(&self, level: Level, object: &Object<T>) -> Vec<Token> {
        let Some(place) = level.place(object.key()) else { return Vec::new() };
        object.header().labels().map(|(name, value)| self.token(place, name, value)).collect()
    }

    /// Indexes `all` the input's objects at this level, unless that has been done.
    pub(super) fn cover<'a>(&mut self, level: Level, all: impl Iterator<Item = &'a Object<T>>)
    where
        T: 'a,
    {
        if !self.levels.contains(&level) {
            self.levels.push(level);
            all.for_each(|object| self.insert(&self.tokens_at(level, object), object));
        }
    }

    pub(super) fn insert(&mut self, tokens: &[Token], object: &Object<T>) {
        for token in tokens {
            self.objects.entry(*token).or_default().insert(Entry(object.clone()));
        }
    }

    pub(super) fn remove(&mut self, tokens: &[Token], object: &Object<T>) {
        for token in tokens {
            let Some(objects) = self.objects.get_mut(token) else { continue };
            objects.remove(&Entry(object.clone()));
            if objects.is_empty() {
                self.objects.remove(token);
            } else if objects.len() < objects.capacity() / 8 {
                // Reading a set takes time in proportion to its capacity.
                objects.shrink_to(objects.len() * 2);
            }
        }
    }

    pub(super) fn count(&self, token: Token) -> usize {
        self.objects.get(&token).map_or(0, HashSet::len)
    }

    pub(super) fn get(&self, token: Token) -> impl Iterator<Item = &Object<T>> {
        self.objects.get(&token).into_iter().flatten().map(|entry| &entry.0)
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        Object::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Entry<T> {}

impl<T> Hash for Entry<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.address().hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    #[test]
    fn a_label_counts_its_objects_and_its_set_shrinks_as_they_go() {
        let objects: Vec<_> = (0..1000).map(|_| Object::new(Header::new("a"), ())).collect();
        let mut index = LabelIndex::default();
        objects.iter().for_each(|object| index.insert(&[7], object));
        for (gone, object) in objects.iter().enumerate() {
            assert_eq!(index.count(7), 1000 - gone);
            assert!(index.objects[&7].capacity() <= 8 * (index.count(7) + 1));
            index.remove(&[7], object);
        }
        assert!(index.objects.is_empty());
    }
}
