//! Splitting a resource among replicas.

use informer_core::{Error, Shard};

use crate::Resource;

impl<T> Resource<T> {
    /// Splits the objects into `count` shards [by namespace](Shard::by_namespace), and keeps shard
    /// `index`, counted from 0. A server that can shard is asked to send only those objects. Any
    /// other sends them all, and those of other shards are dropped before they are decoded. A
    /// lookup of one gives *unknown*. It fails unless `index` is below `count`.
    pub fn shard(mut self, index: u32, count: u32) -> Result<Self, Error> {
        self.spec.shard = Some(Shard::by_namespace(index, count)?);
        Ok(self)
    }

    /// Like [`shard`](Self::shard), but [by uid](Shard::by_uid), for programs that only observe.
    pub fn shard_by_uid(mut self, index: u32, count: u32) -> Result<Self, Error> {
        self.spec.shard = Some(Shard::by_uid(index, count)?);
        Ok(self)
    }
}
