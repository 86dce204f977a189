//! The settings of an exec credential plugin.

use std::path::PathBuf;

use serde_json::Value;

use crate::input::environment::Environment;

pub(crate) const V1: &str = "client.authentication.k8s.io/v1";
pub(crate) const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// Whether the plugin gets our standard input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interaction {
    Never,
    IfAvailable,
    Always,
}

#[derive(Clone)]
pub(crate) struct Command {
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<String>,
    /// The variables to set for the plugin.
    pub(crate) variables: Vec<(String, String)>,
    /// Our own environment, which says where the plugin and the `kuberc` are.
    pub(crate) environment: Environment,
    pub(crate) api_version: &'static str,
    pub(crate) interaction: Interaction,
    pub(crate) install_hint: Option<String>,
    /// The `spec.cluster` to pass, without the CA, if `provideClusterInfo` is set.
    pub(crate) cluster: Option<Value>,
}
