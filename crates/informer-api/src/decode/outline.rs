//! One pass over an object's JSON, which finds the fields of its header and the members to remove
//! or add before decoding.

use std::borrow::Cow;
use std::ops::Range;

use informer_core::{Error, ErrorKind, Header, Key};
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::metadata::{Annotations, HeaderFields, TemplateInstance, Text, key};
use super::scan::Cursor;

/// Where the parts of one object are in its JSON. Each slice is an unparsed JSON value.
#[derive(Default)]
pub(super) struct Outline<'a> {
    pub(super) span: Range<usize>,
    pub(super) has_kind: bool,
    pub(super) has_api_version: bool,
    /// The whole member, from its name to the end of its value.
    pub(super) managed_fields: Option<Range<usize>>,
    /// The levels of nesting outside `managedFields`. `managed_depth` is the levels inside it.
    pub(super) depth: usize,
    pub(super) managed_depth: usize,
    /// A hash of the content. It ignores `kind` and `apiVersion`, which list items may lack,
    /// `managedFields`, and the order of the top-level and metadata members.
    pub(super) fingerprint: u64,
    name: Option<&'a [u8]>,
    generate_name: Option<&'a [u8]>,
    namespace: Option<&'a [u8]>,
    uid: Option<&'a [u8]>,
    resource_version: Option<&'a [u8]>,
    generation: Option<&'a [u8]>,
    labels: Option<&'a [u8]>,
    annotations: Option<&'a [u8]>,
    owners: Option<&'a [u8]>,
    finalizers: Option<&'a [u8]>,
    deletion: Option<&'a [u8]>,
}

/// How many levels of arrays and maps an object has, or `None` if its JSON is malformed.
pub(crate) fn depth_of(json: &[u8]) -> Option<usize> {
    let outline = Outline::scan(&mut Cursor::new(json)).filter(|_| json.starts_with(b"{"))?;
    Some(outline.depth.max(outline.managed_depth))
}

impl<'a> Outline<'a> {
    /// Steps over the value at the cursor. If it is not a JSON object, the outline has only a span.
    pub(super) fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut outline = Self::default();
        let is_object = cursor.peek()? == b'{';
        let start = cursor.at;
        if is_object {
            cursor.members(|cursor, name, _| outline.scan_member(cursor, name))?;
        } else {
            cursor.value()?;
        }
        outline.span = start..cursor.at;
        Some(outline)
    }

    fn scan_member(&mut self, cursor: &mut Cursor<'a>, name: &[u8]) -> Option<()> {
        if name == b"metadata" && cursor.peek()? == b'{' {
            return cursor.members(|cursor, name, start| self.scan_metadata(cursor, name, start));
        }
        let value = cursor.value()?;
        self.depth = self.depth.max(1 + cursor.depth);
        match name {
            b"kind" => self.has_kind = true,
            b"apiVersion" => self.has_api_version = true,
            _ => self.mix(xxh3_64(name), value),
        }
        Some(())
    }

    fn scan_metadata(&mut self, cursor: &mut Cursor<'a>, name: &[u8], start: usize) -> Option<()> {
        let value = cursor.value()?;
        if name == b"managedFields" {
            // If the member is repeated, only the last is removed, so the depth of the others
            // counts.
            self.depth = self.depth.max(self.managed_depth);
            (self.managed_fields, self.managed_depth) = (Some(start..cursor.at), 2 + cursor.depth);
            return Some(());
        }
        self.depth = self.depth.max(2 + cursor.depth);
        self.mix(!xxh3_64(name), value);
        let field = match name {
            b"name" => &mut self.name,
            b"generateName" => &mut self.generate_name,
            b"namespace" => &mut self.namespace,
            b"uid" => &mut self.uid,
            b"resourceVersion" => &mut self.resource_version,
            b"generation" => &mut self.generation,
            b"labels" => &mut self.labels,
            b"annotations" => &mut self.annotations,
            b"ownerReferences" => &mut self.owners,
            b"finalizers" => &mut self.finalizers,
            b"deletionTimestamp" => &mut self.deletion,
            _ => return Some(()),
        };
        *field = (value != b"null").then_some(value);
        Some(())
    }

    fn mix(&mut self, seed: u64, value: &[u8]) {
        self.fingerprint = self.fingerprint.wrapping_add(xxh3_64_with_seed(value, seed));
    }

    pub(super) fn resource_version(&self) -> Result<String, Error> {
        text("resourceVersion", self.resource_version).map(Cow::into_owned)
    }

    pub(super) fn annotations(&self) -> Result<Annotations, Error> {
        field("annotations", self.annotations)
    }

    pub(super) fn template_instance(&self) -> Option<TemplateInstance> {
        TemplateInstance::new(self.namespace.unwrap_or_default(), self.generate_name?, self.name?)
    }

    pub(super) fn key(&self) -> Result<Key, Error> {
        let name = text("name", self.name)?;
        key(&text("namespace", self.namespace)?, &name)
    }

    /// The header, with a default for each malformed field, and the error for the first such field.
    pub(super) fn header(&self, key: Key, fingerprint: u64) -> (Header, Option<Error>) {
        fn keep<V: Default>(value: Result<V, Error>, fault: &mut Option<Error>) -> V {
            value.map_err(|error| _ = fault.get_or_insert(error)).unwrap_or_default()
        }
        let mut fault = None;
        let fields = HeaderFields {
            labels: keep(field("labels", self.labels), &mut fault),
            owner_references: keep(field("ownerReferences", self.owners), &mut fault),
            finalizers: keep(field("finalizers", self.finalizers), &mut fault),
            uid: Text(keep(text("uid", self.uid), &mut fault)),
            resource_version: Text(keep(
                text("resourceVersion", self.resource_version),
                &mut fault,
            )),
            generation: keep(field("generation", self.generation), &mut fault),
            deletion_timestamp: self.deletion.map(|_| IgnoredAny),
            ..HeaderFields::default()
        };
        (fields.header(key, fingerprint), fault)
    }
}

fn text<'a>(name: &str, json: Option<&'a [u8]>) -> Result<Cow<'a, str>, Error> {
    let plain = |text: &&[u8]| text.iter().all(|byte| *byte >= b' ' && *byte != b'\\');
    let quoted = json.and_then(|json| json.strip_prefix(b"\"")?.strip_suffix(b"\""));
    match quoted.filter(plain).map(str::from_utf8) {
        Some(Ok(text)) => Ok(text.into()),
        _ => field(name, json).map(|Text(text)| text),
    }
}

fn field<'a, V: Default + Deserialize<'a>>(name: &str, json: Option<&'a [u8]>) -> Result<V, Error> {
    json.map_or(Ok(V::default()), serde_json::from_slice)
        .map_err(|_| Error::new(ErrorKind::Undecodable, format!("metadata.{name} is malformed")))
}
