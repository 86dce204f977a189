//! The one error type of every informer crate.

use std::any::Any;
use std::fmt::{self, Write as _};
use std::sync::Arc;
use std::time::Duration;

use crate::Key;

/// How long a refusal must last before waits fail. A server that is starting refuses authorised
/// users for a moment, and a new resource type answers 404 at first.
const REFUSAL_GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The cap on `Retry-After`. A longer one is taken for a fault of the server.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The category of an error, which decides how the informer recovers from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum ErrorKind {
    /// The version or page token is older than the server's history (HTTP 410).
    Expired,
    /// The version is ahead of the server's, as it is after a restore from a backup.
    VersionTooNew,
    /// The server asks for fewer requests (HTTP 429).
    Throttled,
    /// Authentication, authorisation or TLS verification failed: HTTP 401 or 403, a bad
    /// certificate, a failing credential plugin.
    Refused,
    /// There is no such object or collection (HTTP 404). This alone never empties a store.
    NotFound,
    /// The collection is confirmed not to exist, so it has no objects.
    Absent,
    /// The request or the configuration is wrong, and repeating it will not help.
    Invalid,
    /// The server lacks an optional feature, such as streaming lists.
    Unsupported,
    /// The connection or the server failed. [`Error::is_server_failure`] and [`Error::is_unsent`]
    /// tell which.
    Transport,
    /// A deadline passed.
    TimedOut,
    /// An object or a response could not be read.
    Undecodable,
    /// A closure or a `ListWatch` given to the informer panicked.
    Panicked,
    /// The informer or other component that was waited for has been stopped.
    Stopped,
    /// A write conflicted with another change or another field manager (HTTP 409).
    Conflict,
    /// An object of that name exists already (HTTP 409).
    AlreadyExists,
}

impl ErrorKind {
    /// The kind as one `snake_case` word, for logs and metric labels.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::VersionTooNew => "version_too_new",
            Self::Throttled => "throttled",
            Self::Refused => "refused",
            Self::NotFound => "not_found",
            Self::Absent => "absent",
            Self::Invalid => "invalid",
            Self::Unsupported => "unsupported",
            Self::Transport => "transport",
            Self::TimedOut => "timed_out",
            Self::Undecodable => "undecodable",
            Self::Panicked => "panicked",
            Self::Stopped => "stopped",
            Self::Conflict => "conflict",
            Self::AlreadyExists => "already_exists",
        }
    }

    /// How long failures of this kind must last before they fail a wait. `None` means that they
    /// never do.
    #[doc(hidden)]
    pub fn patience(self) -> Option<Duration> {
        match self {
            Self::Invalid => Some(Duration::ZERO),
            Self::Refused | Self::NotFound | Self::Absent | Self::Unsupported | Self::Panicked => {
                Some(REFUSAL_GRACE_PERIOD)
            }
            _ => None,
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A failure: what was being done, to what, and why it failed.
///
/// It prints as one line that is complete without its `source`, with control characters
/// escaped. `Debug` prints the same line, so that `fn main() -> Result<(), Error>` reads well.
///
/// ```
/// use informer_core::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Refused, "no rights").with_code(403).during("list", "pods");
/// assert_eq!(error.to_string(), "cannot list pods: no rights (HTTP 403)");
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    action: Option<(&'static str, String)>,
    key: Option<Key>,
    code: Option<u16>,
    retry_after: Option<Duration>,
    unsent: bool,
    extension: Option<Arc<dyn Any + Send + Sync>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of this kind. The message says why, and where known what to do.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        let (action, key, code, retry_after, unsent, extension, source) = Default::default();
        let details =
            Details { kind, message, action, key, code, retry_after, unsent, extension, source };
        Self(Arc::new(details))
    }

    /// An error of this kind whose message is the text of `source` and of the causes behind it.
    pub fn caused_by(
        kind: ErrorKind,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        let source = source.into();
        let mut message = source.to_string();
        for cause in std::iter::successors(source.source(), |cause| cause.source()) {
            let text = cause.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
        }
        Self::new(kind, message).with_source(source)
    }

    /// The error for a caught panic of `what`, such as "the handler".
    #[doc(hidden)]
    pub fn from_panic(what: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Self::new(ErrorKind::Panicked, format!("{what} panicked: {}", text.unwrap_or("no message")))
    }

    fn edit(mut self, edit: impl FnOnce(&mut Details)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }

    /// Says what was being done (`"list"`) to what (`"pods in shop"`), unless the error says so
    /// already.
    #[must_use]
    pub fn during(self, verb: &'static str, target: impl Into<String>) -> Self {
        self.edit(|error| _ = error.action.get_or_insert_with(|| (verb, target.into())))
    }

    /// Changes the kind and keeps the rest.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        self.edit(|error| error.kind = kind)
    }

    /// Names the object that the error is about.
    #[must_use]
    pub fn with_key(self, key: impl Into<Key>) -> Self {
        self.edit(|error| error.key = Some(key.into()))
    }

    /// Adds the HTTP status code.
    #[must_use]
    pub fn with_code(self, code: u16) -> Self {
        self.edit(|error| error.code = Some(code))
    }

    /// Adds how long the server asked us to wait. More than an hour counts as an hour.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        self.edit(|error| error.retry_after = Some(delay.min(LONGEST_RETRY_AFTER)))
    }

    /// Keeps the underlying error for callers to downcast, without printing it. The informer crates
    /// do this for other libraries' errors. Their own are quoted in the message instead, so that a
    /// printed chain has each of them once.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.edit(|error| error.source = Some(source.into().into()))
    }

    /// Says that the request certainly never reached the server, as when no connection could be
    /// made. See [`is_unsent`](Self::is_unsent).
    #[must_use]
    pub fn with_unsent_mark(self) -> Self {
        self.edit(|error| error.unsent = true)
    }

    /// Attaches one value, in place of any earlier one, so that the code that handles the error can
    /// read typed data and need not search the message. It is never printed.
    #[must_use]
    pub fn with_extension(self, value: impl Any + Send + Sync) -> Self {
        self.edit(|error| error.extension = Some(Arc::new(value)))
    }

    /// The [attached value](Self::with_extension), if there is one of this type.
    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.0.extension.as_ref()?.downcast_ref()
    }

    /// Whether the server, or a gateway before it, answered that it had failed (HTTP 5xx). The
    /// network works, then, but a write may or may not have been made.
    pub fn is_server_failure(&self) -> bool {
        matches!(self.code(), Some(500..=599))
    }

    /// Whether the request certainly never reached the server, so that a write was not made. This
    /// is false after a timeout or a broken connection, where nobody can tell.
    pub fn is_unsent(&self) -> bool {
        self.0.unsent
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Why it failed, in the server's words where it gave any. Not escaped.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What was being done, such as `list` or `watch`.
    pub fn verb(&self) -> Option<&str> {
        self.0.action.as_ref().map(|(verb, _)| *verb)
    }

    /// What it was being done to, such as `pods in shop`.
    pub fn target(&self) -> Option<&str> {
        self.0.action.as_ref().map(|(_, target)| target.as_str())
    }

    /// The object, if the error is about one.
    pub fn key(&self) -> Option<&Key> {
        self.0.key.as_ref()
    }

    /// The HTTP status code, if a server gave one.
    pub fn code(&self) -> Option<u16> {
        self.0.code
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = Escaped(f);
        if let Some((verb, target)) = &self.0.action {
            write!(out, "cannot {verb} {target}: ")?;
        }
        if let Some(key) = &self.0.key {
            write!(out, "{key}: ")?;
        }
        out.write_str(&self.0.message)?;
        self.0.code.map_or(Ok(()), |code| write!(out, " (HTTP {code})"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Lets a `ListWatch` use `?` on I/O: a missing right is [`ErrorKind::Refused`], a missing path
/// [`ErrorKind::NotFound`] and the rest [`ErrorKind::Transport`].
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::PermissionDenied => ErrorKind::Refused,
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Transport,
        };
        Self::caused_by(kind, error)
    }
}

/// Escapes control characters, so that a server's text cannot control a terminal or forge a log
/// line.
struct Escaped<W>(W);

impl<W: fmt::Write> fmt::Write for Escaped<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(self.0, "{}", c.escape_unicode())
            }
            _ if c.is_control() => write!(self.0, "{}", c.escape_default()),
            _ => self.0.write_char(c),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        let error =
            Error::new(ErrorKind::Transport, "a\n\u{1b}[2J\u{202e}\u{2028}é").with_key("x\r");
        assert_eq!(error.to_string(), r"x\r: a\n\u{1b}[2J\u{202e}\u{2028}é");
    }

    #[test]
    fn the_innermost_action_is_kept() {
        let error = Error::new(ErrorKind::Refused, "no").during("list", "a").during("watch", "b");
        assert_eq!((error.verb(), error.target()), (Some("list"), Some("a")));
    }

    #[test]
    fn the_message_holds_each_cause_once() {
        let inner = Error::from(std::io::Error::other("reset"));
        let outer = Error::new(ErrorKind::Transport, "read failed").with_source(inner);
        assert_eq!(Error::caused_by(ErrorKind::Transport, outer).to_string(), "read failed: reset");
    }
}
