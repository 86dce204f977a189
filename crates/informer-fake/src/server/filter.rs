//! Which objects a request sees.

use std::sync::Arc;

use bytes::Bytes;
use informer_api::Collection;
use informer_core::{Error, Key, Selector};
use serde_json::Value;

use super::history::Change;
use super::status::failure;
use super::storage::Stored;
use super::types::Type;
use super::wire::{Form, event};

/// The selectable fields that are not strings, each with the value that it has when it is absent.
const ZEROES: [(&str, &str); 3] =
    [("spec.unschedulable", "false"), ("spec.hostNetwork", "false"), ("status.replicas", "0")];

pub(crate) struct Filter {
    pub(crate) of: Arc<Type>,
    pub(crate) collection: Collection,
    labels: Selector,
    fields: Vec<FieldTerm>,
}

struct FieldTerm {
    path: String,
    value: String,
    wants_equal: bool,
}

impl Filter {
    pub(crate) fn new(of: Arc<Type>, collection: &Collection) -> Result<Self, Error> {
        let labels = collection.label_selector().parse();
        let labels = labels.map_err(|error: Error| failure(400, error.message()))?;
        let mut is_escaped = false;
        let terms = collection.field_selector().split(|c| {
            let was_escaped = std::mem::take(&mut is_escaped);
            is_escaped = c == '\\' && !was_escaped;
            c == ',' && !was_escaped
        });
        let fields = terms.filter(|term| !term.is_empty()).map(|term| FieldTerm::parse(&of, term));
        let fields = fields.collect::<Result<_, _>>()?;
        Ok(Self { of, collection: collection.clone(), labels, fields })
    }

    pub(crate) fn form(&self) -> Form<'_> {
        Form { of: &self.of, metadata_only: self.collection.is_metadata_only() }
    }

    pub(crate) fn admits(&self, key: &Key, stored: &Stored) -> bool {
        let in_cluster = match self.collection.logical_cluster() {
            Some("*") => key.cluster().is_some(),
            cluster => key.cluster() == cluster,
        };
        in_cluster
            && self.collection.namespace().is_none_or(|name| key.namespace() == Some(name))
            && self.labels.matches(|name| stored.json["metadata"]["labels"][name].as_str())
            && self.fields.iter().all(|term| term.holds_for(&stored.json))
    }

    /// The watch event that a change causes under this filter, if any.
    pub(crate) fn event(&self, change: &Change) -> Option<Bytes> {
        if change.resource != self.of.name {
            return None;
        }
        let [before, after] = [&change.before, &change.after]
            .map(|side| side.as_ref().filter(|stored| self.admits(&change.key, stored)));
        match (before, after) {
            (None, None) => None,
            (None, Some(after)) => Some(event("ADDED", &self.form().object(after))),
            (Some(_), Some(after)) => Some(event("MODIFIED", &self.form().object(after))),
            // As with a deletion, an object that stops matching is sent with its old content and
            // the new version.
            (Some(before), None) => {
                let mut last = self.form().object(before);
                last["metadata"]["resourceVersion"] = change.version.to_string().into();
                Some(event("DELETED", &last))
            }
        }
    }
}

impl FieldTerm {
    fn parse(of: &Type, term: &str) -> Result<Self, Error> {
        let invalid =
            || failure(400, &format!("invalid field selector: can't understand {term:?}"));
        let (path, escaped) = term.split_once('=').ok_or_else(invalid)?;
        let (path, escaped, wants_equal) = match path.strip_suffix('!') {
            Some(path) => (path, escaped, false),
            None => (path, escaped.strip_prefix('=').unwrap_or(escaped), true),
        };
        if !["metadata.name", "metadata.namespace"].contains(&path)
            && !of.fields.iter().any(|field| field == path)
        {
            return Err(failure(400, &format!("field label not supported: {path}")));
        }
        let (mut value, mut chars) = (String::new(), escaped.chars());
        while let Some(c) = chars.next() {
            value.push(match c {
                '\\' => chars.next().filter(|c| "\\,=".contains(*c)).ok_or_else(invalid)?,
                '=' => return Err(invalid()),
                c => c,
            });
        }
        Ok(Self { path: path.to_owned(), value, wants_equal })
    }

    fn holds_for(&self, object: &Value) -> bool {
        let zero = || ZEROES.iter().find(|(path, _)| *path == self.path).map_or("", |zero| zero.1);
        let is_equal = match self.path.split('.').fold(object, |value, step| &value[step]) {
            Value::String(text) => *text == self.value,
            Value::Null => zero() == self.value,
            other => other.to_string().as_str() == self.value,
        };
        is_equal == self.wants_equal
    }
}
