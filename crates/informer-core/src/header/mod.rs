//! What the informer knows about an object without looking inside it.

mod labels;
mod owner;
mod sharing;

use std::fmt;
use std::sync::Arc;

use derive_where::derive_where;

use self::labels::Labels;
pub use self::owner::Owner;
pub(crate) use self::sharing::Interner;
use crate::Key;

/// An object's metadata. The backend extracts it, so that the value can be any type.
///
/// Only the key is required. With a version the informer can tell that nothing changed, and with
/// a uid that a name was deleted and used again.
///
/// ```
/// use informer_core::Header;
///
/// let header = Header::new("shop/web").with_resource_version("7").with_labels([("app", "web")]);
/// assert_eq!(header.label("app"), Some("web"));
/// ```
#[derive(Clone)]
#[derive_where(PartialEq, Eq)]
pub struct Header {
    pub(crate) key: Key,
    /// The uid and then the version, in one allocation.
    ids: Box<str>,
    uid_length: usize,
    generation: Option<i64>,
    fingerprint: Option<u64>,
    labels: Option<Arc<Labels>>,
    owners: Option<Arc<Owners>>,
    finalizers: Option<Arc<Finalizers>>,
    deleting: bool,
    /// Zero if the resource is not known. It is not compared, since users can neither see nor set it.
    #[derive_where(skip(EqHashOrd))]
    resource_hash: u32,
}

/// Boxed inside its `Arc`, so that a weak reference does not keep the memory.
type Owners = Box<[Owner]>;
type Finalizers = Box<[Box<str>]>;

impl Header {
    /// A header with nothing but a key.
    pub fn new(key: impl Into<Key>) -> Self {
        Self {
            key: key.into(),
            ids: Box::default(),
            uid_length: 0,
            generation: None,
            fingerprint: None,
            labels: None,
            owners: None,
            finalizers: None,
            deleting: false,
            resource_hash: 0,
        }
    }

    /// Sets the uid, which tells this object from an earlier one of the same name. Empty means
    /// none.
    #[must_use]
    pub fn with_uid(mut self, uid: impl AsRef<str>) -> Self {
        self.ids = [uid.as_ref(), &self.ids[self.uid_length..]].concat().into();
        self.uid_length = uid.as_ref().len();
        self
    }

    /// Sets the version of the collection at which the object last changed. Empty means none.
    #[must_use]
    pub fn with_resource_version(mut self, version: impl AsRef<str>) -> Self {
        self.ids = [&self.ids[..self.uid_length], version.as_ref()].concat().into();
        self
    }

    /// Sets the generation, which grows when the desired state changes.
    #[must_use]
    pub fn with_generation(mut self, generation: i64) -> Self {
        self.generation = Some(generation);
        self
    }

    /// Sets a hash of the content, which must not depend on whether a list or a watch sent it.
    /// It exposes a change behind a reused version, as after a restore from a backup.
    #[must_use]
    pub fn with_fingerprint(mut self, fingerprint: u64) -> Self {
        self.fingerprint = Some(fingerprint);
        self
    }

    /// Sets the labels. If a name occurs twice, the last value wins.
    #[must_use]
    pub fn with_labels<K: AsRef<str>, V: AsRef<str>>(
        mut self,
        labels: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.labels = Labels::new(labels.into_iter().collect()).map(Arc::new);
        self
    }

    /// Sets the objects that own this one.
    #[must_use]
    pub fn with_owners(mut self, owners: impl IntoIterator<Item = Owner>) -> Self {
        let owners: Vec<Owner> = owners.into_iter().collect();
        self.owners = (!owners.is_empty()).then(|| Arc::new(owners.into()));
        self
    }

    /// Sets the finalizers, which must all be removed before the object is deleted.
    #[must_use]
    pub fn with_finalizers(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names: Finalizers = names.into_iter().map(|name| name.as_ref().into()).collect();
        self.finalizers = (!names.is_empty()).then(|| Arc::new(names));
        self
    }

    /// Marks the object as being deleted, as a `deletionTimestamp` does.
    #[must_use]
    pub fn with_deletion_mark(mut self) -> Self {
        self.deleting = true;
        self
    }

    /// Records which resource the object was read from, since its value may not say.
    #[doc(hidden)]
    #[must_use]
    pub fn with_resource_hash(mut self, hash: u32) -> Self {
        self.resource_hash = hash;
        self
    }

    /// False if the object is known to be of another resource than the one with this hash.
    #[doc(hidden)]
    pub fn may_be_of_resource(&self, hash: u32) -> bool {
        self.resource_hash == 0 || self.resource_hash == hash
    }

    /// The object's name in the store.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The uid, which tells this object from an earlier one of the same name.
    pub fn uid(&self) -> Option<&str> {
        Some(&self.ids[..self.uid_length]).filter(|uid| !uid.is_empty())
    }

    /// The version of the collection at which the object last changed.
    pub fn resource_version(&self) -> Option<&str> {
        Some(&self.ids[self.uid_length..]).filter(|version| !version.is_empty())
    }

    /// The generation, which grows when the desired state changes.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// The backend's hash of the content. It can be compared only with one from the same backend.
    pub fn fingerprint(&self) -> Option<u64> {
        self.fingerprint
    }

    /// The value of one label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.as_ref()?.get(name)
    }

    /// Every label, ordered by name.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> + Send {
        self.labels.iter().flat_map(|labels| labels.iter())
    }

    /// The objects that own this one.
    pub fn owners(&self) -> impl Iterator<Item = &Owner> + Send {
        self.owners.iter().flat_map(|owners| owners.iter())
    }

    /// The owner that manages this object, if one does.
    pub fn controller(&self) -> Option<&Owner> {
        self.owners().find(|owner| owner.is_controller())
    }

    /// The finalizers, which must all be removed before the object is deleted.
    pub fn finalizers(&self) -> impl Iterator<Item = &str> + Send {
        self.finalizers.iter().flat_map(|names| names.iter()).map(|name| &**name)
    }

    /// Whether this is one of its finalizers.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().any(|finalizer| finalizer == name)
    }

    /// Whether deletion has been requested but is not complete, for example because of a finalizer.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// Whether `other` is a different object under the same name.
    pub(crate) fn is_replaced_by(&self, other: &Self) -> bool {
        matches!((self.uid(), other.uid()), (Some(ours), Some(theirs)) if ours != theirs)
    }
}

/// A header with nothing but this key.
impl From<Key> for Header {
    fn from(key: Key) -> Self {
        Self::new(key)
    }
}

/// A header with nothing but this key.
impl From<&str> for Header {
    fn from(key: &str) -> Self {
        Self::new(key)
    }
}

/// A header with nothing but this key.
impl From<String> for Header {
    fn from(key: String) -> Self {
        Self::new(key)
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("key", &self.key)
            .field("uid", &self.uid())
            .field("resource_version", &self.resource_version())
            .field("generation", &self.generation)
            .field("fingerprint", &self.fingerprint)
            .field("labels", &self.labels().collect::<Vec<_>>())
            .field("owners", &self.owners().collect::<Vec<_>>())
            .field("finalizers", &self.finalizers().collect::<Vec<_>>())
            .field("is_deleting", &self.deleting)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_from_a_server_equals_one_that_is_built_with_the_same_fields() {
        let read = Header::new("a").with_uid("1").with_resource_hash(7);
        assert_eq!(read, Header::new("a").with_uid("1"));
        assert_ne!(read, Header::new("a").with_uid("2"));
    }
}
