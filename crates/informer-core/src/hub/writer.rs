//! Publishes what one source's driver finds.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, oneshot, watch};

use super::publisher::Publisher;
use super::saver::{Batch, Saver};
use crate::driver::{Loading, Output};
use crate::machine::Update;
use crate::mailbox::Mailbox;
use crate::{Scope, SourceStatus, Storage};

pub(super) struct Writer<T> {
    publisher: Arc<Publisher<T>>,
    scope: Scope,
    id: u64,
    /// The source's saver if it has a storage, and the channel that ends the saver's task.
    saver: Option<(Arc<Saver<T>>, oneshot::Sender<()>)>,
    storage_threads: Arc<Semaphore>,
    running: watch::Receiver<()>,
}

impl<T> Writer<T> {
    pub(super) fn new(
        publisher: Arc<Publisher<T>>,
        (scope, id): (Scope, u64),
        storage_threads: Arc<Semaphore>,
        running: &watch::Receiver<()>,
    ) -> Self {
        Self { publisher, scope, id, saver: None, storage_threads, running: running.clone() }
    }
}

impl<T: Send + Sync + 'static> Output<T> for Writer<T> {
    /// It does nothing once the source has been removed.
    fn commit(&self, update: Update<T>, status: &SourceStatus) {
        let batch = self.saver.as_ref().map(|(saver, _)| (saver, Batch::of(&update.events)));
        let mut before = None;
        self.publisher.commit(&self.scope, update, |state| {
            before = state.sources.get(&self.scope, self.id).cloned();
            let Some(before) = &before else { return false };
            let (id, storage_error) = (self.id, before.storage_error.clone());
            state
                .sources
                .set(&self.scope, Some(SourceStatus { id, storage_error, ..status.clone() }));
            batch.iter().for_each(|(saver, batch)| saver.note(batch, [before, status], state));
            true
        });
        before.inspect(|before| self.publisher.meters.record_source(before, status));
    }

    fn use_storage(&mut self, storage: Option<Arc<dyn Storage<T>>>) -> Option<Loading<T>> {
        if let Some((_, end)) = self.saver.take() {
            let _has_ended = end.send(());
        }
        let (source, threads) = ((self.scope.clone(), self.id), self.storage_threads.clone());
        let saver = Saver::new(self.publisher.clone(), source, storage?, threads);
        let ((end, ended), running) = (oneshot::channel(), self.running.clone());
        tokio::spawn(saver.clone().run(ended).map(|()| drop(running)));
        self.saver = Some((saver.clone(), end));
        Some(saver.load().boxed())
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        // If nothing told the driver to end, its runtime has shut down. The informer then stops,
        // so that waits on other runtimes end.
        let is_registered = self.publisher.state.load().sources.get(&self.scope, self.id).is_some();
        if is_registered && !self.publisher.is_stopped() {
            self.publisher.stop(Mailbox::discard);
        }
    }
}
