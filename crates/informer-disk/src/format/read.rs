//! Reads a file, one record at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use informer_api::for_disk::{Compressed, Dictionary};
use informer_core::{Checkpoint, Error, Header, Item, Key, Saved};

use super::preamble::Preamble;
use super::record::Record;
use super::{Layout, damaged, unreadable};

#[derive(Default)]
struct Contents {
    has_identity: bool,
    dictionaries: Vec<Arc<Dictionary>>,
    objects: BTreeMap<Key, Item<Compressed>>,
    /// Set while the latest record is a checkpoint.
    checkpoint: Option<Checkpoint>,
    layout: Layout,
}

/// The state in a file that has just been opened. It fails unless that was saved under `identity`.
pub(crate) fn read(file: &File, identity: &str) -> Result<(Saved<Compressed>, Layout), Error> {
    let expected = Preamble::read(file)?;
    let (mut contents, mut record) = (Contents::default(), Vec::new());
    let (mut reader, mut fault) = (BufReader::with_capacity(64 << 10, file), None);
    while contents.layout.preamble.length < expected.length {
        let mut length = [0; 4];
        let left = (expected.length - contents.layout.preamble.length).checked_sub(4);
        let length = left.map(|_| reader.read_exact(&mut length)).transpose()?.map(|()| length);
        let length = length.map(u32::from_le_bytes).map(u64::from).filter(|it| Some(*it) <= left);
        let length = length.ok_or_else(|| damaged("a record goes past its end"))?;
        record.clear();
        reader.by_ref().take(length).read_to_end(&mut record)?;
        contents.layout.preamble.add(&record);
        // Damage can look like any other fault, so the checksum is compared first.
        fault = fault.or_else(|| contents.apply(&record, identity).err());
    }
    if contents.layout.preamble != expected {
        return Err(damaged("its checksum is wrong"));
    }
    fault.map_or(Ok(()), Err)?;
    let checkpoint = contents.checkpoint.ok_or_else(|| damaged("it has no checkpoint"))?;
    Ok((Saved::new(contents.objects.into_values(), checkpoint), contents.layout))
}

impl Contents {
    fn apply(&mut self, record: &[u8], identity: &str) -> Result<(), Error> {
        let malformed = || damaged("a record is malformed");
        self.checkpoint = None;
        match postcard::from_bytes(record).map_err(|_| malformed())? {
            Record::Identity(saved) if saved == identity => self.has_identity = true,
            _ if !self.has_identity => {
                return Err(unreadable("the file is for another server, user or collection"));
            }
            Record::Identity(_) => return Err(malformed()),
            Record::Dictionary { template, bytes } => {
                let dictionary = Arc::new(Dictionary { bytes: bytes.into(), template });
                self.layout.add_dictionary(&dictionary);
                self.dictionaries.push(dictionary);
            }
            Record::Object { header, protobuf, depth, length, dictionary, block } => {
                let dictionary =
                    self.dictionaries.get(dictionary as usize).ok_or_else(malformed)?;
                let (length, depth, header) =
                    (length as usize, depth as usize, Header::from(header));
                let object =
                    Compressed::from_parts(block, dictionary.clone(), length, depth, protobuf)?;
                self.objects.insert(header.key().clone(), Item::new(header, object));
                self.layout.objects += 1;
            }
            Record::Deleted(key) => {
                self.objects.remove(&Key::from(key));
                self.layout.deletions += 1;
            }
            Record::Checkpoint { unix_milliseconds, resume } => {
                let time = UNIX_EPOCH.checked_add(Duration::from_millis(unix_milliseconds));
                let checkpoint = Checkpoint::new(time.ok_or_else(malformed)?);
                self.checkpoint = Some(match resume {
                    Some((version, last_change)) => {
                        checkpoint.with_resume(version, last_change.into())
                    }
                    None => checkpoint,
                });
                self.layout.end_save();
            }
        }
        Ok(())
    }
}
