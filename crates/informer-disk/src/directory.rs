//! The private subfolder that has the files: their names, the lock for writers, and the removal of
//! files that are no longer used.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use derive_where::derive_where;
use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_128;

use crate::Folder;

const SUBFOLDER: &str = "informer-cache";
const EXTENSION: &str = "cache";
/// How long a save waits for another process to finish its own.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_RETRY: Duration = Duration::from_millis(5);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

#[derive_where(Debug)]
pub(crate) struct Directory {
    pub(crate) options: Folder,
    #[derive_where(skip)]
    path: PathBuf,
    /// How many of this program's sources use each file.
    #[derive_where(skip)]
    in_use: Mutex<HashMap<PathBuf, usize>>,
    /// The files that one of those sources writes. Informers for different types can have one file,
    /// and if they took turns, each save would be a whole new file.
    #[derive_where(skip)]
    written: Mutex<HashSet<PathBuf>>,
    /// When unused files were last removed. It is held while writing, so that this program's savers
    /// do not compete for the lock file.
    #[derive_where(skip)]
    last_sweep: Mutex<Option<Instant>>,
}

/// The right to write in the directory. One writer has it at a time, among all processes.
pub(crate) struct WriteLock<'a> {
    _file: File,
    _in_process: MutexGuard<'a, Option<Instant>>,
    directory: &'a Path,
}

impl Directory {
    pub(crate) fn new(options: Folder) -> Arc<Self> {
        let path = options.path.join(SUBFOLDER);
        // The program may change its working directory later.
        let path = std::path::absolute(&path).unwrap_or(path);
        let (in_use, written, last_sweep) = Default::default();
        Arc::new(Self { options, path, in_use, written, last_sweep })
    }

    /// The path of the file for an identity, which counts as used until it is released. The name is
    /// a hash, so no text from a server or a kubeconfig becomes part of a path.
    pub(crate) fn claim(&self, identity: &str) -> PathBuf {
        let path = self.path.join(format!("{:032x}.{EXTENSION}", xxh3_128(identity.as_bytes())));
        *self.in_use.lock().entry(path.clone()).or_default() += 1;
        path
    }

    /// Makes the caller the one source that writes this file, unless there is one.
    pub(crate) fn become_writer(&self, path: &Path) -> bool {
        self.written.lock().insert(path.to_owned())
    }

    pub(crate) fn release(&self, path: &Path, was_writer: bool) {
        if was_writer {
            self.written.lock().remove(path);
        }
        let mut in_use = self.in_use.lock();
        if let Some((path, users @ 2..)) = in_use.remove_entry(path) {
            in_use.insert(path, users - 1);
        }
    }

    /// Opens one of its files for reading, or returns `None` if there is no such file.
    pub(crate) fn open(&self, path: &Path) -> io::Result<Option<File>> {
        let open = || {
            make_private(&self.path)?;
            // Opening a pipe would block.
            match fs::symlink_metadata(path)?.is_file() {
                true => File::open(path),
                false => Err(io::Error::other("it is not a regular file")),
            }
        };
        if_found(open())
    }

    /// Creates the directory if need be, and waits for the other writers.
    pub(crate) fn lock(&self) -> io::Result<WriteLock<'_>> {
        let mut last_sweep = self.last_sweep.lock();
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)?;
        make_private(&self.path)?;
        let file = private_file().create(true).open(self.path.join("lock"))?;
        let start = Instant::now();
        while let Err(error) = fs4::FileExt::try_lock(&file) {
            match error {
                fs4::TryLockError::Error(error) => return Err(error),
                _ if start.elapsed() < LOCK_TIMEOUT => std::thread::sleep(LOCK_RETRY),
                _ => return Err(io::Error::other("another process holds the folder's lock")),
            }
        }
        if last_sweep.is_none_or(|at| at.elapsed() >= SWEEP_EVERY) {
            self.remove_unused()?;
            *last_sweep = Some(Instant::now());
        }
        Ok(WriteLock { _file: file, _in_process: last_sweep, directory: &self.path })
    }

    fn remove_unused(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)?.flatten() {
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
            let last_use = [metadata.accessed(), metadata.modified()].into_iter().flatten().max();
            let unused_for = last_use.and_then(|time| time.elapsed().ok());
            if path.extension().is_some_and(|extension| extension == EXTENSION)
                && unused_for.is_some_and(|time| time > self.options.keep_unused_for)
                && !self.in_use.lock().contains_key(&path)
            {
                // A file that cannot be removed must not keep the others from being saved.
                let _stays = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

impl WriteLock<'_> {
    /// Writes a new file and puts it in the place of `path`, so that a crash leaves one or the other.
    pub(crate) fn replace<R, E: From<io::Error>>(
        &self,
        path: &Path,
        write: impl FnOnce(&File) -> Result<R, E>,
    ) -> Result<R, E> {
        // Each writer uses the same name, so crashes leave one such file at most.
        let temporary = self.directory.join("new");
        let replace = || {
            if_found(fs::remove_file(&temporary))?;
            let file = private_file().create_new(true).open(&temporary)?;
            let result = write(&file)?;
            file.sync_data()?;
            fs::rename(&temporary, path)?;
            #[cfg(unix)]
            File::open(self.directory)?.sync_all()?;
            Ok(result)
        };
        replace().inspect_err(|_| _ = fs::remove_file(&temporary))
    }
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Refuses a directory that someone else may have put there, and takes away any rights of others.
/// The kubelet gives a pod's `fsGroup` rights to everything in a volume.
#[cfg(unix)]
fn make_private(directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let metadata = fs::symlink_metadata(directory)?;
    if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{SUBFOLDER} is not a folder that this user owns")));
    }
    match metadata.mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(directory, PermissionsExt::from_mode(0o700)),
    }
}

#[cfg(not(unix))]
fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}
