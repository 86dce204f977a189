//! The template of `-o jsonpath`: text, paths in braces, and `{range …}` up to `{end}`.

use std::io::{self, Write};

use super::path::quoted;
use super::{Node, Path};
use crate::cursor::Cursor;
use crate::json::Json;
use crate::text::write_printable_lines;

/// The most ranges inside each other. This bounds the stack.
const RANGE_LIMIT: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Values(Path),
    Range(Path, Template),
}

impl Template {
    /// Reads the rest of the argument.
    pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Result<Self, String> {
        if !cursor.rest().contains('{') {
            return Err(cursor.error("expected a path in braces, such as {.metadata.name}"));
        }
        Self::parse_within(cursor, 0)
    }

    /// Reads up to the `{end}` of the current range. As in kubectl, the last may be left out.
    fn parse_within(cursor: &mut Cursor<'_>, ranges: usize) -> Result<Self, String> {
        let mut parts = Vec::new();
        loop {
            parts.push(Part::Text(cursor.take_while(|c| c != '{').to_owned()));
            if !cursor.skip("{") {
                return Ok(Self(parts));
            }
            cursor.skip_spaces();
            let start = *cursor;
            match cursor.take_while(char::is_alphabetic) {
                "end" if ranges == 0 => return Err(start.error("this `end` has no `range`")),
                "end" => return close(cursor).map(|()| Self(parts)),
                "range" if ranges == RANGE_LIMIT => return Err(start.error("too many ranges")),
                "range" => {
                    let path = path(cursor, ranges)?;
                    parts.push(Part::Range(path, Self::parse_within(cursor, ranges + 1)?));
                }
                "" if matches!(cursor.peek(), Some('"' | '\'')) => {
                    parts.push(Part::Text(quoted(cursor)?));
                    close(cursor)?;
                }
                _ => {
                    *cursor = start;
                    parts.push(Part::Values(path(cursor, ranges)?));
                }
            }
        }
    }

    pub(crate) fn names_managed_fields(&self) -> bool {
        self.0.iter().any(|part| match part {
            Part::Text(_) => false,
            Part::Values(path) => path.names_managed_fields(),
            Part::Range(path, body) => path.names_managed_fields() || body.names_managed_fields(),
        })
    }

    /// Fills in the template for one object. A path that starts with `.items` is meant for the list
    /// that kubectl prints, so it gets a list of this one object.
    pub(crate) fn write(&self, out: &mut dyn Write, object: Json<'_>) -> io::Result<()> {
        let is_for_list = |part: &Part| match part {
            Part::Text(_) => false,
            Part::Values(path) | Part::Range(path, _) => path.starts_with(&["items"]),
        };
        if self.0.iter().any(is_for_list) {
            let list =
                format!(r#"{{"apiVersion":"v1","kind":"List","items":[{}]}}"#, object.text());
            return self.write_at(out, &Node::new(Json::new(&list)));
        }
        self.write_at(out, &Node::new(object))
    }

    fn write_at(&self, out: &mut dyn Write, current: &Node<'_>) -> io::Result<()> {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => out.write_all(text.as_bytes()),
            Part::Values(path) => {
                path.find(current).iter().enumerate().try_for_each(|(n, value)| {
                    out.write_all(if n == 0 { b"" } else { b" " })?;
                    write_printable_lines(out, &value.json().unquoted())
                })
            }
            Part::Range(path, body) => {
                path.find(current).iter().try_for_each(|item| body.write_at(out, item))
            }
        })
    }
}

/// A path and its closing brace.
fn path(cursor: &mut Cursor<'_>, ranges: usize) -> Result<Path, String> {
    cursor.skip_spaces();
    let start = *cursor;
    let path = Path::parse(cursor)?;
    if ranges == 0 && path.starts_with(&["items"]) && !path.takes_every_item_at(1) {
        return Err(start.error(
            "each object is printed on its own, so there is no list to pick from: \
             use .items[*], or a path in the object such as {.metadata.name}",
        ));
    }
    close(cursor).map(|()| path)
}

fn close(cursor: &mut Cursor<'_>) -> Result<(), String> {
    cursor.skip_spaces();
    cursor.expect("}")
}
