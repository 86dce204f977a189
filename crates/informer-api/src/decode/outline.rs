//! One pass over an object's JSON, which finds the fields of its header and the members to remove
//! or add before decoding.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use informer_core::{Error, ErrorKind, Header, Key, Owner};
use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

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
    fingerprint: u64,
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

/// Identifies an object that was made from a template, such as a ReplicaSet's pod.
#[derive(Clone, Copy)]
pub(crate) struct TemplateInstance {
    /// A hash of the namespace and `generateName`, which the objects of one template share.
    pub(crate) template: u64,
    /// A hash of the object's name.
    pub(crate) object: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "k8s.io/initial-events-end")]
    pub(super) initial_events_end: Option<String>,
    #[serde(rename = "kcp.io/cluster")]
    pub(super) logical_cluster: Option<String>,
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
        let template =
            xxh3_64_with_seed(self.generate_name?, xxh3_64(self.namespace.unwrap_or_default()));
        Some(TemplateInstance { template, object: xxh3_64(self.name?) })
    }

    pub(super) fn key(&self) -> Result<Key, Error> {
        let name = text("name", self.name)?;
        if name.is_empty() {
            return Err(Error::new(ErrorKind::Undecodable, "an object has no metadata.name"));
        }
        Ok(Key::namespaced(&text("namespace", self.namespace)?, &name))
    }

    /// The header, with a default for each malformed field, and the error for the first such field.
    pub(super) fn header(&self, key: Key, salt: u64) -> (Header, Option<Error>) {
        fn keep<V: Default>(value: Result<V, Error>, fault: &mut Option<Error>) -> V {
            value.map_err(|error| _ = fault.get_or_insert(error)).unwrap_or_default()
        }
        let mut fault = None;
        let labels: BTreeMap<Text<'_>, Text<'_>> = keep(field("labels", self.labels), &mut fault);
        let owners: Vec<OwnerReference<'_>> =
            keep(field("ownerReferences", self.owners), &mut fault);
        let owners = owners.iter().map(|reference| {
            let OwnerReference { api_version, kind, name, uid, controller } = reference;
            let owner = Owner::new(api_version, kind, name, uid);
            if *controller == Some(true) { owner.controlling() } else { owner }
        });
        let finalizers: Vec<Text<'_>> = keep(field("finalizers", self.finalizers), &mut fault);
        let mut header = Header::new(key)
            .with_uid(keep(text("uid", self.uid), &mut fault))
            .with_resource_version(keep(text("resourceVersion", self.resource_version), &mut fault))
            .with_fingerprint(self.fingerprint ^ salt)
            .with_labels(labels.iter().map(|(name, value)| (&name.0, &value.0)))
            .with_owners(owners)
            .with_finalizers(finalizers.iter().map(|name| &name.0));
        if let Some(generation) = keep(field("generation", self.generation), &mut fault) {
            header = header.with_generation(generation);
        }
        if self.deletion.is_some() {
            header = header.with_deletion_mark();
        }
        (header, fault)
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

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
