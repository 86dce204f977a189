//! One `ListWatch` and its place in an informer.

use std::fmt;
use std::sync::Arc;

use derive_where::derive_where;

use crate::list_watch::Transformed;
use crate::status::SourceSpec;
use crate::{ListWatch, Scope, Shard, Storage};

/// A [`ListWatch`] with a name and the scope of keys that it covers.
///
/// Any `ListWatch` converts into a source of every key. Build one by hand to name it, transform
/// its values, or make it one of several behind a store.
#[derive_where(Clone)]
pub struct Source<T> {
    pub(crate) list_watch: Arc<dyn ListWatch<Value = T>>,
    pub(crate) spec: SourceSpec,
    pub(crate) storage: Option<Arc<dyn Storage<T>>>,
}

impl<T: Send + Sync + 'static> Source<T> {
    /// A source of every key, named after its type.
    pub fn new<L: ListWatch<Value = T>>(list_watch: L) -> Self {
        let paths = std::any::type_name::<L>().split(['<', '>']);
        let mut names = paths.map(|path| path.rsplit("::").next().unwrap_or_default());
        let name = names.find(|name| !["Arc", "Box"].contains(name)).unwrap_or_default().into();
        let spec = SourceSpec { name, scope: Scope::all(), shard: None, optional: false };
        Self { list_watch: Arc::new(list_watch), spec, storage: None }
    }

    /// Sets its name in errors, logs and the status, such as `pods in shop`.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.spec.name = name.into().into();
        self
    }

    /// Sets the keys that it covers. An item outside them is reported and left out. If the scope
    /// has a cluster, keys that have none are put in it.
    #[must_use]
    pub fn scope(mut self, scope: Scope) -> Self {
        self.spec.scope = scope;
        self
    }

    /// Keeps only one shard's items. The others are never decoded, but still move the version.
    #[must_use]
    pub fn shard(mut self, shard: Shard) -> Self {
        self.spec.shard = Some(shard);
        self
    }

    /// Makes it count as synced and empty, with no error, for as long as its requests fail with
    /// [`ErrorKind::Absent`](crate::ErrorKind::Absent).
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.spec.optional = true;
        self
    }

    /// Starts from the objects that `storage` has saved, and saves the changes to it.
    ///
    /// The saved objects arrive with cause *initial*, before any request. The source is then
    /// [readable](crate::Informer::readable), but synced only once it has caught up with the server.
    #[must_use]
    pub fn storage(mut self, storage: impl Storage<T>) -> Self {
        self.storage = Some(Arc::new(storage));
        self
    }

    /// Its name, its scope and its shard. Sources with other objects have another text.
    #[doc(hidden)]
    pub fn description(&self) -> [String; 4] {
        let SourceSpec { name, scope, shard, .. } = &self.spec;
        let shard = shard.as_ref().map(Shard::selector);
        [Some(&**name), scope.cluster(), scope.namespace(), shard.as_deref()]
            .map(|part| part.unwrap_or("").to_owned())
    }

    /// Applies `transform` to each value before it is cached. The closure must be brief, and a
    /// panic in it becomes that object's error. The result has no [storage](Self::storage), since
    /// its values are of another type.
    pub fn transform<U: Send + Sync + 'static>(
        self,
        transform: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Source<U> {
        let list_watch = Transformed { inner: self.list_watch, transform: Arc::new(transform) };
        Source { list_watch: Arc::new(list_watch), spec: self.spec, storage: None }
    }
}

impl<L: ListWatch> From<L> for Source<L::Value> {
    fn from(list_watch: L) -> Self {
        Self::new(list_watch)
    }
}

impl<T> fmt::Debug for Source<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SourceSpec { name, scope, .. } = &self.spec;
        f.debug_struct("Source").field("name", name).field("scope", scope).finish_non_exhaustive()
    }
}
