//! The `Hub`: the state that all the handles of one running informer share.
//!
//! | Part | Its job |
//! | --- | --- |
//! | `sources` | Runs a list-and-watch task (a driver) for each source |
//! | `writer` | Commits the changes that one driver finds |
//! | `publisher` | Holds the current state, and replaces it one change at a time |
//! | `saver` | Loads the saved objects of one source, and saves its changes |
//! | `by_key` | Keeps a hash table of the current objects, for reads by key |
//! | `indexing` | Runs index closures before a change takes its lock |
//! | `expiry` | Drops the recently deleted objects whose time is up |
//! | `subscribers` | Routes the events of each change to the subscribers' queues (the mailboxes) |
//! | `waits` | Wakes the tasks whose wait may be over after a change |
//! | `health` | Reads the status, and decides when a wait for a sync or a resync is over |
//!
//! # Lock order
//!
//! Take locks in this order. Any of them may be skipped.
//!
//! 1. `Saver::calling`, held while one source's storage works. Nothing but that saver takes it.
//! 2. `Publisher::writing`, held while the next state is made and published.
//! 3. Either `SourceSet::drivers`, or `Publisher::subscribers`. The latter is held while a state is
//!    swapped in and its events are queued, so a subscriber can only join between changes.
//! 4. One mailbox's lock, that of `ByKey`, or a saver's list of changes.
//!
//! The locks of `Waits` and of the resync timer are held alone. Readers of the store never wait for a
//! lock.
//!
//! # Users' code
//!
//! Users' code may call the informer, so none of it runs under locks 2 to 4. That covers index
//! closures, the `Hash`, `Eq` and `Ord` of index keys, log subscribers, the wakers of streams and
//! waits, and every destructor: whatever a change replaces is kept until the locks are released.
//! Only the gauges of the `metrics` feature are set under a lock, which keeps their updates in order.

mod by_key;
mod expiry;
mod health;
mod indexing;
mod publisher;
mod running;
mod saver;
mod sources;
mod subscribers;
mod waits;
mod writer;

pub(crate) use self::health::AnyHub;
pub(crate) use self::running::{Hub, KeepRunning};
pub(crate) use self::waits::Topic;
