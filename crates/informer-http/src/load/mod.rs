//! Makes a [`Config`] from a kubeconfig or from a pod's service account.

mod check;
mod entries;
mod in_cluster;
mod kubeconfig;
pub(crate) mod merged;

use informer_core::Error;

pub use self::kubeconfig::Kubeconfig;
use crate::config::Config;
use crate::input::environment::Environment;

impl Config {
    /// Finds the cluster as kubectl does: the files in `KUBECONFIG`, else `~/.kube/config`, and
    /// if those choose no context, the pod's service account. It blocks to read the files.
    pub fn infer() -> Result<Self, Error> {
        Kubeconfig::new().load()
    }

    /// The cluster that this pod runs in, with its service account. It blocks to read the files.
    pub fn in_cluster() -> Result<Self, Error> {
        in_cluster::config(&Environment::of_process())
    }
}
