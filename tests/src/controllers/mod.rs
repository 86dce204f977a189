//! Writes, controllers and replicas on a real server.

mod replicas;
mod website;
mod writes;
