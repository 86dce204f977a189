//! The file of one source: whether to append to it or replace it, and in which order to write.

use std::fs::{self, FileTimes};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use informer_api::for_disk::Compressed;
use informer_core::{Error, Key, Object, Saved, StateToSave, Storage};
use parking_lot::Mutex;

use crate::directory::{Directory, if_found, private_file};
use crate::format::{Layout, Writer, read};

pub(crate) struct SavedFile {
    directory: Arc<Directory>,
    identity: String,
    path: PathBuf,
    /// What the file held when this last read or wrote it.
    layout: Mutex<Option<Layout>>,
    is_writer: AtomicBool,
}

impl SavedFile {
    pub(crate) fn new(directory: Arc<Directory>, identity: String) -> Self {
        let (layout, is_writer) = Default::default();
        Self { path: directory.claim(&identity), directory, identity, layout, is_writer }
    }

    /// Saves a state whose values `compress` turns into what the file holds.
    pub(crate) fn save_with<T: Send + Sync + 'static>(
        &self,
        state: &StateToSave<T>,
        compress: impl Fn(&Object<T>) -> Result<Compressed, Error>,
    ) -> Result<(), Error> {
        let write = |mut writer: Writer<'_>, keys: &[Key]| {
            for key in keys {
                match state.get(key) {
                    Some(object) => writer.object(object.header(), &compress(&object)?)?,
                    None => writer.deleted(key)?,
                }
            }
            writer.finish(state.checkpoint())
        };
        let mut layout = self.layout.lock();
        if !self.is_writer.load(Relaxed) && !self.directory.become_writer(&self.path) {
            *layout = None;
            return Ok(());
        }
        self.is_writer.store(true, Relaxed);
        let save = |known: Option<Layout>| {
            let lock = self.directory.lock()?;
            // Another process may have replaced the file, or added to it.
            if let Some((known, changed)) = known.zip(state.changed_keys())
                && !known
                    .is_mostly_outdated(changed.iter().filter(|it| state.get(it).is_none()).count())
                && let Ok(file) = private_file().open(&self.path)
                && known.describes(&file)
            {
                return write(Writer::appending(&file, known)?, changed);
            }
            lock.replace(&self.path, |file| {
                write(Writer::new(file, &self.identity)?, &state.keys())
            })
        };
        *layout = Some(save(layout.take()).map_err(|error| self.named(error))?);
        Ok(())
    }

    fn named(&self, error: Error) -> Error {
        let message = format!("{}: {}", self.path.display(), error.message());
        error.key().into_iter().fold(Error::new(error.kind(), message), Error::with_key)
    }
}

impl Storage<Compressed> for SavedFile {
    fn load(&self) -> Result<Option<Saved<Compressed>>, Error> {
        let load = || {
            let Some(file) = self.directory.open(&self.path)? else { return Ok(None) };
            let (saved, layout) = read(&file, &self.identity)?;
            // This marks the file as used. A read-only file system refuses it, and needs no mark.
            let _unmarked = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
            *self.layout.lock() = Some(layout);
            Ok(Some(saved))
        };
        load().map_err(|error| self.named(error))
    }

    fn save(&self, state: &StateToSave<Compressed>) -> Result<(), Error> {
        self.save_with(state, |object| Ok(Compressed::clone(object)))
    }

    fn remove(&self) -> Result<(), Error> {
        if_found(fs::remove_file(&self.path)).map(drop).map_err(|error| self.named(error.into()))
    }

    fn interval(&self) -> Duration {
        self.directory.options.interval
    }

    fn max_age(&self) -> Option<Duration> {
        self.directory.options.max_age
    }
}

impl Drop for SavedFile {
    fn drop(&mut self) {
        self.directory.release(&self.path, *self.is_writer.get_mut());
    }
}
