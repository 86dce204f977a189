//! Reads an informer's status without keeping it running.

use std::sync::{Arc, Weak};

use derive_where::derive_where;

use super::Informer;
use crate::hub::{AnyHub, Hub};
use crate::{Scope, Status};

/// Reads an informer's status.
///
/// It is a cheap clone. It does not keep the informer running, and dropping it changes nothing.
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Monitor {
    hub: Weak<dyn AnyHub>,
    view: Scope,
}

impl Monitor {
    /// A monitor for `informer`.
    pub fn new<T: Send + Sync + 'static>(informer: &Informer<T>) -> Self {
        Self { hub: Arc::<Hub<T>>::downgrade(informer.hub()), view: informer.store.view.clone() }
    }

    /// The informer's current status, or `None` once the informer has been dropped.
    pub fn status(&self) -> Option<Status> {
        Some(self.hub.upgrade()?.status(&self.view))
    }

    /// The collections that are derived directly from the informer.
    pub fn derived(&self) -> Vec<Self> {
        let derived = self.hub.upgrade().map(|hub| hub.derived()).unwrap_or_default();
        derived.into_iter().map(|hub| Self { hub, view: Scope::all() }).collect()
    }

    /// Whether the informer has been dropped. It takes no lock.
    pub fn is_gone(&self) -> bool {
        self.hub.strong_count() == 0
    }

    /// Waits until each source has processed everything that its `ListWatch` has ready, so that the
    /// store, the status and the subscribers' backlogs show it. It makes no request, and is cancel
    /// safe.
    pub async fn flush(&self) {
        if let Some(hub) = self.hub.upgrade() {
            hub.flush(&self.view).await;
        }
    }
}

/// Equal for the same view of the same informer.
impl PartialEq for Monitor {
    fn eq(&self, other: &Self) -> bool {
        Weak::ptr_eq(&self.hub, &other.hub) && self.view == other.view
    }
}

impl Eq for Monitor {}

impl std::hash::Hash for Monitor {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.hub.as_ptr().cast::<()>(), &self.view).hash(state);
    }
}
