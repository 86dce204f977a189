//! One object as a backend hands it over.

use std::panic::{AssertUnwindSafe, catch_unwind};

use derive_where::derive_where;

use crate::object::Attachment;
use crate::{Error, ErrorKind, Header, Object};

/// A header and a value, which may be decoded later or be an error for that key.
#[derive_where(Debug)]
pub struct Item<T> {
    pub(crate) header: Header,
    #[derive_where(skip(Debug))]
    body: Body<T>,
}

enum Body<T> {
    Lazy(Box<dyn FnOnce() -> Result<(T, Attachment), Error> + Send>),
    Missing,
}

impl<T> Body<T> {
    fn decode(self) -> Result<(T, Attachment), Error> {
        match self {
            Self::Lazy(decode) => catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
                Err(Error::from_panic("the decoder or transform", &*panic))
            }),
            Self::Missing => Err(Error::new(ErrorKind::Undecodable, "the item has no value")),
        }
    }
}

impl<T: Send + 'static> Item<T> {
    /// An item whose value is already decoded.
    pub fn new(header: Header, value: T) -> Self {
        Self::lazy(header, || Ok(value))
    }

    /// An item whose value is decoded only if the informer does not have it already. An error or
    /// a panic in `decode` is reported for this key alone.
    pub fn lazy(
        header: Header,
        decode: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Self {
        Self::lazy_with_attachment(header, || Ok((decode()?, Attachment::default())))
    }

    /// Like [`lazy`](Self::lazy), for an object that keeps something beside its value.
    #[doc(hidden)]
    pub fn lazy_with_attachment(
        header: Header,
        decode: impl FnOnce() -> Result<(T, Attachment), Error> + Send + 'static,
    ) -> Self {
        Self { header, body: Body::Lazy(Box::new(decode)) }
    }

    /// An object that exists but cannot be read.
    pub fn undecodable(header: Header, error: Error) -> Self {
        Self::lazy(header, || Err(error))
    }

    /// An item for a deletion whose last value the backend does not know. The cached value is used.
    pub fn without_value(header: Header) -> Self {
        Self { header, body: Body::Missing }
    }

    /// Applies `transform` to the value, if and when it is decoded.
    pub fn map<U: Send + 'static>(
        self,
        transform: impl FnOnce(T) -> U + Send + 'static,
    ) -> Item<U> {
        match self.body {
            Body::Lazy(decode) => Item::lazy(self.header, || Ok(transform(decode()?.0))),
            Body::Missing => Item::without_value(self.header),
        }
    }
}

impl<T> Item<T> {
    /// Puts the object's key in a cluster, unless the name is empty.
    #[doc(hidden)]
    #[must_use]
    pub fn in_cluster(mut self, cluster: &str) -> Self {
        if !cluster.is_empty() {
            self.header.key = self.header.key.in_cluster(cluster);
        }
        self
    }

    /// The header, which needs no decoding.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Decodes the value. The error names the key.
    pub fn decode(self) -> Result<Object<T>, Error> {
        self.try_decode().map_err(|failure| failure.1)
    }

    /// Decodes the value, and drops the header.
    #[doc(hidden)]
    pub fn into_value(self) -> Result<T, Error> {
        Ok(self.body.decode()?.0)
    }

    /// The header, and a function that decodes the value.
    #[doc(hidden)]
    pub fn into_parts(self) -> (Header, impl FnOnce() -> Result<T, Error> + Send) {
        (self.header, || Ok(self.body.decode()?.0))
    }

    pub(crate) fn try_decode(self) -> Result<Object<T>, Box<(Header, Error)>> {
        match self.body.decode() {
            Ok((value, attachment)) => Ok(Object::with_attachment(self.header, value, attachment)),
            Err(error) => {
                let error = error.with_key(self.header.key());
                Err(Box::new((self.header, error)))
            }
        }
    }

    pub(crate) fn has_value(&self) -> bool {
        matches!(self.body, Body::Lazy(_))
    }
}
