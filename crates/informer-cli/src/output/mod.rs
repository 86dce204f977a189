//! Standard output: one record for each change.

mod change;
mod diff;
mod fields;
mod json;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use informer_http::{Error, Event};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::change::Held;
use self::change::{Change, GREEN, Options, RED, YELLOW};
use self::json::without_line_breaks;
use self::table::Table;
use crate::args::{Args, Format};
use crate::console;
use crate::text::printable;

pub(crate) struct Printer {
    format: Format,
    opts: Options,
    table: Table,
    /// How many objects were printed without their content, because it is not valid JSON.
    pub(crate) unreadable: usize,
}

impl Printer {
    pub(crate) fn new(args: &Args) -> Self {
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let opts = Options {
            colour: console::is_screen(&io::stdout()) && !no_colour,
            columns: || terminal_size::terminal_size_of(io::stdout()).map(|size| size.0.0.into()),
            many_resources: args.has_many_resources(),
            show_secrets: args.show_secrets,
        };
        Self { format: args.output, opts, table: Table::default(), unreadable: 0 }
    }

    /// Prints and flushes an event, if it is a change. `context` goes before the key.
    pub(crate) fn print(
        &mut self,
        context: Option<&str>,
        resource: &str,
        event: &Event<Held>,
    ) -> io::Result<()> {
        let time = || jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string();
        if event.object().is_some() {
            console::clear_progress();
        }
        let mut stdout = io::BufWriter::new(io::stdout().lock());
        self.write(&mut stdout, context, resource, event, time).and_then(|()| stdout.flush())
    }

    fn write(
        &mut self,
        out: &mut dyn Write,
        context: Option<&str>,
        resource: &str,
        event: &Event<Held>,
        time: impl FnOnce() -> String,
    ) -> io::Result<()> {
        let (verb, style, old) = match event {
            Event::Added { .. } => ("ADDED", GREEN, None),
            Event::Modified { old, .. } => ("MODIFIED", YELLOW, Some(&**old)),
            Event::Deleted { .. } => ("DELETED", RED, None),
            _ => return Ok(()),
        };
        let Some((object, cause)) = event.object().zip(event.cause()) else { return Ok(()) };
        let key = context.map_or_else(
            || object.key().to_string(),
            |context| format!("{context}|{}", object.key()),
        );
        let change = Change { verb, style, cause, resource, key, old, object };
        match self.format {
            Format::Table => out.write_all(self.table.row(&change, &time(), &self.opts).as_bytes()),
            Format::Diff => {
                let states = change.states().inspect_err(|_| self.unreadable += 1);
                diff::write(out, &change, states, &time(), &self.opts)
            }
            Format::Json => {
                let json = object.decode_as().inspect_err(|_| self.unreadable += 1);
                writeln!(out, "{}", printable(&json_line(&change, json)))
            }
            Format::Name if self.opts.many_resources => {
                writeln!(out, "{verb} {} {}", printable(&change.key), printable(resource))
            }
            Format::Name => writeln!(out, "{verb} {}", printable(&change.key)),
        }
    }
}

fn json_line(change: &Change<'_>, object: Result<Box<RawValue>, Error>) -> String {
    let object = object.inspect_err(|error| console::note(format!("{}: {error}", change.key))).ok();
    format!(
        r#"{{"type":"{}","cause":"{}","resource":{},"key":{},"object":{}}}"#,
        change.verb,
        change.cause,
        Value::from(change.resource),
        Value::from(&*change.key),
        without_line_breaks(object.as_ref().map_or("null", |object| object.get())),
    )
}
