//! Standard output: one record for each change.

mod diff;
mod fields;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod text;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use informer_http::{Cause, Event, Packed};
use serde_json::Value;
use serde_json::value::RawValue;

use self::fields::Field;
use self::table::Table;
use self::text::printable;
use crate::args::{Args, Format};
use crate::console;

/// How the command holds an object.
pub(crate) type Held = Packed<Value>;

const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

struct Change<'a> {
    verb: &'static str,
    style: Style,
    cause: Cause,
    resource: &'a str,
    key: String,
    old: Option<&'a Held>,
    object: &'a Held,
}

struct Look {
    colour: bool,
    /// The width of the screen, asked for each row since it can be resized. `None` in a pipe.
    columns: fn() -> Option<usize>,
    many_resources: bool,
    show_secrets: bool,
}

impl Look {
    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    fn columns(&self) -> usize {
        (self.columns)().unwrap_or(usize::MAX)
    }

    fn hides(&self, change: &Change<'_>, field: &Field<'_>) -> bool {
        !self.show_secrets && change.resource == "secrets" && field.may_hold_a_secret()
    }
}

pub(crate) struct Printer {
    format: Format,
    look: Look,
    table: Table,
}

impl Printer {
    pub(crate) fn new(args: &Args) -> Self {
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let look = Look {
            colour: console::is_screen(&io::stdout()) && !no_colour,
            columns: || terminal_size::terminal_size_of(io::stdout()).map(|size| size.0.0.into()),
            many_resources: args.has_many_resources(),
            show_secrets: args.show_secrets,
        };
        Self { format: args.output, look, table: Table::default() }
    }

    /// Prints and flushes an event, if it is a change. `context` goes before the key.
    pub(crate) fn print(
        &mut self,
        context: Option<&str>,
        resource: &str,
        event: &Event<Held>,
    ) -> io::Result<()> {
        let time = || jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string();
        let Some(record) = self.record(context, resource, event, time) else { return Ok(()) };
        console::clear_progress();
        let mut stdout = io::stdout().lock();
        stdout.write_all(record.as_bytes()).and_then(|()| stdout.flush())
    }

    fn record(
        &mut self,
        context: Option<&str>,
        resource: &str,
        event: &Event<Held>,
        time: impl FnOnce() -> String,
    ) -> Option<String> {
        let (verb, style, old) = match event {
            Event::Added { .. } => ("ADDED", GREEN, None),
            Event::Modified { old, .. } => ("MODIFIED", YELLOW, Some(&**old)),
            Event::Deleted { .. } => ("DELETED", RED, None),
            _ => return None,
        };
        let (object, cause) = (event.object()?, event.cause()?);
        let key = context.map_or_else(
            || object.key().to_string(),
            |context| format!("{context}|{}", object.key()),
        );
        let change = Change { verb, style, cause, resource, key, old, object };
        Some(match self.format {
            Format::Table => self.table.row(&change, &time(), &self.look),
            Format::Diff => diff::block(&change, &time(), &self.look),
            Format::Json => json_line(&change),
            Format::Name if self.look.many_resources => {
                format!("{verb} {} {}\n", printable(&change.key), printable(resource))
            }
            Format::Name => format!("{verb} {}\n", printable(&change.key)),
        })
    }
}

fn json_line(change: &Change<'_>) -> String {
    let object = change.object.decode_as::<Box<RawValue>>();
    let object = object.inspect_err(|error| console::note(format!("{}: {error}", change.key))).ok();
    let line = format!(
        r#"{{"type":"{}","cause":"{}","resource":{},"key":{},"object":{}}}"#,
        change.verb,
        change.cause,
        Value::from(change.resource),
        Value::from(&*change.key),
        // Valid JSON has these only between its tokens, where an escape would not do.
        object.as_ref().map_or("null", |object| object.get()).replace(['\t', '\r', '\n'], ""),
    );
    format!("{}\n", printable(&line))
}
