//! What the informer knows about an object without looking inside it.

use std::sync::Arc;

use crate::Key;

/// An object's identity and bookkeeping, read by the backend so that the value can be any type.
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    key: Key,
    uid: Box<str>,
    resource_version: Box<str>,
    generation: Option<i64>,
    fingerprint: Option<u64>,
    labels: Option<Arc<[Label]>>,
    owners: Option<Arc<[Owner]>>,
    deleting: bool,
}

type Label = (Box<str>, Box<str>);

impl Header {
    /// A header with nothing but a key.
    pub fn new(key: impl Into<Key>) -> Self {
        Self {
            key: key.into(),
            uid: Box::default(),
            resource_version: Box::default(),
            generation: None,
            fingerprint: None,
            labels: None,
            owners: None,
            deleting: false,
        }
    }

    /// Sets what tells this object from an earlier one of the same name. Empty means none.
    #[must_use]
    pub fn with_uid(mut self, uid: impl Into<String>) -> Self {
        self.uid = uid.into().into();
        self
    }

    /// Sets the version of the collection at which the object last changed. Empty means none.
    #[must_use]
    pub fn with_resource_version(mut self, version: impl Into<String>) -> Self {
        self.resource_version = version.into().into();
        self
    }

    /// Sets the number that grows when the desired state changes.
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

    /// Sets the labels. Of two with one name, the later counts.
    #[must_use]
    pub fn with_labels<K: Into<String>, V: Into<String>>(
        mut self,
        labels: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let mut labels: Vec<Label> = labels
            .into_iter()
            .map(|(name, value)| (name.into().into(), value.into().into()))
            .collect();
        labels.reverse();
        labels.sort_by(|a, b| a.0.cmp(&b.0));
        labels.dedup_by(|a, b| a.0 == b.0);
        self.labels = (!labels.is_empty()).then(|| labels.into());
        self
    }

    /// Sets the objects that own this one.
    #[must_use]
    pub fn with_owners(mut self, owners: impl IntoIterator<Item = Owner>) -> Self {
        let owners: Vec<Owner> = owners.into_iter().collect();
        self.owners = (!owners.is_empty()).then(|| owners.into());
        self
    }

    /// Marks the object as asked to go but still held, as by a finalizer.
    #[must_use]
    pub fn with_deletion_mark(mut self) -> Self {
        self.deleting = true;
        self
    }

    /// The object's name in the store.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// What tells this object from an earlier one of the same name.
    pub fn uid(&self) -> Option<&str> {
        Some(&*self.uid).filter(|uid| !uid.is_empty())
    }

    /// The version of the collection at which the object last changed.
    pub fn resource_version(&self) -> Option<&str> {
        Some(&*self.resource_version).filter(|version| !version.is_empty())
    }

    /// The number that grows when the desired state changes.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// The backend's hash of the content. It means nothing outside this process.
    pub fn fingerprint(&self) -> Option<u64> {
        self.fingerprint
    }

    /// The value of one label.
    pub fn label(&self, name: &str) -> Option<&str> {
        let labels = self.labels.as_deref()?;
        let at = labels.binary_search_by(|label| (*label.0).cmp(name)).ok()?;
        Some(&labels[at].1)
    }

    /// Every label, ordered by name.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> + Send {
        self.labels.as_deref().unwrap_or_default().iter().map(|(name, value)| (&**name, &**value))
    }

    /// The objects that own this one.
    pub fn owners(&self) -> impl Iterator<Item = &Owner> + Send {
        self.owners.as_deref().unwrap_or_default().iter()
    }

    /// The owner that manages this object, if one does.
    pub fn controller(&self) -> Option<&Owner> {
        self.owners().find(|owner| owner.is_controller())
    }

    /// Whether the object was asked to go but is still held, as by a finalizer.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    pub(crate) fn rekey(&mut self, key: Key) {
        self.key = key;
    }

    /// Whether `other` is a different object under the same name.
    pub(crate) fn is_replaced_by(&self, other: &Self) -> bool {
        matches!((self.uid(), other.uid()), (Some(ours), Some(theirs)) if ours != theirs)
    }
}

/// A reference from an object to one that owns it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    api_version: Box<str>,
    kind: Box<str>,
    name: Box<str>,
    uid: Box<str>,
    controller: bool,
}

impl Owner {
    /// An owner that does not manage the object.
    pub fn new(api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(Box::from);
        Self { api_version, kind, name, uid, controller: false }
    }

    /// Marks this owner as the one that manages the object.
    #[must_use]
    pub fn controlling(mut self) -> Self {
        self.controller = true;
        self
    }

    /// The owner's group and version, such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The owner's kind, such as `ReplicaSet`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The owner's name. It is in the owned object's namespace, or in none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The owner's uid.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Whether this owner manages the object.
    pub fn is_controller(&self) -> bool {
        self.controller
    }
}
