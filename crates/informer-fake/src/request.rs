//! The record of one request.

use std::fmt;

use informer_api::{Collection, Operation, WriteRequest};
use informer_core::{Key, ListRequest, WatchRequest};
use tokio::time::Instant;

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// A list, or one page of it.
    List,
    /// A list and a watch in one, which is how informers start on a fake cluster.
    Stream,
    /// A watch from a version.
    Watch,
    /// A list with a limit of one, which checks the server's version before a broken watch resumes.
    Probe,
    /// A discovery document.
    Discover,
    /// A writer's read of one object.
    Get,
    /// A create.
    Create,
    /// A server-side apply.
    Apply,
    /// Any patch but an apply.
    Patch,
    /// A deletion of one object, or of a collection.
    Delete,
    /// A [`RawRequest`](crate::RawRequest).
    Raw,
    /// A replacement of a whole object.
    Update,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One request that a fake has received.
///
/// It prints as a short line, and equals that line: `stream pods`, `list pods in shop (next
/// page)`, `discover /apis`. A [`Script`](crate::Script)'s lines have its versions and tokens
/// instead: `watch from 7`, `list from page-2`.
#[derive(Clone)]
pub struct Request {
    pub(crate) verb: Verb,
    pub(crate) line: String,
    pub(crate) collection: Option<Collection>,
    pub(crate) list: Option<ListRequest>,
    pub(crate) watch: Option<WatchRequest>,
    pub(crate) write: Option<WriteRequest>,
    at: Instant,
}

impl Request {
    /// `detail` follows the verb in the line.
    pub(crate) fn new(verb: Verb, detail: &str) -> Self {
        let line = format!("{verb} {detail}").trim_end().to_owned();
        Self {
            verb,
            line,
            collection: None,
            list: None,
            watch: None,
            write: None,
            at: Instant::now(),
        }
    }

    pub(crate) fn about(verb: Verb, collection: &Collection) -> Self {
        Self { collection: Some(collection.clone()), ..Self::new(verb, &collection.to_string()) }
    }

    pub(crate) fn of_write(write: &WriteRequest) -> Self {
        let verb = match write.operation() {
            Operation::Get => Verb::Get,
            Operation::Create => Verb::Create,
            Operation::Update => Verb::Update,
            Operation::Apply(_) => Verb::Apply,
            Operation::Delete | Operation::DeleteCollection => Verb::Delete,
            _ => Verb::Patch,
        };
        let collection = write.collection();
        let resource = Collection::new(collection.api_version(), collection.plural());
        let part = write.subresource().map(|part| format!("/{part}")).unwrap_or_default();
        let key = Key::namespaced(collection.namespace().unwrap_or(""), write.name())
            .in_cluster(collection.logical_cluster().unwrap_or(""));
        let note = if write.is_dry_run() { " (dry run)" } else { "" };
        let request = match write.operation() {
            Operation::DeleteCollection => Self::new(verb, &format!("{collection}{note}")),
            _ => Self::new(verb, &format!("{resource}{part} {key}{note}")),
        };
        Self { collection: Some(collection.clone()), write: Some(write.clone()), ..request }
    }

    pub(crate) fn with_list(self, list: &ListRequest) -> Self {
        Self { list: Some(list.clone()), ..self }
    }

    pub(crate) fn with_watch(self, watch: &WatchRequest) -> Self {
        Self { watch: Some(watch.clone()), ..self }
    }

    /// What it asks for.
    pub fn verb(&self) -> Verb {
        self.verb
    }

    /// The resource, namespace and selectors. Discovery and scripts have none.
    pub fn collection(&self) -> Option<&Collection> {
        self.collection.as_ref()
    }

    /// The limit and page token of a list.
    pub fn list(&self) -> Option<&ListRequest> {
        self.list.as_ref()
    }

    /// The version and timeout of a watch or a streaming list.
    pub fn watch(&self) -> Option<&WatchRequest> {
        self.watch.as_ref()
    }

    /// What a writer asked for.
    pub fn write(&self) -> Option<&WriteRequest> {
        self.write.as_ref()
    }

    /// The JSON that a writer sent, and `null` for any other request.
    pub fn body(&self) -> serde_json::Value {
        self.write().and_then(|write| serde_json::from_slice(write.body()).ok()).unwrap_or_default()
    }

    /// When it arrived, on tokio's clock.
    pub fn at(&self) -> Instant {
        self.at
    }
}

impl PartialEq<&str> for Request {
    fn eq(&self, line: &&str) -> bool {
        self.line == *line
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.line)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.fmt(f)
    }
}
