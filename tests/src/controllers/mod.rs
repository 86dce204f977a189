//! Writes, controllers and replicas on a real server.

mod election;
mod failover;
mod own_writes;
mod replicas;
mod website;
mod writes;
