//! `-o yaml`: a document for each change, with a comment that says what happened.

use std::fmt;
use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_saphyr::DoubleQuoted;

use super::change::Change;
use super::managers::by;
use crate::json::{DEPTH_LIMIT, Json};
use crate::text::{is_unsafe_to_print, write_printable_lines};

/// Writes straight from the JSON text, without building a tree of values.
pub(super) fn write(out: &mut dyn Write, change: &Change<'_>, object: Json<'_>) -> io::Result<()> {
    let manager = change.managers().of_change().map(|name| format!(" {}", by(name)));
    let (subject, manager) = (change.subject(), manager.unwrap_or_default());
    writeln!(out, "---\n# {} {subject} ({}){manager}", change.verb, change.cause)?;
    let mut printable = Printable { out, failure: None };
    // A long text stays on one line, so that it can be searched for.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    let object = Yaml { json: object, depth: 0 };
    let written = serde_saphyr::to_fmt_writer_with_options(&mut printable, &object, options);
    written
        .map_err(|error| printable.failure.unwrap_or_else(|| io::Error::other(error.to_string())))
}

struct Yaml<'a> {
    json: Json<'a>,
    depth: usize,
}

impl Serialize for Yaml<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (json, text) = (self.json, self.json.text());
        let part = |json| Self { json, depth: self.depth + 1 };
        if json.is_object() && self.depth < DEPTH_LIMIT {
            let mut members: Vec<_> = json.members().collect();
            members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let mut map = serializer.serialize_map(Some(members.len()))?;
            for (name, value) in members {
                map.serialize_entry(&Text(&name), &part(value))?;
            }
            map.end()
        } else if json.is_array() && self.depth < DEPTH_LIMIT {
            let mut items = serializer.serialize_seq(Some(json.items().count()))?;
            json.items().try_for_each(|item| items.serialize_element(&part(item)))?;
            items.end()
        } else if json == Json::NULL {
            serializer.serialize_unit()
        } else if let Ok(value) = text.parse() {
            serializer.serialize_bool(value)
        } else if let Ok(number) = text.parse() {
            serializer.serialize_i128(number)
        } else if let Some(number) = text.parse::<f64>().ok().filter(|it| it.is_finite()) {
            serializer.serialize_f64(number)
        } else {
            Text(&json.unquoted()).serialize(serializer)
        }
    }
}

struct Text<'a>(&'a str);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // An escape keeps its meaning only between double quotes.
        let has_escapes = self.0.contains(|c| c != '\n' && is_unsafe_to_print(c));
        // Many readers follow YAML 1.1, which has dates and reads 1:30 as a number.
        let looks_like_time = self.0.starts_with(|c: char| c.is_ascii_digit())
            && self.0.chars().all(|c| c.is_ascii_digit() || "-+:._ TtZ".contains(c));
        // `<<` and `=` have a meaning there too, and a block that is all line breaks loses one.
        let is_special = matches!(self.0, "<<" | "=") || self.0.starts_with('\n');
        if has_escapes || looks_like_time || is_special {
            DoubleQuoted(self.0).serialize(serializer)
        } else {
            serializer.serialize_str(self.0)
        }
    }
}

/// Escapes the characters that YAML allows and that could control a terminal.
struct Printable<'a> {
    out: &'a mut dyn Write,
    /// Kept because a closed pipe must be told from other failures.
    failure: Option<io::Error>,
}

impl fmt::Write for Printable<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        write_printable_lines(self.out, text).map_err(|error| {
            self.failure = Some(error);
            fmt::Error
        })
    }
}
