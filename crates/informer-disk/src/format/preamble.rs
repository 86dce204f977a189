//! The first bytes of a file: its format version, its length and its checksums.

use std::fs::File;
use std::io::{Read, Seek, Write};

use informer_core::Error;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{damaged, unreadable};

const MAGIC: &[u8; 8] = b"INFORMER";
const VERSION: u32 = 1;
/// It is far less than a disk's sector, so it is written whole or not at all.
pub(super) const SIZE: usize = 36;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Preamble {
    /// Where the last record ends. Any bytes after that are left over from a crash.
    pub(super) length: u64,
    /// The hash of the last record, seeded with that of the record before it, and so on from zero.
    checksum: u64,
}

impl Default for Preamble {
    fn default() -> Self {
        Self { length: SIZE as u64, checksum: 0 }
    }
}

impl Preamble {
    /// Counts a record, which is preceded by four bytes for its length.
    pub(super) fn add(&mut self, record: &[u8]) {
        self.length += 4 + record.len() as u64;
        self.checksum = xxh3_64_with_seed(record, self.checksum);
    }

    pub(super) fn write(self, mut file: &File) -> Result<(), Error> {
        let (length, checksum) = (self.length.to_le_bytes(), self.checksum.to_le_bytes());
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &length, &checksum].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        file.rewind()?;
        Ok(file.write_all(&bytes)?)
    }

    /// Reads it from a file that has just been opened, and checks that the file is long enough.
    pub(super) fn read(file: &File) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        file.take(SIZE as u64).read_to_end(&mut bytes)?;
        let number = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(unreadable("the file is not a saved cache"));
        }
        let version = bytes.get(8..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes);
        if let Some(version) = version.filter(|version| *version > VERSION) {
            let why = format!("the file has format {version}, which is newer than this release");
            return Err(unreadable(why));
        }
        let cut = || unreadable("the file is cut short");
        if number(28).ok_or_else(cut)? != xxh3_64(&bytes[..28]) || version != Some(VERSION) {
            return Err(damaged("the checksum of its first bytes is wrong"));
        }
        let (length, checksum) = number(12).zip(number(20)).ok_or_else(cut)?;
        if file.metadata()?.len() < length { Err(cut()) } else { Ok(Self { length, checksum }) }
    }
}
