//! Which objects of a resource are wanted, normalized so that equivalent selections are equal.

use std::collections::BTreeSet;

use derive_where::derive_where;
use informer_core::Selector;

use crate::saving::SharedArchive;
use crate::{Collection, NamespaceSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Namespaces {
    All,
    Fixed(BTreeSet<String>),
    Changing(NamespaceSet),
}

impl Namespaces {
    pub(crate) fn fixed(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Fixed(names.into_iter().map(Into::into).collect())
    }

    /// The namespace of each source that is needed now. `None` is the one source for all of them.
    pub(crate) fn list(&self) -> Vec<Option<String>> {
        match self {
            Self::All => vec![None],
            Self::Fixed(names) => names.iter().cloned().map(Some).collect(),
            Self::Changing(set) => set.names().into_iter().map(Some).collect(),
        }
    }

    /// Whether [`list`](Self::list) has this entry.
    pub(crate) fn includes(&self, namespace: Option<&str>) -> bool {
        match self {
            Self::All => namespace.is_none(),
            Self::Fixed(names) => namespace.is_some_and(|name| names.contains(name)),
            Self::Changing(set) => namespace.is_some_and(|name| set.contains(name)),
        }
    }
}

/// What a resource, a factory and each of its servers can set, and pass on as defaults.
#[derive(Clone, Debug, Default)]
#[derive_where(PartialEq, Eq, Hash)]
pub(crate) struct Selection {
    /// `None` leaves the choice to the factory.
    pub(crate) namespaces: Option<Namespaces>,
    labels: Selector,
    /// Label selectors that we cannot parse. They are sent unchanged, and the server either accepts
    /// them or says what is wrong.
    other_labels: BTreeSet<String>,
    fields: BTreeSet<String>,
    /// Where the objects are saved. It makes no difference to which they are.
    #[derive_where(skip)]
    pub(crate) archive: Option<SharedArchive>,
}

impl Selection {
    pub(crate) fn add_labels(&mut self, selector: String) {
        match selector.parse() {
            Ok(parsed) => self.labels = std::mem::take(&mut self.labels).and(parsed),
            Err(_) => _ = self.other_labels.insert(selector),
        }
    }

    pub(crate) fn add_fields(&mut self, selector: &str) {
        let mut escaped = false;
        let terms = selector.split(|c| {
            let was_escaped = escaped;
            escaped = c == '\\' && !was_escaped;
            c == ',' && !was_escaped
        });
        self.fields.extend(terms.filter(|term| !term.is_empty()).map(str::to_owned));
    }

    /// This selection with a factory's selectors added, and with its namespaces and its archive if
    /// this has none.
    pub(crate) fn within(&self, defaults: &Self) -> Self {
        Self {
            namespaces: self.namespaces.as_ref().or(defaults.namespaces.as_ref()).cloned(),
            labels: self.labels.clone().and(defaults.labels.clone()),
            other_labels: &self.other_labels | &defaults.other_labels,
            fields: &self.fields | &defaults.fields,
            archive: self.archive.as_ref().or(defaults.archive.as_ref()).cloned(),
        }
    }

    /// Removes the terms of the form `field=value`, and returns their values.
    pub(crate) fn take_equals(&mut self, field: &str) -> Vec<String> {
        let mut values = Vec::new();
        self.fields.retain(|term| {
            let value = term.strip_prefix(field).and_then(|rest| rest.strip_prefix('='));
            let value = value.map(|value| value.strip_prefix('=').unwrap_or(value));
            values.extend(value.map(unescaped));
            value.is_none()
        });
        values
    }

    /// Puts the selectors on a collection.
    pub(crate) fn narrow(&self, mut collection: Collection) -> Collection {
        for selector in [&self.labels.to_string()].into_iter().chain(&self.other_labels) {
            collection = collection.with_label_selector(selector);
        }
        self.fields.iter().fold(collection, |collection, term| collection.with_field_selector(term))
    }
}

/// The field selector term `field=value`, with `value` escaped so that it cannot add terms.
pub(crate) fn field_equals(field: &str, value: &str) -> String {
    format!("{field}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

fn unescaped(value: &str) -> String {
    let mut chars = value.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) }))
        .collect()
}
