//! Shared informers for real Kubernetes clusters.

#[allow(dead_code)]
mod client;
mod config;
mod document;
mod endpoint;
mod environment;
mod exec;
mod failure;
mod headers;
mod in_cluster;
mod kubeconfig;
mod material;
mod plugin;
mod pool;
mod proxy;
#[allow(dead_code)]
mod request;
mod session;
#[cfg(test)]
mod tests;
mod tls;
mod warnings;

pub use config::{Config, HttpVersion, Impersonation};
pub use kubeconfig::Kubeconfig;
