//! End-to-end tests against a real kube-apiserver.
//!
//! `cargo xtask e2e [FILTER]` runs them. Each topic is a module built on `rig`.

#[cfg(test)]
mod cluster_sets;
#[cfg(test)]
mod command;
#[cfg(test)]
mod compiler_messages;
#[cfg(test)]
mod connecting;
#[cfg(test)]
mod controllers;
#[cfg(test)]
mod factories;
#[cfg(test)]
mod faults;
#[cfg(test)]
mod informers;
#[cfg(test)]
mod loopback;
#[cfg(test)]
mod parity;
#[cfg(test)]
mod protobuf;
#[cfg(test)]
mod restarts;
#[cfg(test)]
pub mod rig;
#[cfg(test)]
mod selectors;
#[cfg(test)]
mod threads;

#[cfg(doctest)]
#[doc = include_str!("../../docs/clusters.md")]
mod clusters_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connecting.md")]
mod connecting_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/controllers.md")]
mod controllers_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/factories.md")]
mod factories_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/faults.md")]
mod faults_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/formats.md")]
mod formats_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/migrating.md")]
mod migrating_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/operators.md")]
mod operators_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reading.md")]
mod reading_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/restarts.md")]
mod restarts_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/sharding.md")]
mod sharding_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
mod testing_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/transports.md")]
mod transports_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
mod guide_page {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
