//! Informers for every type, started and stopped as types come and go.
//!
//! Each resource source has a task (`source_task`) that reports its catalog to the `informer_set`.
//! The set starts, changes and stops informers to match, and publishes a `snapshot` of them.
//! Subscribers and indexes listen to the snapshots, and attach themselves to each new informer.

mod builder;
mod changes;
mod event;
mod events;
mod factory;
mod handler;
mod inbox;
mod index;
mod informer_set;
mod lifecycle;
mod snapshot;
mod source_task;
mod sources;
mod subscription;
mod view;

pub use self::builder::DiscoveringBuilder;
pub use self::changes::{ResourceChange, ResourceChanges};
pub use self::event::ResourceEvent;
pub use self::events::ResourceEvents;
pub use self::factory::DiscoveringFactory;
pub use self::handler::ResourceHandler;
pub use self::index::ResourceIndex;
pub use self::sources::{CrdResources, FixedResources, ResourceSource, ServedResources};
pub use self::subscription::ResourceSubscription;
