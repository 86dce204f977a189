//! Reads parts of a JSON text in place.
//!
//! A `serde_json::Value` can take a hundred times the memory of its text, and rounds the numbers
//! that do not fit 64 bits. So the command compares and prints the text that the server sent.

use std::borrow::Cow;

use serde_json::Deserializer;
use serde_json::value::RawValue;

/// The text of one valid JSON value, with no space around it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Json<'a>(&'a str);

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(value: &'a RawValue) -> Self {
        Self(value.get())
    }
}

impl<'a> Json<'a> {
    pub(super) fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub(super) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// The content of a string. It is `None` for other values, and for half a surrogate pair.
    pub(super) fn as_str(self) -> Option<Cow<'a, str>> {
        let content = self.0.strip_prefix('"')?.strip_suffix('"')?;
        match content.contains('\\') {
            true => serde_json::from_str::<String>(self.0).ok().map(Cow::Owned),
            false => Some(content.into()),
        }
    }

    /// The items of an array, or the names and values of an object in turn.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.0.strip_prefix(['[', '{']).unwrap_or_default();
        std::iter::from_fn(move || {
            rest = rest.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
            // At the closing bracket this fails, which ends the iteration.
            let item =
                Self::from(Deserializer::from_str(rest).into_iter::<&RawValue>().next()?.ok()?);
            rest = &rest[item.0.len()..];
            Some(item)
        })
    }

    /// The members of an object, in the order of the text. Other values have none.
    pub(super) fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut items = self.items().take_while(move |_| self.is_object());
        std::iter::from_fn(move || {
            let name = items.next()?;
            Some((name.as_str().unwrap_or(name.0.into()), items.next()?))
        })
    }

    /// The value as JSON on one line. A string loses needless escapes, such as Go's for `<`.
    pub(super) fn one_line(self) -> String {
        match self.as_str() {
            Some(text) => serde_json::Value::from(text).to_string(),
            None => without_line_breaks(self.0),
        }
    }
}

/// Removes tabs and line breaks, which valid JSON has only between its tokens.
pub(super) fn without_line_breaks(json: &str) -> String {
    json.replace(['\t', '\r', '\n'], "")
}
