//! Reads a file, up to a size limit.

use std::fs::File;
use std::io::{self, Read as _};
use std::path::Path;

/// Large enough for a kubeconfig of a thousand clusters. It stops the read if the path names a
/// device or a disk image.
pub(crate) const SIZE_LIMIT: u64 = 16 << 20;

pub(crate) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    check_size(&bytes)?;
    Ok(bytes)
}

pub(crate) fn check_size(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(io::Error::other(format!("it is larger than {} MiB", SIZE_LIMIT >> 20)));
    }
    Ok(())
}
