//! What discovery needs from a transport.

use async_trait::async_trait;
use bytes::Bytes;
use informer_core::{Error, ErrorKind};

use super::resource::api_path;

/// Fetches discovery documents, from a server or a fake.
#[async_trait]
pub trait DiscoveryBackend: Send + Sync + 'static {
    /// The JSON body of a successful answer to `request`.
    ///
    /// A 404 must arrive as [`NotFound`](informer_core::ErrorKind::NotFound). The caller sets the
    /// deadline and may drop the future at any point.
    async fn discover(&self, request: DiscoveryRequest) -> Result<Bytes, Error>;

    /// The same under `/clusters/NAME`, for one of kcp's logical clusters or with `*` for all.
    async fn discover_in(
        &self,
        logical_cluster: &str,
        request: DiscoveryRequest,
    ) -> Result<Bytes, Error> {
        let _unused = (logical_cluster, request);
        Err(Error::new(ErrorKind::Unsupported, "this backend has no logical clusters"))
    }
}

/// One discovery document.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiscoveryRequest {
    /// `/api`, the core group: an `APIGroupDiscoveryList`, or else an `APIVersions`.
    Core,
    /// `/apis`, the other groups: an `APIGroupDiscoveryList`, or else an `APIGroupList`.
    Groups,
    /// The `APIResourceList` of one group version.
    GroupVersion {
        /// The group, empty for the core group.
        group: String,
        /// The version.
        version: String,
    },
}

impl DiscoveryRequest {
    /// The segments of the path to GET, unescaped.
    pub fn segments(&self) -> Vec<&str> {
        match self {
            Self::Core => vec!["api"],
            Self::Groups => vec!["apis"],
            Self::GroupVersion { group, version } => api_path(group, version),
        }
    }

    /// The path as errors and logs show it.
    pub fn path(&self) -> String {
        format!("/{}", self.segments().join("/"))
    }

    /// The value of the `Accept` header.
    pub fn accept(&self) -> &'static str {
        match self {
            Self::Core | Self::Groups => {
                "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                 application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,\
                 application/json"
            }
            Self::GroupVersion { .. } => "application/json",
        }
    }
}
