//! Reads the protobuf of Kubernetes' built-in types into any `Deserialize` type, which gets the
//! value that the server's JSON would have given.
//!
//! Protobuf has field numbers where JSON has names, and a server does not publish them. So this
//! crate has a schema table, generated from Kubernetes' Go types. An object with a field that the
//! table lacks is an [`Error`], never an object without that field: read it as JSON instead.
//!
//! This crate is a part of `informer-api`, and all of it may change in any release.
//!
//! ```
//! use informer_protobuf::Unchecked;
//! use serde::Deserialize;
//! use serde_json::{Value, json};
//!
//! // The body of an answer to `GET /api/v1/namespaces/shop`.
//! let body = b"k8s\0\x0a\x0f\x0a\x02v1\x12\x09Namespace\x12\x08\x0a\x06\x0a\x04shop";
//! let object = Unchecked::from_body(&body[..].into())?.check(34)?;
//! assert_eq!(
//!     Value::deserialize(&object)?,
//!     json!({"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": "shop"}}),
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
mod de;
mod envelope;
mod error;
mod fingerprint;
mod json;
mod list;
mod object;
mod table;
#[cfg(test)]
mod tests;
mod value;
mod wire;

#[doc(hidden)]
pub use envelope::WatchFrame;
#[doc(hidden)]
pub use error::Error;
#[doc(hidden)]
pub use fingerprint::fingerprint_of_json;
#[doc(hidden)]
pub use list::{ListEnd, ListReader};
#[doc(hidden)]
pub use object::{Object, Unchecked};
#[doc(hidden)]
pub use table::{Kind, has_api_version};

/// The media type to ask for in `Accept`, and that a protobuf answer has in `Content-Type`.
#[doc(hidden)]
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
