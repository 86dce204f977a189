//! Reads lists and watches in protobuf. Each object is checked against the schema table before it
//! becomes an item, so an unknown field fails the whole answer and not one object.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, stream};
use informer_core::{Error, ErrorKind, Item, ListPart, WatchEvent};
use informer_protobuf::{ListReader, Object, Unchecked, WatchFrame};
use serde::Deserialize;

use super::depth::SHALLOW;
use super::frames::{Frames, malformed, truncated};
use super::item::{ItemType, Reading};
use super::metadata::{Annotations, HeaderFields, TemplateInstance, key};
use super::outline::Outline;
use super::scan::Cursor;
use super::watch::unknown_event;
use super::{DecodeHints, Encoded, Nesting, unreadable};
use crate::failure::error_from_status;
use crate::transport::Body;

/// `minor_version` is that of the server's Kubernetes.
pub(crate) fn list<T: Send + 'static>(
    body: Body,
    reading: Arc<Reading<T>>,
    minor_version: u32,
) -> impl Stream<Item = Result<ListPart<T>, Error>> + Send + 'static {
    let start = (Frames::new(body, reading.limits.object_size()), ListReader::new(), reading);
    stream::try_unfold(Some(start), move |state| async move {
        let Some((mut frames, mut list, reading)) = state else { return Ok(None) };
        while let Some(piece) =
            frames.piece(|start| list.next_length(start).map_err(unreadable)).await?
        {
            if let Some(object) = list.read(&piece).map_err(unreadable)? {
                let item = reading.protobuf_item(reading.check(object, minor_version)?);
                let part = item.map_or_else(ListPart::Skipped, ListPart::Item);
                return Ok(Some((part, Some((frames, list, reading)))));
            }
        }
        let end = list.finish().ok_or_else(truncated)?;
        Ok(Some((ListPart::end(end.resource_version, Some(end.next_page)), None)))
    })
}

pub(crate) fn events<T: Send + 'static>(
    body: Body,
    reading: Arc<Reading<T>>,
    minor_version: u32,
) -> impl Stream<Item = Result<WatchEvent<T>, Error>> + Send + 'static {
    let start = (Frames::new(body, reading.limits.object_size()), reading);
    stream::try_unfold(start, move |(mut frames, reading)| async move {
        let Some(frame) = frames.piece(|start| Ok(WatchFrame::length(start))).await? else {
            return Ok(None);
        };
        let WatchFrame { event_type, object, .. } =
            WatchFrame::parse(&frame).map_err(unreadable)?;
        let object = reading.check(object, minor_version)?;
        let event = match &event_type[..] {
            b"ADDED" => WatchEvent::Added(reading.protobuf_item(object)?),
            b"MODIFIED" => WatchEvent::Modified(reading.protobuf_item(object)?),
            b"DELETED" => WatchEvent::Deleted(reading.protobuf_item(object)?),
            b"BOOKMARK" => {
                let fields: HeaderFields<'_> = metadata(&object)?;
                annotations(&object)?.bookmark(fields.resource_version.0.into_owned())
            }
            b"ERROR" => {
                return Err(error_from_status(object.to_json().map_err(unreadable)?.as_bytes()));
            }
            _ => return Err(unknown_event()),
        };
        Ok(Some((event, (frames, reading))))
    })
}

impl<T: Send + 'static> Reading<T> {
    fn check(&self, object: Unchecked, minor_version: u32) -> Result<Object, Error> {
        let object =
            if self.keep_managed_fields { Ok(object) } else { object.without_managed_fields() };
        object.and_then(|object| object.check(minor_version)).map_err(unreadable)
    }

    /// This fails only if the object has no key.
    fn protobuf_item(&self, object: Object) -> Result<Item<T>, Error> {
        let limit = self.limits.depth();
        let Some(depth) = object.depth().filter(|depth| *depth <= limit.min(SHALLOW)) else {
            // The JSON reader measures the depth, applies the limit and finds enough stack.
            let json = Bytes::from(object.to_json().map_err(unreadable)?);
            let outline = Outline::scan(&mut Cursor::new(&json)).ok_or_else(malformed)?;
            return self.item(&json, &outline, &ItemType::default());
        };
        let fields: HeaderFields<'_> = metadata(&object)?;
        let [namespace, generate_name, name] =
            [&fields.namespace, &fields.generate_name, &fields.name].map(|text| &*text.0);
        let mut key = key(namespace, name)?;
        if self.logical_clusters {
            key = annotations(&object)?.in_logical_cluster(key)?;
        }
        let header = fields.header(key, object.fingerprint() ^ self.decoder.salt);
        let header = header.with_resource_hash(self.resource_hash);
        let instance =
            TemplateInstance::new(namespace.as_bytes(), generate_name.as_bytes(), name.as_bytes());
        let hints = DecodeHints { nesting: Nesting::new(depth, limit), instance };
        let decoder = self.decoder.clone();
        let decode = move || decoder.decode(Encoded::Protobuf(&object), hints);
        Ok(Item::lazy_with_attachment(header, decode))
    }
}

/// Decodes `metadata` as `M`, and skips the rest of the object.
fn metadata<'a, M: Default + Deserialize<'a>>(object: &'a Object) -> Result<M, Error> {
    #[derive(Deserialize)]
    struct Holder<M> {
        metadata: Option<M>,
    }
    let holder = Holder::deserialize(object)
        .map_err(|_| Error::new(ErrorKind::Undecodable, "an object's metadata is malformed"));
    Ok(holder?.metadata.unwrap_or_default())
}

fn annotations(object: &Object) -> Result<Annotations, Error> {
    #[derive(Default, Deserialize)]
    struct Annotated {
        annotations: Option<Annotations>,
    }
    Ok(metadata::<Annotated>(object)?.annotations.unwrap_or_default())
}
