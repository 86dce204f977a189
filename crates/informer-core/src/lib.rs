//! The Kubernetes shared informer, for any collection behind a [`ListWatch`].
//!
//! An [`Informer`] lists a collection, watches it, and keeps a [`Store`] equal to it through
//! disconnects, expired versions and restarts. Any number of subscribers get each change as an
//! [`Event`]. This crate has no network and no JSON: use `informer-http` for a real cluster and
//! `informer-fake` for unit tests.
//!
//! ```
//! use informer_core::*;
//!
//! struct Planets;
//!
//! #[async_trait]
//! impl ListWatch for Planets {
//!     type Value = u32;
//!
//!     async fn list(&self, _: ListRequest) -> Result<List<u32>, Error> {
//!         Ok(List::new([Item::new(Header::new("mars").with_resource_version("1"), 2)], "1"))
//!     }
//!
//!     async fn watch(&self, _: WatchRequest) -> Result<Watch<u32>, Error> {
//!         Ok(Watch::new(futures_util::stream::pending()))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Error> {
//! let moons = Informer::builder(Planets).spawn();
//! moons.on_added(|planet| println!("{} has {} moons", planet.key(), **planet));
//! moons.synced().await?;
//! assert_eq!(moons.store().get("mars").as_deref(), Some(&2));
//! # Ok(())
//! # }
//! ```

mod backoff;
mod deadline;
mod derived;
mod driver;
mod error;
mod event;
mod fallback;
mod header;
mod hub;
mod id;
mod informer;
#[doc(hidden)]
pub mod internal;
mod key;
mod list_watch;
mod machine;
mod mailbox;
mod metrics_facade;
mod object;
mod polling;
mod rate_limiter;
mod scope;
mod selector;
#[cfg(feature = "serde")]
mod serialization;
mod settings;
mod shard;
mod slots;
mod source;
mod state;
mod status;
mod storage;
mod store;
mod subscription;
mod telemetry;
#[cfg(test)]
mod testing;
mod version;

#[doc(no_inline)]
pub use async_trait::async_trait;
pub use derived::{DerivedInputs, Reader};
pub use error::{Error, ErrorKind};
pub use event::{Cause, Event};
pub use fallback::{Fallback, Getter, Lister};
pub use header::{Header, Owner};
pub use informer::{AnyInformer, Informer, InformerBuilder, Resyncing, Sources};
pub use key::Key;
#[cfg(any(test, feature = "mockall"))]
pub use list_watch::MockListWatch;
pub use list_watch::{
    Item, List, ListPart, ListRequest, ListWatch, Watch, WatchEvent, WatchRequest,
};
pub use object::Object;
pub use polling::Polling;
pub use scope::Scope;
pub use selector::Selector;
pub use settings::{ListMode, Resync, Settings};
pub use shard::Shard;
pub use source::Source;
pub use status::{Phase, SourceStatus, Status, SubscriberStatus, WireFormat};
pub use storage::{Checkpoint, Saved, StateToSave, Storage};
pub use store::{
    Cursor, Index, IndexRange, Lookup, OrderedIndex, Page, Recent, Snapshot, Store, Unknown,
};
pub use subscription::{Events, Handler, Subscription};
pub use version::compare_versions;
