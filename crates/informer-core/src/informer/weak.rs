//! A reference to an informer that lets it stop when its last user has gone.

use derive_where::derive_where;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::{AnyInformer, Informer};
use crate::hub::AnyHub;

/// Refers to an informer without keeping it running.
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct WeakInformer {
    upgrade: Box<dyn Fn() -> Option<AnyInformer> + Send + Sync>,
    stopped: Shared<BoxFuture<'static, ()>>,
}

impl WeakInformer {
    /// Refers to `informer`.
    pub fn new<T: Send + Sync + 'static>(informer: &Informer<T>) -> Self {
        let (store, hub) = (informer.store.downgrade(), informer.hub().clone());
        Self {
            upgrade: Box::new(move || Some(Informer { store: store()? }.into())),
            stopped: async move { hub.stopped().await }.boxed().shared(),
        }
    }

    /// A handle, unless nothing was keeping the informer running any more.
    pub fn upgrade(&self) -> Option<AnyInformer> {
        (self.upgrade)()
    }

    /// Like [`Informer::stopped`]. The future does not keep the informer running either.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stopped.clone()
    }
}
