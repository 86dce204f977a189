//! Writes, controllers and replicas on a real server.

mod election;
mod replicas;
mod website;
mod writes;
