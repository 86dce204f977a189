//! The bound on a resource's type, with a compiler message that says how to meet it.

use serde::de::DeserializeOwned;

/// A type that objects can be decoded as. Every [`DeserializeOwned`] type is one, so never
/// implement this yourself. It exists for its compiler message.
#[diagnostic::on_unimplemented(
    message = "Kubernetes objects cannot be decoded as `{Self}`",
    label = "`{Self}` needs to implement `serde::Deserialize`, and to own its data",
    note = "add `#[derive(serde::Deserialize)]` to `{Self}`, with `String` in place of any `&str`",
    note = "for a type that you cannot change, decode another, such as `serde_json::Value`, and convert it with `Resource::transform`"
)]
pub trait Decodable: DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> Decodable for T {}
