//! `--cache`: gives factories the folder, says how old the saved objects are, and makes the last save.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use informer_disk::{Folder, SaveTo};
use informer_http::{Factory, SourceStatus};
use jiff::SignedDuration;
use parking_lot::Mutex;

use crate::args::Args;

/// How long the command waits for the disk when it ends.
const LAST_SAVE_LIMIT: Duration = Duration::from_secs(30);

/// The factories that save. A signal has to reach them from outside the main loop.
static SAVING: Mutex<Vec<Factory>> = Mutex::new(Vec::new());

/// With `--cache`, makes the factory save its informers.
pub(crate) fn apply(args: &Args, factory: Factory) -> Factory {
    let Some(path) = &args.cache else { return factory };
    let folder = Folder::new(path);
    let factory =
        factory.save_to(if args.cache_secrets { folder.including_secrets() } else { folder });
    SAVING.lock().push(factory.clone());
    factory
}

/// Stops the informers that save, and waits until they have saved their last changes.
pub(crate) async fn save_all() {
    let factories = SAVING.lock().clone();
    let saved = join_all(factories.iter().map(Factory::shutdown));
    let _too_slow = tokio::time::timeout(LAST_SAVE_LIMIT, saved).await;
}

/// What has been said about the saved objects of one cluster.
#[derive(Default)]
pub(crate) struct Ages {
    resources: HashSet<String>,
    oldest: Option<Duration>,
}

impl Ages {
    /// Takes the first objects of a resource. Returns a note if they are saved ones, and older than
    /// any so far. Sources that stopped together have nearly the same age, and share one note.
    pub(crate) fn note(
        &mut self,
        resource: &str,
        sources: impl FnOnce() -> Vec<SourceStatus>,
    ) -> Option<String> {
        if self.resources.contains(resource) {
            return None;
        }
        self.resources.insert(resource.to_owned());
        let age = sources().iter().filter_map(SourceStatus::saved_age_at_start).max()?;
        if self.oldest.is_some_and(|oldest| age < oldest + Duration::from_secs(60)) {
            return None;
        }
        self.oldest = Some(age);
        let age = SignedDuration::from_secs(age.as_secs().try_into().ok()?);
        Some(format!("starting from saved objects that are {age:#} old"))
    }
}
