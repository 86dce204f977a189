//! Reads a YAML or JSON document field by field. Errors never show a value, which may be a secret.

use std::fmt::Display;

use informer_core::{Error, ErrorKind};
use serde_json::Value;

use crate::input::origin::invalid;
use crate::input::yaml;

/// Parses up to `count` YAML or JSON documents, leaving out the empty ones.
pub(crate) fn parse(place: &str, bytes: &[u8], count: usize) -> Result<Vec<Value>, Error> {
    yaml::documents(bytes, count)
        .map_err(|why| Error::new(ErrorKind::Invalid, format!("{place}{why}")))
}

/// A mapping in a document. As in Go, a field that is null or empty counts as absent.
#[derive(Default)]
pub(crate) struct Fields<'a> {
    /// Where the mapping is, as a prefix for errors.
    place: String,
    /// A mapping, or null for one with no fields.
    map: &'a Value,
}

impl<'a> Fields<'a> {
    /// The top level of a document. No document at all counts as a mapping with no fields.
    pub(crate) fn of(place: &str, document: Option<&'a Value>) -> Result<Self, Error> {
        let why = match document.unwrap_or_default() {
            map @ (Value::Null | Value::Object(_)) => {
                return Ok(Self { place: place.to_owned(), map });
            }
            Value::String(_) => {
                "holds text, not a mapping of fields (is there a stray line or character at the top?)"
                    .to_owned()
            }
            other => format!("holds {}, not a mapping of fields", kind_of(other)),
        };
        Err(Error::new(ErrorKind::Invalid, format!("{place}{why}")))
    }

    pub(crate) fn at(self, place: String) -> Self {
        Self { place, ..self }
    }

    pub(crate) fn place(&self) -> &str {
        &self.place
    }

    pub(crate) fn invalid(&self, field: &str, why: impl Display) -> Error {
        invalid(&self.place, field, why)
    }

    fn mistyped(&self, field: &str, expected: &str, found: &Value) -> Error {
        self.invalid(field, format!("must be {expected}, not {}", kind_of(found)))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.map.as_object().into_iter().flat_map(|map| map.keys()).map(String::as_str)
    }

    pub(crate) fn whole(&self) -> &'a Value {
        self.map
    }

    pub(crate) fn value(&self, field: &str) -> &'a Value {
        &self.map[field]
    }

    fn as_text(&self, field: &str, value: &'a Value) -> Result<&'a str, Error> {
        match value {
            Value::Null => Ok(""),
            Value::String(text) => Ok(text),
            other => Err(self.mistyped(field, "text (put it in quotes)", other)),
        }
    }

    pub(crate) fn text(&self, field: &str) -> Result<Option<&'a str>, Error> {
        Ok(Some(self.as_text(field, self.value(field))?).filter(|text| !text.is_empty()))
    }

    pub(crate) fn required(&self, field: &str) -> Result<&'a str, Error> {
        self.text(field)?.ok_or_else(|| self.invalid(field, "is missing"))
    }

    pub(crate) fn flag(&self, field: &str) -> Result<bool, Error> {
        match self.value(field) {
            Value::Null => Ok(false),
            Value::Bool(flag) => Ok(*flag),
            other => Err(self.mistyped(field, "true or false, without quotes", other)),
        }
    }

    fn as_section(&self, field: &str, value: &'a Value) -> Result<Self, Error> {
        if !value.is_null() && !value.is_object() {
            return Err(self.mistyped(field, "a mapping", value));
        }
        Ok(Self { place: format!("{}{field}.", self.place), map: value })
    }

    pub(crate) fn section(&self, field: &str) -> Result<Option<Self>, Error> {
        let value = self.value(field);
        (!value.is_null()).then(|| self.as_section(field, value)).transpose()
    }

    fn each<T>(
        &self,
        field: &str,
        read: impl Fn(&str, &'a Value) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        match self.value(field) {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => (items.iter().enumerate())
                .map(|(index, item)| read(&format!("{field}[{index}]"), item))
                .collect(),
            other => Err(self.mistyped(field, "a list", other)),
        }
    }

    pub(crate) fn list(&self, field: &str) -> Result<Vec<Self>, Error> {
        self.each(field, |field, item| self.as_section(field, item))
    }

    pub(crate) fn texts(&self, field: &str) -> Result<Vec<String>, Error> {
        self.each(field, |field, item| self.as_text(field, item).map(str::to_owned))
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    }
}
