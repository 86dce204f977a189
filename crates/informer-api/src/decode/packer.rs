//! Compresses each object with a similar object as the LZ4 dictionary.
//!
//! Objects made from one template, such as the pods of one ReplicaSet, differ in little but ids and
//! times. So the second object seen of a template becomes the dictionary for the rest. All other
//! objects use the first object of the resource as their dictionary.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use derive_where::derive_where;
use informer_core::{Error, ErrorKind};
use lz4_flex::block::{compress_into_with_dict, get_maximum_output_size};
use parking_lot::Mutex;

use super::TemplateInstance;

/// A dictionary is hashed again for each object, so a long one costs more than it saves.
const DICTIONARY_LIMIT: usize = 16 << 10;
/// Entries without a live dictionary are not removed until there are at least this many entries.
const SWEEP_FLOOR: usize = 1024;

/// The first bytes of a similar object. A compressed block refers to them for the text that the two
/// objects share.
#[derive_where(Debug)]
pub struct Dictionary {
    /// Those bytes.
    #[derive_where(skip)]
    pub bytes: Box<[u8]>,
    /// The hash of the template whose objects use it, or `None` for the general dictionary.
    pub template: Option<u64>,
}

impl Dictionary {
    pub(crate) fn empty() -> Arc<Self> {
        static EMPTY: LazyLock<Arc<Dictionary>> =
            LazyLock::new(|| Arc::new(Dictionary { bytes: Box::default(), template: None }));
        EMPTY.clone()
    }
}

#[derive(Default)]
pub(crate) struct Packer(Mutex<Dictionaries>);

#[derive(Default)]
struct Dictionaries {
    is_off: bool,
    general: Weak<Dictionary>,
    templates: HashMap<u64, TemplateEntry>,
    sweep_at: usize,
}

/// What is known of one template. The reference is weak, so the dictionary is freed with the last
/// object that uses it.
struct TemplateEntry {
    first_object: u64,
    dictionary: Weak<Dictionary>,
}

impl Packer {
    pub(crate) fn without_dictionaries() -> Self {
        Self(Mutex::new(Dictionaries { is_off: true, ..Dictionaries::default() }))
    }

    /// Returns the compressed block, and the dictionary that is needed to read it.
    pub(crate) fn pack(
        &self,
        bytes: &[u8],
        instance: Option<TemplateInstance>,
    ) -> Result<(Box<[u8]>, Arc<Dictionary>), Error> {
        let dictionary = self.0.lock().choose(bytes, instance);
        let mut block = vec![0; get_maximum_output_size(bytes.len())];
        let size = compress_into_with_dict(bytes, &mut block, &dictionary.bytes)
            .map_err(|error| Error::caused_by(ErrorKind::Undecodable, error))?;
        // Copy the block, since shrinking it in place would leave a gap in the heap after every
        // object.
        Ok((block[..size].into(), dictionary))
    }

    /// Uses a saved dictionary for later objects of its template, unless that has one.
    pub(crate) fn adopt(&self, dictionary: &Arc<Dictionary>) {
        let Dictionaries { general, templates, .. } = &mut *self.0.lock();
        let slot = dictionary.template.map_or(general, |template| {
            let new_entry = || TemplateEntry { first_object: 0, dictionary: Weak::new() };
            &mut templates.entry(template).or_insert_with(new_entry).dictionary
        });
        if slot.strong_count() == 0 {
            *slot = Arc::downgrade(dictionary);
        }
    }
}

impl Dictionaries {
    fn choose(&mut self, bytes: &[u8], instance: Option<TemplateInstance>) -> Arc<Dictionary> {
        if self.is_off {
            return Dictionary::empty();
        }
        if self.templates.len() >= self.sweep_at {
            self.templates.retain(|_, entry| entry.dictionary.strong_count() > 0);
            self.sweep_at = self.templates.len() * 2 + SWEEP_FLOOR;
            self.templates.shrink_to(self.sweep_at);
        }
        let (mut slot, mut of_template) = (&mut self.general, None);
        if let Some(TemplateInstance { template, object }) = instance {
            let new_entry = || TemplateEntry { first_object: object, dictionary: Weak::new() };
            let entry = self.templates.entry(template).or_insert_with(new_entry);
            // A template with a single object, such as a Job's pod, gets no dictionary of its own:
            // that would take more memory than it saves.
            if entry.first_object != object || entry.dictionary.strong_count() > 0 {
                (slot, of_template) = (&mut entry.dictionary, Some(template));
            }
        }
        slot.upgrade().unwrap_or_else(|| {
            let bytes = bytes[..bytes.len().min(DICTIONARY_LIMIT)].into();
            let dictionary = Arc::new(Dictionary { bytes, template: of_template });
            *slot = Arc::downgrade(&dictionary);
            dictionary
        })
    }
}

#[cfg(test)]
impl Packer {
    pub(crate) fn templates(&self) -> usize {
        self.0.lock().templates.len()
    }
}
