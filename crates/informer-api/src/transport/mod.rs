//! The [`Transport`] trait, through which this crate sends every request.

mod observer;
mod request;
mod response;

use std::sync::Arc;

use async_trait::async_trait;
use informer_core::Error;

pub use self::observer::{Activity, Observer};
pub use self::request::RawRequest;
pub(crate) use self::response::Body;
pub use self::response::RawResponse;

/// Carries requests to one API server. [`Factory::from_transport`](crate::Factory::from_transport)
/// makes a whole factory from one: informers, discovery and writers.
///
/// The factory builds every request, turns every failure status into an [`Error`], applies the
/// [`Limits`](crate::Limits), sets the deadlines and decides what to retry. A transport does none
/// of that. It adds the server's address and the credentials, and undoes any compression.
///
/// Implement it with [`#[async_trait]`](informer_core::async_trait):
///
/// ```
/// use informer_api::{RawRequest, RawResponse, Transport};
/// use informer_core::{Error, async_trait};
///
/// /// Prints each request that goes through another transport.
/// struct Logged<T>(T);
///
/// #[async_trait]
/// impl<T: Transport> Transport for Logged<T> {
///     async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
///         println!("{request}");
///         self.0.send(request).await
///     }
/// }
/// ```
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Sends a request, and returns as soon as the status and the headers have arrived.
    ///
    /// Return the response whatever its status. Fail only if no response arrived, usually with
    /// [`ErrorKind::Transport`](informer_core::ErrorKind::Transport), and mark the error as
    /// [unsent](Error::with_unsent_mark) if the request certainly did not reach the server.
    ///
    /// The caller cancels a request by dropping this future or the response.
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error>;

    /// A text that says which server this reaches, and as which user. It must be the same in each
    /// run of the program, and hold no secret, since it is written to disk.
    ///
    /// A saved cache is used only under the identity that it was saved with. With the default,
    /// `None`, nothing is saved. A transport that wraps another should pass this on.
    fn identity(&self) -> Option<String> {
        None
    }

    /// The observer to notify of the informers and controllers that use this transport, if any.
    #[doc(hidden)]
    fn observer(&self) -> Option<&dyn Observer> {
        None
    }
}

macro_rules! forward {
    ($pointer:ident) => {
        #[async_trait]
        impl<T: Transport + ?Sized> Transport for $pointer<T> {
            async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
                T::send(self, request).await
            }

            fn identity(&self) -> Option<String> {
                T::identity(self)
            }

            fn observer(&self) -> Option<&dyn Observer> {
                T::observer(self)
            }
        }
    };
}

forward!(Arc);
forward!(Box);
