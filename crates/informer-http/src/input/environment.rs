//! The environment variables and paths that a configuration depends on, as a value that tests can
//! construct.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

const VARIABLES: [&str; 13] = [
    "KUBECONFIG",
    "KUBERC",
    "KUBECTL_KUBERC",
    "PATH",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "POD_NAMESPACE",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
];

#[derive(Clone, Default)]
pub(crate) struct Environment {
    pub(crate) variables: HashMap<&'static str, OsString>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) service_account: PathBuf,
}

impl Environment {
    pub(crate) fn of_process() -> Self {
        let read = |name| Some((name, std::env::var_os(name)?));
        // kubectl prefers HOME on Windows too.
        let home = std::env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        Self {
            variables: VARIABLES.into_iter().filter_map(read).collect(),
            home: home.or_else(std::env::home_dir),
            service_account: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
        }
    }

    /// The variable's value, unless it is unset or empty.
    pub(crate) fn get(&self, name: &str) -> Option<&OsString> {
        debug_assert!(VARIABLES.contains(&name));
        self.variables.get(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_string_lossy().into_owned())
    }
}
