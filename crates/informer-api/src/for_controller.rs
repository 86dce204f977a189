//! What `informer-controller` needs of this crate. It may change in any release.

pub use crate::resource::SlotSet;
pub use crate::write::{WriteObserver, observe_writes, write_observer};
