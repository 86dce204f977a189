//! Reads what the user provides: files, YAML documents, environment variables and programs.

pub(crate) mod document;
pub(crate) mod environment;
pub(crate) mod file;
pub(crate) mod origin;
pub(crate) mod program;
mod yaml;
