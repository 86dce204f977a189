//! kubectl's JSONPath. Its paths are translated to RFC 9535, and `jsonpath-rust` evaluates them.

mod node;
mod path;
mod template;
#[cfg(test)]
mod tests;

pub(crate) use self::node::Node;
pub(crate) use self::path::Path;
pub(crate) use self::template::Template;
