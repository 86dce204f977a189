//! A cluster for each kubeconfig in a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use informer_api::{ClusterProvider, Factory, ProvidedClusters};
use informer_core::{Error, ErrorKind, async_trait};

use super::connections::Connections;
use super::polling::{DEFAULT_INTERVAL, Polling};
use crate::input::file::read_file;
use crate::load::merged::place_of;
use crate::{Config, Kubeconfig};

/// These are left out of a cluster's name.
const EXTENSIONS: [&str; 5] = [".yaml", ".yml", ".json", ".kubeconfig", ".conf"];
/// The ends of the names that editors and downloads use for their own files.
const IGNORED: [&str; 8] = ["~", "#", ".swp", ".tmp", ".bak", ".orig", ".part", ".lock"];

/// Each cluster's file and its content, or why that cannot be read.
type Files = BTreeMap<String, Result<(PathBuf, Vec<u8>), String>>;

/// Provides a cluster for each kubeconfig file in a folder, and follows the folder as it changes.
///
/// The cluster is that of the file's current context, or of its only one. It is named after the
/// file, without `.yaml`, `.yml`, `.json`, `.kubeconfig` or `.conf`. Hidden files, editors' backups
/// and subfolders are ignored, and links are followed, so a mounted Secret works.
///
/// A cluster is removed only when its file is. The files are trusted as your own kubeconfig is: they
/// may run plugins and name other files.
#[must_use = "a provider does nothing until a cluster set follows it"]
pub struct KubeconfigFolder {
    folder: PathBuf,
    connections: Connections,
    polling: Polling<Result<Files, String>>,
}

impl KubeconfigFolder {
    /// Follows this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let (connections, polling) = (Connections::new(), Polling::every(DEFAULT_INTERVAL));
        Self { folder: folder.into(), connections, polling }
    }

    /// Sets how often the files are read. A change takes effect once two reads agree. Default: 1 s.
    pub fn poll_every(self, interval: Duration) -> Self {
        Self { polling: Polling::every(interval), ..self }
    }

    /// Makes each cluster's factory with `connect`, in place of [`Config::connect`]. Use it to set
    /// limits, or the namespaces that are read.
    pub fn connect_with<F>(mut self, connect: impl Fn(Config) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Factory, Error>> + Send + 'static,
    {
        self.connections.connect_with(connect);
        self
    }
}

fn read_folder(folder: &Path) -> io::Result<Files> {
    let mut files = Files::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, file) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        // Opening anything but a regular file, such as a pipe, could block for ever.
        let is_other_kind = path.metadata().is_ok_and(|it| !it.is_file());
        if file.starts_with('.') || IGNORED.iter().any(|end| file.ends_with(end)) || is_other_kind {
            continue;
        }
        let name = EXTENSIONS.iter().find_map(|end| file.strip_suffix(end)).unwrap_or(&file);
        let content = match read_file(&path) {
            _ if files.contains_key(name) => {
                Err(format!("{} has two files for it", folder.display()))
            }
            Ok(bytes) => Ok((path, bytes)),
            Err(error) => Err(format!("{}cannot be read: {error}", place_of(Some(&path)))),
        };
        files.insert(name.to_owned(), content);
    }
    Ok(files)
}

#[async_trait]
impl ClusterProvider for KubeconfigFolder {
    async fn next(&mut self) -> Result<ProvidedClusters, Error> {
        let (folder, invalid) = (self.folder.clone(), |why| Error::new(ErrorKind::Invalid, why));
        let read = move || {
            read_folder(&folder)
                .map_err(|why| format!("cannot read the folder {}: {why}", folder.display()))
        };
        let mut found = Vec::new();
        for (name, content) in self.polling.next(read).await?.map_err(invalid)? {
            let cluster = content.map_err(invalid).and_then(|(path, bytes)| {
                self.connections.find_in(
                    &name,
                    &Kubeconfig::new().path(&path),
                    &[(Some(path), bytes)],
                )
            });
            found.push((name, cluster));
        }
        let clusters = self.connections.update(found).await;
        self.polling.has_failed = clusters.values().any(Result::is_err);
        Ok(clusters)
    }
}

impl fmt::Debug for KubeconfigFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KubeconfigFolder").field(&self.folder).finish()
    }
}
