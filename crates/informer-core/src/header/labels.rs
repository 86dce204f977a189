//! An object's labels, in two allocations however many there are.

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Labels {
    /// Each name followed by its value, ordered by name.
    text: Box<str>,
    /// For each label, the lengths of its name and of its value.
    lengths: Box<[(usize, usize)]>,
}

impl Labels {
    /// `None` for no labels. If a name occurs twice, the last value wins.
    pub(super) fn new<K: AsRef<str>, V: AsRef<str>>(mut labels: Vec<(K, V)>) -> Option<Self> {
        labels.reverse();
        labels.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        labels.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        let pairs = || labels.iter().map(|(name, value)| (name.as_ref(), value.as_ref()));
        let lengths: Box<[_]> = pairs().map(|(name, value)| (name.len(), value.len())).collect();
        let mut text =
            String::with_capacity(lengths.iter().map(|(name, value)| name + value).sum());
        text.extend(pairs().flat_map(|(name, value)| [name, value]));
        (!lengths.is_empty()).then(|| Self { text: text.into(), lengths })
    }

    pub(super) fn get(&self, wanted: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lengths.iter().scan(&*self.text, |rest, (name, value)| {
            let (label, after) = rest.split_at(name + value);
            *rest = after;
            Some(label.split_at(*name))
        })
    }
}
