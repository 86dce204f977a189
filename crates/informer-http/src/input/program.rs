//! Finds a plugin's program by the rules of Go's `exec.LookPath`, which kubectl uses.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

/// Where programs are looked for when `PATH` is not set, as the C library does.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// The file to run for `command`. A bare name is looked for in `path`, the value of `PATH`.
pub(crate) fn find(command: &Path, path: Option<&OsStr>) -> io::Result<PathBuf> {
    if command.components().nth(1).is_some() {
        return Ok(command.to_owned());
    }
    let names =
        ["", EXE_SUFFIX].map(|suffix| [command.as_os_str(), suffix.as_ref()].join("".as_ref()));
    let found = std::env::split_paths(path.unwrap_or(DEFAULT_PATH.as_ref()))
        .flat_map(|folder| names.each_ref().map(|name| normalized(&folder.join(name))))
        .find(|file| is_executable(file))
        .ok_or(io::ErrorKind::NotFound)?;
    // Otherwise any folder that the user happens to be in could supply the plugin.
    if found.is_relative() {
        return Err(io::Error::other("PATH finds it only relative to the current directory"));
    }
    Ok(found)
}

fn is_executable(file: &Path) -> bool {
    let Ok(metadata) = file.metadata() else { return false };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 == 0 {
        return false;
    }
    metadata.is_file()
}

/// Removes `.`, `..` and extra separators without following links, as Go's `filepath.Clean` does.
pub(crate) fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.has_root() || normal.file_name().is_some() => {
                normal.pop();
            }
            component => normal.push(component),
        }
    }
    normal
}
