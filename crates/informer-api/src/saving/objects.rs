//! The storage of one source, which turns its values into compressed objects and back.

use std::time::Duration;

use informer_core::{Error, ErrorKind, Item, Saved, StateToSave, Storage};

use crate::Limits;
use crate::decode::{Compressed, Decoder};

struct Objects<T> {
    /// `None` if the transport has no identity.
    inner: Option<Box<dyn Storage<Compressed>>>,
    decoder: Decoder<T>,
    limits: Limits,
    resource_hash: u32,
}

/// `decoder` must be the one that the source's objects come from, and must [keep](Decoder::for_saving)
/// their compressed form.
pub(crate) fn storage_for<T: Send + Sync + 'static>(
    inner: Option<Box<dyn Storage<Compressed>>>,
    decoder: Decoder<T>,
    limits: Limits,
    resource_hash: u32,
) -> impl Storage<T> {
    Objects { inner, decoder, limits, resource_hash }
}

impl<T: Send + Sync + 'static> Storage<T> for Objects<T> {
    fn load(&self) -> Result<Option<Saved<T>>, Error> {
        let saved = self.inner.as_ref().map_or(Ok(None), |inner| inner.load())?;
        let Some((items, checkpoint)) = saved.map(Saved::into_parts) else { return Ok(None) };
        let items = items.into_iter().map(|item| {
            let (decoder, limits) = (self.decoder.clone(), self.limits);
            let (header, compressed) = item.into_parts();
            let decode = move || decoder.restore(compressed()?.within(&limits)?);
            Item::lazy_with_attachment(header.with_resource_hash(self.resource_hash), decode)
        });
        Ok(Some(Saved::new(items, checkpoint)))
    }

    fn save(&self, state: &StateToSave<T>) -> Result<(), Error> {
        let unnamed = "the transport has no `identity`, so the state could be taken for another \
                       server's or user's";
        let inner = self.inner.as_ref().ok_or_else(|| Error::new(ErrorKind::Invalid, unnamed))?;
        let decoder = self.decoder.clone();
        inner.save(&state.map(move |object| decoder.compressed(object).clone()))
    }

    fn remove(&self) -> Result<(), Error> {
        self.inner.as_ref().map_or(Ok(()), |inner| inner.remove())
    }

    fn interval(&self) -> Duration {
        self.inner.as_ref().map_or(Duration::MAX, |inner| inner.interval())
    }

    fn max_age(&self) -> Option<Duration> {
        self.inner.as_ref()?.max_age()
    }
}
