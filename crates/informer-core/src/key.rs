//! The name of an object in a store.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use derive_where::derive_where;

/// Names one object: `cluster|namespace/name`, with absent parts left out.
///
/// A key is a cheap clone. Keys are equal, ordered and hashed as that text, so a map of keys can
/// be asked with a `&str`.
///
/// ```
/// use informer_core::Key;
///
/// let key = Key::namespaced("shop", "web");
/// assert_eq!(key, Key::from("shop/web"));
/// assert_eq!(key.in_cluster("east").as_str(), "east|shop/web");
/// assert_eq!(key.in_cluster("east").with_name("db").as_str(), "east|shop/db");
/// ```
#[derive(Clone)]
#[derive_where(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    text: Arc<str>,
    // Offsets into `text`, each just past a separator, or equal to the previous one.
    #[derive_where(skip(EqHashOrd))]
    namespace_at: u32,
    #[derive_where(skip(EqHashOrd))]
    name_at: u32,
}

impl Key {
    /// The key of an object that is in no namespace.
    pub fn new(name: &str) -> Self {
        Self::from_parts("", "", name)
    }

    /// The key of an object in a namespace. An empty namespace means none.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::from_parts("", namespace, name)
    }

    /// The same namespace and name in another cluster. An empty cluster means none.
    #[must_use]
    pub fn in_cluster(&self, cluster: &str) -> Self {
        Self::from_parts(cluster, self.namespace().unwrap_or(""), self.name())
    }

    /// Another name in the same namespace and cluster, as for an object that this one refers to.
    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        Self::from_parts(self.cluster().unwrap_or(""), self.namespace().unwrap_or(""), name)
    }

    fn from_parts(cluster: &str, namespace: &str, name: &str) -> Self {
        let mut text = String::with_capacity(cluster.len() + namespace.len() + name.len() + 2);
        let mut push = |part: &str, separator: char| {
            if !part.is_empty() {
                text.push_str(part);
                text.push(separator);
            }
            u32::try_from(text.len()).unwrap_or(0)
        };
        let (namespace_at, name_at) = (push(cluster, '|'), push(namespace, '/'));
        text.push_str(name);
        Self { text: text.into(), namespace_at, name_at }
    }

    /// The cluster, for informers that span several.
    pub fn cluster(&self) -> Option<&str> {
        self.text.get(..(self.namespace_at as usize).checked_sub(1)?)
    }

    /// The namespace, if the object is in one.
    pub fn namespace(&self) -> Option<&str> {
        self.text.get(self.namespace_at as usize..(self.name_at as usize).checked_sub(1)?)
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.text[self.name_at as usize..]
    }

    /// The whole key as text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn starts_with(&self, prefix: &Self) -> bool {
        self.text.starts_with(prefix.as_str())
    }
}

/// Splits at the first `|` and at the first `/` after it. The result equals the key that printed
/// the text even where a name holds one of those characters, though its parts may differ: for
/// a name that may hold a `|`, as those of RBAC objects may, use [`Key::namespaced`].
impl From<&str> for Key {
    fn from(text: &str) -> Self {
        fn split(text: &str, separator: char) -> (&str, &str) {
            text.split_once(separator).filter(|(head, _)| !head.is_empty()).unwrap_or(("", text))
        }
        let (cluster, rest) = split(text, '|');
        let (namespace, name) = split(rest, '/');
        Self::from_parts(cluster, namespace, name)
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Key {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Self {
        key.clone()
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl PartialEq<&str> for Key {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl PartialEq<str> for Key {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_splits_into_its_parts() {
        for (text, parts) in [
            ("web", (None, None, "web")),
            ("shop/web", (None, Some("shop"), "web")),
            ("east|node-1", (Some("east"), None, "node-1")),
            ("arn:cluster/a|shop/web", (Some("arn:cluster/a"), Some("shop"), "web")),
            ("/etc", (None, None, "/etc")),
            ("", (None, None, "")),
        ] {
            let key = Key::from(text);
            assert_eq!((key.cluster(), key.namespace(), key.name()), parts);
            assert_eq!(key.to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_printed_key_names_the_same_object(
            cluster in "[aé|/]{0,3}", namespace in "[aé|/]{0,3}", name in "[aé|/]{0,3}"
        ) {
            let key = Key::namespaced(&namespace, &name).in_cluster(&cluster);
            prop_assert_eq!(key.cluster().unwrap_or(""), &cluster);
            prop_assert_eq!(key.namespace().unwrap_or(""), &namespace);
            prop_assert_eq!(key.name(), &name);
            prop_assert_eq!(Key::from(key.to_string()), key);
        }
    }
}
