//! Remembers what each computation has read from one input. A computation is known by the key of the
//! object that it is for.

use std::collections::{BTreeMap, HashMap};

use super::labels::Token;
use crate::{Header, Key, Selector};

/// Counting the computations that read a token stops here.
const COUNT_LIMIT: usize = 64;

#[derive(Default)]
pub(super) struct Dependencies {
    /// For each token and computation that has read it, the selectors of those reads. An object with
    /// that token matters only if it matches one of them.
    by_token: BTreeMap<(Token, Key), Vec<Selector>>,
    by_computation: HashMap<Key, Vec<Token>>,
}

impl Dependencies {
    pub(super) fn is_empty(&self) -> bool {
        self.by_token.is_empty()
    }

    /// Replaces what a computation has read.
    pub(super) fn set(&mut self, computation: &Key, reads: Vec<(Token, Selector)>) {
        for token in self.by_computation.remove(computation).unwrap_or_default() {
            self.by_token.remove(&(token, computation.clone()));
        }
        if !reads.is_empty() {
            let tokens = reads.iter().map(|(token, _)| *token).collect();
            self.by_computation.insert(computation.clone(), tokens);
        }
        for (token, selector) in reads {
            let entry = self.by_token.entry((token, computation.clone()));
            entry.or_insert_with(|| Vec::with_capacity(1)).push(selector);
        }
    }

    /// The computations whose reads of `token` would find an object with this header.
    pub(super) fn affected(&self, token: Token, header: &Header) -> impl Iterator<Item = &Key> {
        let finds = |selector: &Selector| selector.matches(|name| header.label(name));
        self.of(token).filter(move |(_, selectors)| selectors.iter().any(finds)).map(|(key, _)| key)
    }

    pub(super) fn count(&self, token: Token) -> usize {
        self.of(token).take(COUNT_LIMIT).count()
    }

    fn of(&self, token: Token) -> impl Iterator<Item = (&Key, &Vec<Selector>)> {
        let from_token = self.by_token.range((token, Key::new(""))..);
        from_token.map_while(move |((other, key), reads)| (*other == token).then_some((key, reads)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_readers_of_a_token_are_counted_up_to_a_limit_and_leave_nothing_behind() {
        let mut all = Dependencies::default();
        let keys: Vec<_> = (0..100).map(|number| Key::new(&number.to_string())).collect();
        for (earlier, key) in keys.iter().enumerate() {
            assert_eq!((all.count(7), all.count(8)), (earlier.min(COUNT_LIMIT), 0));
            all.set(key, vec![(7, Selector::default())]);
        }
        keys.iter().for_each(|key| all.set(key, Vec::new()));
        assert!(all.is_empty() && all.by_computation.is_empty());
    }
}
