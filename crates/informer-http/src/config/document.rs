//! Reads a YAML or JSON document field by field, with errors that never repeat a value.

use std::fmt::Display;

use informer_core::{Error, ErrorKind};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, Error as YamlError};

use crate::config::origin::invalid;

/// A mapping and where it is. As in Go, a field that is null or empty counts as absent.
#[derive(Default)]
pub(crate) struct Fields {
    place: String,
    map: Map<String, Value>,
}

impl Fields {
    /// The first document in `bytes`, which are UTF-8 or start with a byte order mark.
    pub(crate) fn parse(place: &str, bytes: &[u8]) -> Result<Self, Error> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let first = match first_document(&text) {
            Some(Err(YamlError::NonFiniteFloat { .. })) => first_document(&quote_overflows(&text)),
            first => first,
        };
        let why = match first {
            None | Some(Ok(Value::Null)) => return Ok(Self::default().at(place.to_owned())),
            Some(Ok(Value::Object(map))) => return Ok(Self { place: place.to_owned(), map }),
            Some(Ok(Value::String(_))) => {
                "holds text, not a mapping of fields (is there a stray line or character at the top?)"
                    .to_owned()
            }
            Some(Ok(other)) => format!("holds {}, not a mapping of fields", kind_of(&other)),
            Some(Err(error)) => explain(&error),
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
        self.map.keys().map(String::as_str)
    }

    pub(crate) fn value(&self, field: &str) -> &Value {
        self.map.get(field).unwrap_or(&Value::Null)
    }

    fn as_text<'a>(&self, field: &str, value: &'a Value) -> Result<&'a str, Error> {
        match value {
            Value::Null => Ok(""),
            Value::String(text) => Ok(text),
            other => Err(self.mistyped(field, "text (put it in quotes)", other)),
        }
    }

    pub(crate) fn text(&self, field: &str) -> Result<Option<&str>, Error> {
        Ok(Some(self.as_text(field, self.value(field))?).filter(|text| !text.is_empty()))
    }

    pub(crate) fn required(&self, field: &str) -> Result<&str, Error> {
        self.text(field)?.ok_or_else(|| self.invalid(field, "is missing"))
    }

    pub(crate) fn flag(&self, field: &str) -> Result<bool, Error> {
        match self.value(field) {
            Value::Null => Ok(false),
            Value::Bool(flag) => Ok(*flag),
            other => Err(self.mistyped(field, "true or false, without quotes", other)),
        }
    }

    fn as_section(&self, field: &str, value: &Value) -> Result<Self, Error> {
        let map = match value {
            Value::Null => Map::new(),
            Value::Object(map) => map.clone(),
            other => return Err(self.mistyped(field, "a mapping", other)),
        };
        Ok(Self { place: format!("{}{field}.", self.place), map })
    }

    pub(crate) fn section(&self, field: &str) -> Result<Option<Self>, Error> {
        let value = self.value(field);
        (!value.is_null()).then(|| self.as_section(field, value)).transpose()
    }

    fn each<T>(
        &self,
        field: &str,
        read: impl Fn(&str, &Value) -> Result<T, Error>,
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

fn first_document(text: &str) -> Option<Result<Value, YamlError>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        // The other limits bound the expansion; this one refuses many uses of one anchor.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::read_with_options(&mut text.as_bytes(), options).next()
}

/// To Go, what would overflow a float is text, and kubectl writes it without quotes. A namespace
/// named after the commit `12e4567` is a case.
fn quote_overflows(text: &str) -> String {
    let (mut quoted, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let Event::Scalar(value, ScalarStyle::Plain, ..) = event
            && value.parse().is_ok_and(f64::is_infinite)
            && let Some(range) = span.byte_range()
            && let Some(before) = text.get(copied..range.start)
        {
            quoted.extend([before, "'", &value, "'"]);
            copied = range.end;
        }
    }
    quoted + text.get(copied..).unwrap_or_default()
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

/// Only the scanner's messages are repeated, because the others may quote a token.
fn explain(error: &YamlError) -> String {
    let why = match error.without_snippet() {
        YamlError::ExternalMessage { msg, .. } => format!("is not valid YAML or JSON: {msg}"),
        YamlError::Budget { .. }
        | YamlError::AliasError { .. }
        | YamlError::AliasReplayLimitExceeded { .. }
        | YamlError::AliasReplayStackDepthExceeded { .. } => {
            "is too large or too deep once its aliases are expanded".to_owned()
        }
        _ => "is not valid YAML or JSON".to_owned(),
    };
    match error.location() {
        Some(at) => format!("{why} (line {}, column {})", at.line(), at.column()),
        None => why,
    }
}
