//! Compresses each object against one that is like it.
//!
//! The pods of one ReplicaSet differ in little but ids and times, so a family's second member
//! becomes the dictionary of the rest. Everything else uses the first object of the resource.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use informer_core::{Error, ErrorKind};
use lz4_flex::block::{compress_into_with_dict, get_maximum_output_size};
use parking_lot::Mutex;

use crate::decode::Kin;

/// A dictionary is hashed again for each object, so a long one costs more than it saves.
const DICTIONARY_LIMIT: usize = 16 << 10;
/// Families are not swept before there are this many.
const SWEEP_FLOOR: usize = 1024;

/// The start of a similar object, to which a block refers for what they have in common.
pub(super) struct Dictionary(pub(super) Box<[u8]>);

#[derive(Default)]
pub(super) struct Packer(Mutex<Dictionaries>);

#[derive(Default)]
struct Dictionaries {
    general: Weak<Dictionary>,
    families: HashMap<u64, Family>,
    sweep_at: usize,
}

/// A dictionary lives as long as an object that refers to it, and no longer.
struct Family {
    first_member: u64,
    dictionary: Weak<Dictionary>,
}

impl Packer {
    /// Returns the compressed block, and the dictionary that is needed to read it.
    pub(super) fn pack(
        &self,
        json: &[u8],
        kin: Option<Kin>,
    ) -> Result<(Box<[u8]>, Arc<Dictionary>), Error> {
        let dictionary = self.0.lock().choose(json, kin);
        let mut block = vec![0; get_maximum_output_size(json.len())];
        let size = compress_into_with_dict(json, &mut block, &dictionary.0)
            .map_err(|error| Error::caused_by(ErrorKind::Undecodable, error))?;
        // A copy, since shrinking in place would leave a hole behind every object.
        Ok((block[..size].into(), dictionary))
    }
}

impl Dictionaries {
    fn choose(&mut self, json: &[u8], kin: Option<Kin>) -> Arc<Dictionary> {
        if self.families.len() >= self.sweep_at {
            self.families.retain(|_, family| family.dictionary.strong_count() > 0);
            self.sweep_at = self.families.len() * 2 + SWEEP_FLOOR;
            self.families.shrink_to(self.sweep_at);
        }
        let mut slot = &mut self.general;
        if let Some(Kin { family, member }) = kin {
            let unmet = || Family { first_member: member, dictionary: Weak::new() };
            let family = self.families.entry(family).or_insert_with(unmet);
            // For a family of one, such as a Job's pod, a dictionary would outweigh the saving.
            if family.first_member != member || family.dictionary.strong_count() > 0 {
                slot = &mut family.dictionary;
            }
        }
        slot.upgrade().unwrap_or_else(|| {
            let dictionary = Arc::new(Dictionary(json[..json.len().min(DICTIONARY_LIMIT)].into()));
            *slot = Arc::downgrade(&dictionary);
            dictionary
        })
    }
}

#[cfg(test)]
impl Packer {
    pub(super) fn families(&self) -> usize {
        self.0.lock().families.len()
    }
}
