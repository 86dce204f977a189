//! How much a server may send.

use informer_core::{Error, ErrorKind};

/// serde_json's own recursion limit. It always accepts this many levels, so a lower limit could not
/// be enforced.
const LEAST_DEPTH: usize = 128;

/// Bounds on what one server may send, so that a broken one cannot exhaust memory or the stack.
///
/// Sizes are in bytes after decompression. Exceeding a limit gives an [`ErrorKind::Undecodable`]
/// error that names the limit, and the request is retried like any other that failed.
///
/// ```
/// use informer_api::Limits;
///
/// let limits = Limits::default().with_list_size(500 << 20);
/// assert_eq!(limits.object_size(), 32 << 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    object_size: usize,
    depth: usize,
    list_size: u64,
    list_pages: u64,
    document_size: usize,
    error_body_size: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // etcd takes 1.5 MiB by default, and JSON escaping can make that six times as large.
            object_size: 32 << 20,
            depth: 500,
            // etcd is meant to hold 8 GiB at most, in a form that is denser than JSON.
            list_size: 32 << 30,
            list_pages: 100_000,
            // Discovery for thousands of types is a few megabytes.
            document_size: 64 << 20,
            error_body_size: 64 << 10,
        }
    }
}

impl Limits {
    /// Sets the maximum size of one watch event, or of one object in a list. Default: 32 MiB.
    #[must_use]
    pub fn with_object_size(self, bytes: usize) -> Self {
        Self { object_size: bytes, ..self }
    }

    /// Sets how many levels of arrays and maps an object may have, 128 at the least. A deeper
    /// object fails to decode, unless its type skips the deep part. Other objects are not affected.
    /// Default: 500.
    ///
    /// A server stores up to 10,000 levels. Decoding is safe at any limit, but dropping, cloning
    /// and printing a value recurse on your own threads: allow them 4 KiB of stack per level.
    #[must_use]
    pub fn with_depth(self, levels: usize) -> Self {
        Self { depth: levels.max(LEAST_DEPTH), ..self }
    }

    /// Sets the maximum size of one list: all its pages together, or the initial events of a
    /// streaming list. Default: 32 GiB.
    #[must_use]
    pub fn with_list_size(self, bytes: u64) -> Self {
        Self { list_size: bytes, ..self }
    }

    /// Sets the maximum number of pages in one list, 1 at the least. Default: 100,000.
    #[must_use]
    pub fn with_list_pages(self, pages: u64) -> Self {
        Self { list_pages: pages.max(1), ..self }
    }

    /// Sets the maximum size of a response that is read whole, such as a discovery document.
    /// Default: 64 MiB.
    ///
    /// Once decoded, one server's discovery documents together may take twice this much memory,
    /// or 128 MiB if that is more. That is enough for about 30,000 resources.
    #[must_use]
    pub fn with_document_size(self, bytes: usize) -> Self {
        Self { document_size: bytes, ..self }
    }

    /// Sets how much of an error response's body is read. The rest is left unread, and the error
    /// still follows from the HTTP status. Default: 64 KiB.
    #[must_use]
    pub fn with_error_body_size(self, bytes: usize) -> Self {
        Self { error_body_size: bytes, ..self }
    }

    /// See [`with_object_size`](Self::with_object_size).
    pub fn object_size(&self) -> usize {
        self.object_size
    }

    /// See [`with_depth`](Self::with_depth).
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// See [`with_list_size`](Self::with_list_size).
    pub fn list_size(&self) -> u64 {
        self.list_size
    }

    /// See [`with_list_pages`](Self::with_list_pages).
    pub fn list_pages(&self) -> u64 {
        self.list_pages
    }

    /// See [`with_document_size`](Self::with_document_size).
    pub fn document_size(&self) -> usize {
        self.document_size
    }

    /// See [`with_error_body_size`](Self::with_error_body_size).
    pub fn error_body_size(&self) -> usize {
        self.error_body_size
    }
}

/// The error for an exceeded limit. `fault` says what happened, and the message adds that the
/// method `Limits::with_{limit}` raises the limit.
pub(crate) fn exceeded(fault: String, limit: &str) -> Error {
    let message = format!("{fault}; if that is genuine, raise `Limits::with_{limit}`");
    Error::new(ErrorKind::Undecodable, message)
}
