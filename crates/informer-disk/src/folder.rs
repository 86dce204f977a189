//! The folder to save in, and the options for saving.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// A folder for saved caches, with options. A path converts into one that has the defaults.
///
/// The files go into a subfolder, `informer-cache`, that only the user can read. Any number of
/// programs and informers may share one folder.
///
/// ```
/// use std::time::Duration;
/// use informer_disk::Folder;
///
/// let folder = Folder::new("/var/cache/agent").max_age(Duration::from_secs(24 * 3600));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) interval: Duration,
    pub(crate) max_age: Option<Duration>,
    pub(crate) keep_unused_for: Duration,
    pub(crate) includes_secrets: bool,
}

impl Folder {
    /// The folder at `path`. It is created with the first save.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            interval: Duration::from_secs(10),
            max_age: None,
            keep_unused_for: Duration::from_secs(7 * 24 * 3600),
            includes_secrets: false,
        }
    }

    /// Sets the least time between two saves of one source. A crash loses the changes of that long,
    /// which the next run gets from the server. Default: 10 s.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Starts without a saved state that is older than this. An informer with no changes then
    /// renews the time in its file whenever half of this has passed. Default: no limit.
    pub fn max_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Sets how long a file that no program loads or saves is kept. Default: 7 days.
    pub fn keep_unused_for(self, time: Duration) -> Self {
        Self { keep_unused_for: time, ..self }
    }

    /// Saves Secrets too. They are compressed, not encrypted. Without this, an informer for Secrets
    /// always starts empty.
    pub fn including_secrets(self) -> Self {
        Self { includes_secrets: true, ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Folder {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
