//! proptest strategies for writes and faults.
//!
//! Give [`changes`] to a [`Conformance`](crate::Conformance) check, or mix [`change`] and
//! [`mishap`] into the histories that you test your own code with.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{Change, FakeCluster, Fault, Key, Verb};

/// One of `a`, `b`, `c` and `d`. With so few keys, changes often hit the same object.
pub fn key() -> BoxedStrategy<Key> {
    select(&["a", "b", "c", "d"][..]).prop_map(Key::new).boxed()
}

/// A write to one of `keys`. A deletion may be of an object that does not exist.
pub fn change(keys: BoxedStrategy<Key>) -> BoxedStrategy<Change> {
    let put = (keys.clone(), 0..100u32).prop_map(|(key, value)| Change::Put { key, value });
    prop_oneof![3 => put, 1 => keys.prop_map(|key| Change::Delete { key })].boxed()
}

/// Up to 32 writes to the objects of [`key`].
pub fn changes() -> BoxedStrategy<Vec<Change>> {
    vec(change(key()), 0..=32).boxed()
}

/// A temporary fault in a cluster, which ends by itself.
#[derive(Clone, Debug)]
pub struct Mishap(Kind);

#[derive(Clone, Debug)]
enum Kind {
    DropWatches,
    CloseWatches,
    ExpireHistory,
    SendBookmarks,
    HangWatches,
    Fail(Fault),
}

impl Mishap {
    /// Causes the fault. Once [`FakeCluster::settle`] has returned, every cache is up to date
    /// again.
    pub fn strike(&self, cluster: &FakeCluster) {
        match &self.0 {
            Kind::DropWatches => cluster.drop_watches(),
            Kind::CloseWatches => cluster.close_watches(),
            Kind::ExpireHistory => cluster.expire_history(),
            Kind::SendBookmarks => cluster.send_bookmarks(),
            Kind::HangWatches => cluster.hang_watches(),
            Kind::Fail(fault) => cluster.fail(fault.clone()),
        }
    }
}

/// Broken, closed and hung watches, expired history, bookmarks, and one or two failed requests.
pub fn mishap() -> BoxedStrategy<Mishap> {
    use Kind::*;
    let faults = vec![
        Fault::status(500),
        Fault::status(410),
        Fault::forbidden(),
        Fault::throttle(Duration::from_secs(1)),
        Fault::unreachable(),
        Fault::cut(),
        Fault::close_early(),
        Fault::stall(),
        Fault::hang(),
    ];
    let verbs = select(&[Verb::List, Verb::Watch, Verb::Probe][..]);
    let fail = (select(faults), verbs, 0..2u32, 1..3u32)
        .prop_map(|(fault, verb, after, times)| Fail(fault.verb(verb).after(after).times(times)));
    let watches = select(vec![DropWatches, CloseWatches, ExpireHistory, SendBookmarks]);
    prop_oneof![8 => watches, 4 => fail, 1 => Just(HangWatches)].prop_map(Mishap).boxed()
}
