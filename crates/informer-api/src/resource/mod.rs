//! What to watch, and as which type.

mod decodable;
mod macros;
mod metadata;
mod namespaces;
mod owner;
mod selection;
mod shard;
mod slots;

use std::fmt;
use std::sync::Arc;

use derive_where::derive_where;
use informer_core::Shard;
use informer_core::internal::SlotBy;
use tokio::sync::watch;

pub use self::decodable::Decodable;
pub use self::metadata::Metadata;
pub(crate) use self::namespaces::Follower;
pub use self::namespaces::NamespaceSet;
pub use self::owner::OwnerRef;
pub(crate) use self::selection::{Namespaces, Selection, field_equals};
pub(crate) use self::slots::SlotFollower;
pub use self::slots::SlotSet;
use crate::decode::Decoder;
use crate::saving::Archive;
use crate::{ApiResource, Collection, Packed, ResourceScope, packed};

/// A Kubernetes resource, which of its objects are wanted, and the type `T` that holds each.
///
/// `T` is anything that serde can decode: a `k8s-openapi` type, a custom resource,
/// `serde_json::Value`, or a struct with just the fields that you need.
///
/// ```
/// use informer_api::Resource;
///
/// #[derive(serde::Deserialize)]
/// struct Settings { data: std::collections::BTreeMap<String, String> }
///
/// let settings = Resource::<Settings>::new("v1", "configmaps").namespace("shop").labels("app=web");
/// assert_eq!(settings.plural(), "configmaps");
/// ```
#[must_use = "a resource does nothing until it is given to a factory"]
#[derive_where(Clone)]
pub struct Resource<T> {
    pub(crate) spec: Spec,
    pub(crate) decoder: Decoder<T>,
    /// Set if there is a transform, since only clones of this value can then ask for its informer.
    /// The channel closes when the last clone is dropped, which tells the registry to release the
    /// informer.
    pub(crate) clones: Option<watch::Sender<()>>,
}

/// Everything that describes a resource, apart from the Rust type that it is decoded as.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub(crate) collection: Collection,
    pub(crate) selection: Selection,
    pub(crate) shard: Option<Shard>,
    /// The share in a shard group, which takes the place of `shard`.
    pub(crate) slots: Option<(SlotSet, SlotBy)>,
    /// The scope and the kind are `None` if they are not known.
    pub(crate) scope: Option<ResourceScope>,
    pub(crate) kind: Option<String>,
    pub(crate) keep_managed_fields: bool,
    pub(crate) optional: bool,
}

impl Spec {
    /// The shard that it keeps at this moment.
    pub(crate) fn current_shard(&self) -> Option<Shard> {
        let share = self.slots.as_ref().map(|(set, by)| Shard::of_slots(*by, set.get()));
        share.or_else(|| self.shard.clone())
    }
}

impl<T: 'static> Resource<T> {
    /// A resource by its `apiVersion` and its plural name: `("v1", "pods")`,
    /// `("apps/v1", "deployments")`. It covers the factory's namespaces, by default all.
    ///
    /// For a type from a kcp APIExport, give the plural as `plural:identityHash`.
    // With the bound on the `impl`, the compiler would not show the message of `Decodable`.
    pub fn new(api_version: &str, plural: &str) -> Self
    where
        T: Decodable,
    {
        let spec = Spec {
            collection: Collection::new(api_version, plural),
            selection: Selection::default(),
            shard: None,
            slots: None,
            scope: None,
            kind: None,
            keep_managed_fields: false,
            optional: false,
        };
        Self { spec, decoder: Decoder::serde(), clones: None }
    }
}

impl<T: Decodable + 'static> From<&ApiResource> for Resource<T> {
    fn from(found: &ApiResource) -> Self {
        let mut resource = Self::new(found.api_version(), found.plural()).kind(found.kind());
        resource.spec.scope = Some(found.scope());
        resource
    }
}

impl<T: 'static> Resource<T> {
    /// Covers one namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.namespaces([namespace])
    }

    /// Covers these namespaces, with one watch each, so that permissions in just those are enough.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.selection.namespaces = Some(Namespaces::fixed(namespaces));
        self
    }

    /// Covers whichever namespaces the set holds, now and later.
    pub fn namespace_set(mut self, set: &NamespaceSet) -> Self {
        self.spec.selection.namespaces = Some(Namespaces::Changing(set.clone()));
        self
    }

    /// Covers every namespace with one watch, whatever the factory's default.
    pub fn all_namespaces(mut self) -> Self {
        self.spec.selection.namespaces = Some(Namespaces::All);
        self
    }

    /// Says that the objects are in no namespace, as nodes are, so that any namespace set here or
    /// on the factory is ignored. `builtin!`, `custom!` and discovery know this already.
    pub fn cluster_scoped(mut self) -> Self {
        self.spec.scope = Some(ResourceScope::Cluster);
        self
    }

    /// Says that each object is in a namespace, so that a [`Writer`](crate::Writer) refuses a key
    /// without one before it asks the server. `builtin!`, `custom!` and discovery know this
    /// already.
    pub fn namespace_scoped(mut self) -> Self {
        self.spec.scope = Some(ResourceScope::Namespaced);
        self
    }

    /// Says what the objects' `kind` is, for a [`Writer`](crate::Writer) to fill in and for
    /// [`owner_reference`](Self::owner_reference). `builtin!`, `custom!` and discovery
    /// know this already.
    pub fn kind(mut self, kind: impl Into<String>) -> Self {
        self.spec.kind = Some(kind.into());
        self
    }

    /// Keeps only the objects of this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.fields(field_equals("metadata.name", &name.into()))
    }

    /// Keeps only the objects that match a label selector, given as text or as a
    /// [`Selector`](informer_core::Selector). Several calls must all match.
    ///
    /// The server reports an object that stops matching exactly like a deletion.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.spec.selection.add_labels(selector.into());
        self
    }

    /// Keeps only the objects that match a field selector, such as `spec.nodeName=a`. Several
    /// calls must all match.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.spec.selection.add_fields(&selector.into());
        self
    }

    /// Makes the informer count as synced and empty while the type is not installed. Once it is
    /// installed, the informer finds it on the next retry, so within the longest backoff. That
    /// needs no permission to read CRDs.
    pub fn optional(mut self) -> Self {
        self.spec.optional = true;
        self
    }

    /// Keeps `metadata.managedFields`, which is otherwise cut before decoding.
    pub fn keep_managed_fields(mut self) -> Self {
        self.spec.keep_managed_fields = true;
        self
    }

    /// Asks the server for metadata alone. This replaces the type and any transform set so far.
    pub fn metadata_only(mut self) -> Resource<Metadata> {
        self.spec.collection = self.spec.collection.with_metadata_only();
        self.decode_as()
    }

    /// Decodes the same objects as another type. This replaces the type and any transform set so
    /// far.
    pub fn decode_as<U: Decodable + 'static>(self) -> Resource<U> {
        Resource { spec: self.spec, decoder: Decoder::serde(), clones: None }
    }

    /// Keeps each whole object compressed, to be decoded as `T` on demand. This replaces
    /// any transform set so far.
    pub fn packed(self) -> Resource<Packed<T>> {
        Resource { spec: self.spec, decoder: packed::decoder(), clones: None }
    }

    /// Frees the spare capacity that decoding leaves in vectors, by caching a clone of each value.
    /// That saves a fifth of the memory of a `k8s-openapi` pod. `builtin!` does this already.
    pub fn shrink_to_fit(self) -> Self
    where
        T: Clone,
    {
        Self { decoder: self.decoder.cloned(), ..self }
    }

    /// Caches the result of `transform` in place of each value. The key and header are kept beside
    /// it.
    ///
    /// It runs before each object is stored, and must be quick. If it panics, that object gets an
    /// error and the others are not affected. Closures cannot be compared, so only clones of the
    /// returned resource share an informer. Once they have all been dropped, the factory no longer
    /// keeps that informer running.
    pub fn transform<U>(self, transform: impl Fn(T) -> U + Send + Sync + 'static) -> Resource<U> {
        let clones = Some(watch::Sender::new(()));
        Resource { spec: self.spec, decoder: self.decoder.map(transform), clones }
    }

    /// Saves its informer's objects in `archive`.
    #[doc(hidden)]
    pub fn with_archive(mut self, archive: Arc<dyn Archive>) -> Self {
        self.spec.selection.archive = Some(archive);
        self
    }

    /// The group and version, such as `apps/v1`, or `v1` for the core group.
    pub fn api_version(&self) -> &str {
        self.spec.collection.api_version()
    }

    /// The resource's name in URLs, such as `deployments`.
    pub fn plural(&self) -> &str {
        self.spec.collection.plural()
    }

    /// The objects' kind, such as `Deployment`, if the resource [knows it](Self::kind).
    pub fn kind_name(&self) -> Option<&str> {
        self.spec.kind.as_deref()
    }
}

impl<T> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&self.spec).finish()
    }
}
