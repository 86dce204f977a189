//! End-to-end tests against a real kube-apiserver.
//!
//! `cargo xtask e2e [FILTER]` runs them. Each topic is a `#[cfg(test)]` module built on [`rig`].

pub mod rig;
#[cfg(test)]
mod selectors;
