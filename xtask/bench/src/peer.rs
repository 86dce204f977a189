//! What every program in the comparison holds and prints.

use serde::Deserialize;

/// The pod whose arrival shows that a relist has happened.
pub const MARKER: &str = "marker";
/// The group of the custom resource `pods`, whose objects have the content of pods.
pub const CUSTOM_GROUP: &str = "bench.example";
/// A program prints `events N` after each this many modifications.
pub const BATCH: u64 = 500;

/// The three fields of a pod that a typical agent needs.
#[derive(Clone, Debug, Deserialize)]
pub struct Slim {
    /// Where it runs.
    pub spec: SlimSpec,
    /// How it is doing.
    pub status: SlimStatus,
}

/// See [`Slim`].
#[derive(Clone, Debug, Deserialize)]
pub struct SlimSpec {
    /// The node.
    #[serde(rename = "nodeName")]
    pub node: Option<String>,
}

/// See [`Slim`].
#[derive(Clone, Debug, Deserialize)]
pub struct SlimStatus {
    /// The phase.
    pub phase: Option<String>,
    /// The address.
    #[serde(rename = "podIP")]
    pub ip: Option<String>,
}

/// Counts modifications, and prints the lines that the comparison waits for.
#[derive(Debug, Default)]
pub struct Tally(u64);

impl Tally {
    /// Notes one modification.
    pub fn count(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(BATCH) {
            println!("events {}", self.0);
        }
    }
}
