//! A cached value with its header.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use derive_where::derive_where;

use crate::{Header, Key};

/// One state of one object: a cheap clone that derefs to `T` and carries a [`Header`].
///
/// `T` needs no trait and no metadata field. `Debug` shows the key and version but never the
/// value, which may be a secret: print `*object` for that.
#[derive(PartialEq, Eq)]
#[derive_where(Clone)]
pub struct Object<T>(Arc<(Header, T, Attachment)>);

/// What a backend keeps beside a value, such as the bytes that it was decoded from. It plays no part
/// in equality. It is boxed twice so that an object without one pays for only one pointer.
#[derive(Default)]
#[derive_where(Debug, PartialEq, Eq)]
#[derive_where(skip_inner)]
pub struct Attachment(Option<Box<Box<dyn Any + Send + Sync + UnwindSafe + RefUnwindSafe>>>);

impl Attachment {
    /// Holds `value`.
    pub fn new(value: impl Any + Send + Sync + UnwindSafe + RefUnwindSafe) -> Self {
        Self(Some(Box::new(Box::new(value))))
    }
}

impl<T> Object<T> {
    /// Joins a value to its header.
    pub fn new(header: Header, value: T) -> Self {
        Self::with_attachment(header, value, Attachment::default())
    }

    pub(crate) fn with_attachment(header: Header, value: T, attachment: Attachment) -> Self {
        Self(Arc::new((header, value, attachment)))
    }

    /// What the backend has attached, if it is of this type.
    #[doc(hidden)]
    pub fn attachment<A: Any>(&self) -> Option<&A> {
        let attached: &dyn Any = &***self.0.2.0.as_ref()?;
        attached.downcast_ref()
    }

    /// The uid, version, generation, labels, owners, finalizers and deletion mark.
    pub fn header(&self) -> &Header {
        &self.0.0
    }

    /// The object's name in the store.
    pub fn key(&self) -> &Key {
        self.header().key()
    }

    /// Whether both are clones of one allocation, as `old` and `new` are in a resync.
    pub fn ptr_eq(a: &Self, b: &Self) -> bool {
        Arc::ptr_eq(&a.0, &b.0)
    }

    /// Tells this allocation from every other, for as long as it exists.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}

impl<T> fmt::Debug for Object<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("key", self.key())
            .field("resource_version", &self.header().resource_version())
            .finish_non_exhaustive()
    }
}

impl<T> From<&Object<T>> for Key {
    fn from(object: &Object<T>) -> Self {
        object.key().clone()
    }
}

impl<T> From<Object<T>> for Key {
    fn from(object: Object<T>) -> Self {
        object.key().clone()
    }
}
