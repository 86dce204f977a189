//! `-o json`: one line for each change.

use std::io::{self, Write};

use serde_json::Value;

use super::change::{Change, Options};
use super::fields::for_each_changed;
use crate::json::without_line_breaks;
use crate::text::printable;

/// Writes piece by piece, because the list of changes can be far larger than its object.
pub(super) fn write(out: &mut dyn Write, change: &Change<'_>, opts: &Options) -> io::Result<()> {
    write!(out, r#"{{"type":"{}","cause":"{}""#, change.verb, change.cause)?;
    write!(
        out,
        r#","resource":{},"key":{}"#,
        string(&change.watched.resource),
        string(&change.key)
    )?;
    member(out, "object", Some(&change.json(opts).unwrap_or("null".into())))?;
    let managers = change.managers();
    member(out, "manager", managers.of_change().map(string).as_deref())?;
    if let Ok(sides @ [Some(_), _]) = change.sides() {
        write!(out, r#","changes":["#)?;
        let mut comma = "";
        for_each_changed(sides, &opts.filter, |field| {
            write!(
                out,
                r#"{}{{"path":{}"#,
                std::mem::replace(&mut comma, ","),
                string(field.path)
            )?;
            member(out, "old", field.old.map(|value| value.text()))?;
            member(out, "new", field.new.map(|value| value.text()))?;
            member(out, "manager", managers.of_field(field).map(string).as_deref())?;
            write!(out, "}}")
        })?;
        write!(out, "]")?;
    }
    writeln!(out, "}}")
}

fn string(text: &str) -> String {
    printable(&Value::from(text).to_string()).into_owned()
}

/// Writes a member that is not the first of its object, if it has a value.
fn member(out: &mut dyn Write, name: &str, json: Option<&str>) -> io::Result<()> {
    json.map_or(Ok(()), |json| {
        write!(out, r#","{name}":{}"#, printable(&without_line_breaks(json)))
    })
}
