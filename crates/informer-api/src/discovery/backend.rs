//! What discovery needs from a transport.

use async_trait::async_trait;
use bytes::Bytes;
use informer_core::{Error, ErrorKind};

use super::resource::join_api_version;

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
#[non_exhaustive]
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
    /// The path to GET, percent-encoded.
    pub fn path(&self) -> String {
        match self {
            Self::Core => "/api".to_owned(),
            Self::Groups => "/apis".to_owned(),
            Self::GroupVersion { group, version } => {
                let root = if group.is_empty() { "api" } else { "apis" };
                format!("/{root}/{}", join_api_version(&encode(group), &encode(version)))
            }
        }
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

fn encode(segment: &str) -> String {
    let encoded = segment.bytes().map(|byte| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    encoded.collect()
}
