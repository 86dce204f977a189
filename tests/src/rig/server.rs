//! A running server, as a test sees it.

use std::fs;
use std::path::{Path, PathBuf};

use xtask::{Access, vars};

use super::{Client, User, from_xtask, unique};

/// A running kube-apiserver. Dropping this does nothing to it.
///
/// Tests use the two shared ones at the same time, each in namespaces and with users of its own.
#[derive(Clone, Debug)]
pub struct Server {
    pub(super) access: Access,
}

impl Server {
    /// The shared server with default settings. On etcd 3.4 it refuses streaming lists.
    ///
    /// On that etcd a resource's cache also stays at the version of its last change, so a
    /// `NotOlderThan` list at a later version, or a watch with no version, can get a 504.
    pub fn cached() -> Self {
        Self::shared(vars::CACHED)
    }

    /// The shared server with no watch cache. It serves streaming lists on 1.32 and from 1.34.
    pub fn uncached() -> Self {
        Self::shared(vars::UNCACHED)
    }

    fn shared(variable: &str) -> Self {
        Self { access: Access::load(Path::new(&from_xtask(variable))).expect("the shared server") }
    }

    /// The URL, the port, the CA's files and client certificates.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// A client with every right, whose requests count for nobody.
    pub fn admin(&self) -> Client {
        self.client(&self.access.admin())
    }

    /// A client that acts as `user`.
    pub fn client(&self, user: &User) -> Client {
        Client::new(&self.access, self.access.url(), user)
    }

    /// A user with every right that no other test has, so that its requests can be counted.
    pub fn fresh_admin(&self) -> User {
        self.access.fresh_admin().expect("a fresh admin")
    }

    /// Like [`fresh_admin`](Self::fresh_admin), with no rights until [`Client::grant`].
    pub fn fresh_user(&self) -> User {
        self.access.fresh_user().expect("a fresh user")
    }

    /// Writes a kubeconfig for `user`.
    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        self.access.write_kubeconfig(&self.access.url(), &user.token).expect("a kubeconfig")
    }

    /// A new, empty folder that is removed with the server.
    pub fn scratch_dir(&self) -> PathBuf {
        let dir = self.access.dir().join(unique("scratch"));
        fs::create_dir(&dir).expect("a scratch folder");
        dir
    }

    /// The 34 of Kubernetes 1.34.
    pub async fn minor_version(&self) -> u32 {
        let version = self.admin().get("/version").await;
        // A build from source may leave `minor` empty.
        let minor = version["gitVersion"].as_str().and_then(|text| text.split('.').nth(1));
        minor.and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("odd version {version}"))
    }
}
