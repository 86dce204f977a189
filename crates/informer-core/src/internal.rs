//! What the other informer crates need of this one. It may change in any release.

pub use crate::backoff::{Backoff, jitter};
pub use crate::deadline::{outside_deadline, with_deadline};
pub use crate::informer::{CatchUp, Monitor, WeakInformer};
pub use crate::list_watch::{CollectionId, RetryAtOnce, cut_short};
pub use crate::metrics_facade::{Counter, Gauge, Histogram, counter, gauge, histogram};
pub use crate::object::Attachment;
pub use crate::rate_limiter::RateLimiter;
pub use crate::slots::{SLOTS, SlotBy, Slots};
pub use crate::store::{OwnWrite, WriteOutcome, is_unconfirmed, resource_of};
pub use crate::subscription::{HandlerStream, Progress, Registration, Runner};
