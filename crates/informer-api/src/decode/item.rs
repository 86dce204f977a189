//! From one object's JSON to an item that is decoded only if it is needed.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use informer_core::{Error, Item, Key};
use informer_protobuf::fingerprint_of_json;

use super::frames::malformed;
use super::outline::Outline;
use super::scan::Cursor;
use super::value::DecodeHints;
use super::{Decoder, Nesting};
use crate::Limits;

/// How the objects of one resource are read.
pub(crate) struct Reading<T> {
    pub(crate) decoder: Decoder<T>,
    pub(crate) keep_managed_fields: bool,
    /// Each key takes its cluster from kcp's annotation.
    pub(crate) logical_clusters: bool,
    /// The objects may come as protobuf at another time. Their fingerprints must then not depend
    /// on the format, or a change of format would look like a change of each object.
    pub(crate) has_protobuf: bool,
    pub(crate) limits: Limits,
    pub(crate) resource_hash: u32,
}

/// The `kind` and `apiVersion` of a list's items, each as a JSON member that ends in a comma. The
/// list items of built-in types lack them, so they are added to make each object the same as in a
/// watch.
#[derive(Clone, Default)]
pub(super) struct ItemType {
    pub(super) kind: Option<Arc<str>>,
    pub(super) api_version: Option<Arc<str>>,
}

impl<T: Send + 'static> Reading<T> {
    /// Reads one object of a list or a watch. `outline` gives its position in `frame`. This fails
    /// only if the object has no key.
    pub(super) fn item(
        &self,
        frame: &Bytes,
        outline: &Outline<'_>,
        item_type: &ItemType,
    ) -> Result<Item<T>, Error> {
        let mut key = outline.key()?;
        if self.logical_clusters {
            key = outline.annotations()?.in_logical_cluster(key)?;
        }
        self.keyed(key, frame, outline, item_type)
    }

    /// Reads an answer that is one object from `cluster`. If it has no name, it gets the key
    /// `if_nameless`, or else is an error.
    pub(crate) fn object(
        &self,
        json: &Bytes,
        cluster: &str,
        if_nameless: Option<&Key>,
    ) -> Result<Item<T>, Error> {
        let outline = Outline::scan(&mut Cursor::new(json)).ok_or_else(malformed)?;
        let key = outline.key().or_else(|error| if_nameless.cloned().ok_or(error))?;
        self.keyed(key.in_cluster(cluster), json, &outline, &ItemType::default())
    }

    fn keyed(
        &self,
        key: Key,
        frame: &Bytes,
        outline: &Outline<'_>,
        item_type: &ItemType,
    ) -> Result<Item<T>, Error> {
        // The scan's hash of the text is free, but protobuf cannot give the same one.
        let json = Some(&frame[outline.span.clone()]).filter(|_| self.has_protobuf);
        let fingerprint = json.and_then(fingerprint_of_json).unwrap_or(outline.fingerprint);
        let header = match outline.header(key, fingerprint ^ self.decoder.salt) {
            (header, None) => header.with_resource_hash(self.resource_hash),
            (header, Some(fault)) => return Ok(Item::undecodable(header, fault)),
        };
        let edit = Edit {
            span: outline.span.clone(),
            cut: outline.managed_fields.clone().filter(|_| !self.keep_managed_fields),
            add: [
                item_type.kind.clone().filter(|_| !outline.has_kind),
                item_type.api_version.clone().filter(|_| !outline.has_api_version),
            ],
        };
        let (frame, decoder) = (frame.clone(), self.decoder.clone());
        let kept = if self.keep_managed_fields { outline.managed_depth } else { 0 };
        let nesting = Nesting::new(outline.depth.max(kept), self.limits.depth());
        let hints = DecodeHints { nesting, instance: outline.template_instance() };
        Ok(Item::lazy_with_attachment(header, move || {
            decoder.decode_json(&edit.apply(&frame), hints)
        }))
    }
}

/// How to copy an object out of its frame: which member to remove, and which to add at the front.
struct Edit {
    span: Range<usize>,
    cut: Option<Range<usize>>,
    add: [Option<Arc<str>>; 2],
}

impl Edit {
    fn apply<'a>(&self, frame: &'a [u8]) -> Cow<'a, [u8]> {
        let Range { start, end } = self.span;
        if self.cut.is_none() && self.add.iter().all(Option::is_none) {
            return Cow::Borrowed(&frame[start..end]);
        }
        let (mut before, mut after) = (&frame[start + 1..end], &b""[..]);
        if let Some(cut) = &self.cut {
            before = frame[start + 1..cut.start].trim_ascii_end();
            after = frame[cut.end..end].trim_ascii_start();
            // Remove one comma with the member: the one after it, or else the one before.
            match after.strip_prefix(b",") {
                Some(rest) => after = rest,
                None => before = before.strip_suffix(b",").unwrap_or(before),
            }
        }
        let [kind, api_version] = self.add.each_ref().map(|member| member.as_deref().unwrap_or(""));
        Cow::Owned([b"{", kind.as_bytes(), api_version.as_bytes(), before, after].concat())
    }
}
