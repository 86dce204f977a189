//! Reads parts of a JSON text in place.
//!
//! A `serde_json::Value` can take a hundred times the memory of its text, and rounds the numbers
//! that do not fit 64 bits. So the command compares and prints the text that the server sent.

use std::borrow::Cow;

use serde_json::Deserializer;
use serde_json::value::RawValue;

/// Anything deeper is handled as one value. This bounds the stack, and how often text is reread.
pub(crate) const DEPTH_LIMIT: usize = 100;

/// The text of one valid JSON value, with no space around it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Json<'a>(&'a str);

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(value: &'a RawValue) -> Self {
        Self(value.get())
    }
}

impl<'a> Json<'a> {
    pub(crate) const NULL: Self = Self("null");

    /// `text` must be valid JSON, with no space around it.
    pub(crate) fn new(text: &'a str) -> Self {
        Self(text)
    }

    pub(crate) fn text(self) -> &'a str {
        self.0
    }

    pub(crate) fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub(crate) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// The content of a string. It is `None` for other values, and for half a surrogate pair.
    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        let content = self.0.strip_prefix('"')?.strip_suffix('"')?;
        match content.contains('\\') {
            true => serde_json::from_str::<String>(self.0).ok().map(Cow::Owned),
            false => Some(content.into()),
        }
    }

    /// The items of an array, or the names and values of an object in turn.
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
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
    pub(crate) fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut items = self.items().take_while(move |_| self.is_object());
        std::iter::from_fn(move || {
            let name = items.next()?;
            Some((name.as_str().unwrap_or(name.0.into()), items.next()?))
        })
    }

    /// The member of an object that has this name.
    pub(crate) fn get(self, name: &str) -> Option<Self> {
        Some(self.members().find(|member| member.0 == name)?.1)
    }

    /// The content of a member that is a string.
    pub(crate) fn get_str(self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.as_str()
    }

    /// The text of an object, with each value replaced by the result of `replace`, or left out if
    /// that is `None`. Other values are copied.
    pub(crate) fn with_members(
        self,
        mut replace: impl FnMut(&str, Self) -> Option<Cow<'a, str>>,
    ) -> String {
        if !self.is_object() {
            return self.0.to_owned();
        }
        let (mut text, mut items) = ("{".to_owned(), self.items());
        while let Some((name, value)) = items.next().zip(items.next()) {
            if let Some(value) = replace(&name.as_str().unwrap_or_default(), value) {
                text.extend([if text.len() > 1 { "," } else { "" }, name.0, ":", &value]);
            }
        }
        text + "}"
    }

    /// The content of a string, and any other value as JSON on one line.
    pub(crate) fn unquoted(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_else(|| without_line_breaks(self.0).into())
    }

    /// The value as JSON on one line. A string loses needless escapes, such as Go's for `<`.
    pub(crate) fn one_line(self) -> String {
        match self.as_str() {
            Some(text) => serde_json::Value::from(text).to_string(),
            None => without_line_breaks(self.0),
        }
    }
}

/// Removes tabs and line breaks, which valid JSON has only between its tokens.
pub(crate) fn without_line_breaks(json: &str) -> String {
    json.replace(['\t', '\r', '\n'], "")
}
