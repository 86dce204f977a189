//! Writes the records of one save, and then makes them count.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::time::UNIX_EPOCH;

use informer_api::for_disk::Compressed;
use informer_core::{Checkpoint, Error, ErrorKind, Header, Key};

use super::record::Record;
use super::{Layout, address};

pub(crate) struct Writer<'a> {
    out: BufWriter<&'a File>,
    layout: Layout,
    buffer: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// Starts the first save of an empty file.
    pub(crate) fn new(file: &'a File, identity: &str) -> Result<Self, Error> {
        let mut writer = Self::appending(file, Layout::default())?;
        writer.record(&Record::Identity(identity)).map(|()| writer)
    }

    /// Starts a save after those that `layout` describes.
    pub(crate) fn appending(mut file: &'a File, layout: Layout) -> Result<Self, Error> {
        file.set_len(layout.preamble.length)?;
        file.seek(SeekFrom::Start(layout.preamble.length))?;
        Ok(Self { out: BufWriter::with_capacity(64 << 10, file), layout, buffer: Vec::new() })
    }

    pub(crate) fn object(&mut self, header: &Header, object: &Compressed) -> Result<(), Error> {
        let Compressed { block, dictionary, length, .. } = object;
        let dictionary = match self.layout.dictionaries.get(&address(dictionary)) {
            Some((number, _)) => *number,
            None => {
                let (template, bytes) = (dictionary.template, &*dictionary.bytes);
                self.record(&Record::Dictionary { template, bytes })?;
                self.layout.add_dictionary(dictionary)
            }
        };
        self.layout.objects += 1;
        let (header, protobuf) = (header.into(), object.protobuf_type());
        let (depth, length) = (small(object.depth())?, small(*length)?);
        self.record(&Record::Object { header, protobuf, depth, length, dictionary, block })
    }

    pub(crate) fn deleted(&mut self, key: &Key) -> Result<(), Error> {
        self.layout.deletions += 1;
        self.record(&Record::Deleted(key.into()))
    }

    pub(crate) fn finish(mut self, checkpoint: &Checkpoint) -> Result<Layout, Error> {
        let time = checkpoint.time().duration_since(UNIX_EPOCH).unwrap_or_default();
        let unix_milliseconds = time.as_millis().try_into().unwrap_or(u64::MAX);
        let resume =
            checkpoint.resume().map(|(version, last_change)| (version, last_change.into()));
        self.record(&Record::Checkpoint { unix_milliseconds, resume })?;
        self.out.flush()?;
        let file = *self.out.get_ref();
        // The records must be on the disk before the preamble says that they are. If a power cut
        // then loses the preamble, the file still has its previous state.
        if self.layout.first_save.is_some() {
            file.sync_data()?;
        }
        self.layout.preamble.write(file)?;
        self.layout.end_save();
        Ok(self.layout)
    }

    fn record(&mut self, record: &Record<'_>) -> Result<(), Error> {
        self.buffer.clear();
        postcard::to_io(record, &mut self.buffer)
            .map_err(|error| Error::caused_by(ErrorKind::Invalid, error))?;
        self.out.write_all(&small(self.buffer.len())?.to_le_bytes())?;
        self.out.write_all(&self.buffer)?;
        self.layout.preamble.add(&self.buffer);
        Ok(())
    }
}

fn small(number: usize) -> Result<u32, Error> {
    number.try_into().map_err(|_| Error::new(ErrorKind::Invalid, "an object is over 4 GiB"))
}
