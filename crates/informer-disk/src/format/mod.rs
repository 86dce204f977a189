//! The bytes of a saved cache, which `docs/restarts.md` describes. Every later release has to read
//! them, so nothing here may change without a new format version.
//!
//! A file is a preamble and a sequence of records. The preamble says where the records end, so
//! records that were appended count only once it has been rewritten.

mod preamble;
mod read;
mod record;
mod write;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Weak};

use informer_api::for_disk::Dictionary;
use informer_core::{Error, ErrorKind};

use self::preamble::Preamble;
pub(crate) use self::read::read;
pub(crate) use self::write::Writer;

/// A file of less than this size is appended to, however much of it is outdated.
const SMALL_FILE: u64 = 16 << 10;

/// What a writer has to know about a file to append to it.
#[derive(Default)]
pub(crate) struct Layout {
    preamble: Preamble,
    /// The number of each dictionary in the file, by its address. The weak reference keeps that
    /// address from being used for another.
    dictionaries: HashMap<usize, (u32, Weak<Dictionary>)>,
    /// The file's length and its number of objects after the first save, or `None` during that.
    first_save: Option<(u64, usize)>,
    objects: usize,
    deletions: usize,
}

impl Layout {
    /// Whether the file is still as it was.
    pub(crate) fn describes(&self, file: &File) -> bool {
        Preamble::read(file).is_ok_and(|preamble| preamble == self.preamble)
    }

    /// Whether the file has doubled since its first save, or with these further deletions would
    /// have lost half of that save's objects.
    pub(crate) fn is_mostly_outdated(&self, more_deletions: usize) -> bool {
        let (length, objects) = self.first_save.unwrap_or_default();
        self.preamble.length > SMALL_FILE.max(length * 2)
            || (self.deletions + more_deletions) * 2 > objects
    }

    fn add_dictionary(&mut self, dictionary: &Arc<Dictionary>) -> u32 {
        let number = self.dictionaries.len() as u32;
        self.dictionaries.insert(address(dictionary), (number, Arc::downgrade(dictionary)));
        number
    }

    fn end_save(&mut self) {
        self.first_save.get_or_insert((self.preamble.length, self.objects));
    }
}

fn address(dictionary: &Arc<Dictionary>) -> usize {
    Arc::as_ptr(dictionary).addr()
}

fn unreadable(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Undecodable, why)
}

fn damaged(why: &str) -> Error {
    unreadable(format!("the file is damaged: {why}"))
}
