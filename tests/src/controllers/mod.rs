//! Writes, controllers and replicas on a real server.

mod election;
mod failover;
mod kube_steps;
mod own_writes;
mod reconciler_tools;
mod replicas;
mod shard_group;
mod shipped;
mod website;
mod writes;
