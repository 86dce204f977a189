//! Standard output: one record for each change.

mod change;
mod custom_columns;
mod diff;
mod fields;
mod grid;
mod json_line;
mod managers;
mod table;
#[cfg(test)]
mod tests;
mod yaml;

use std::io::{self, Write};

use informer_http::{Cause, Event};

use self::change::{Change, GREEN, Options, RED, YELLOW};
use self::fields::Filter;
use self::grid::Grid;
use self::managers::Writes;
use self::table::Table;
use crate::args::{Args, Format};
use crate::console;
use crate::json::Json;
use crate::text::printable;
use crate::watched::{Held, Watched};

pub(crate) struct Printer {
    format: Format,
    opts: Options,
    changes_only: bool,
    /// With a selector, an object that is added may have existed before.
    has_selector: bool,
    /// How many writes one event from a watch stands for.
    writes_per_event: Writes,
    table: Table,
    grid: Grid,
    /// How many objects were printed without their content, because it is not valid JSON.
    pub(crate) unreadable: usize,
}

impl Printer {
    pub(crate) fn new(args: &Args) -> Self {
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let shows_managed_fields = args.shows_managed_fields();
        let opts = Options {
            colour: console::is_screen(&io::stdout()) && !no_colour,
            columns: || terminal_size::terminal_size_of(io::stdout()).map(|size| size.0.0.into()),
            filter: Filter { ignored: args.ignore.clone(), shows_managed_fields },
            show_secrets: args.show_secrets,
            no_headers: args.no_headers,
            label_columns: args.label_columns.clone(),
            show_labels: args.show_labels,
        };
        let grid = match &args.output {
            Format::CustomColumns(columns) => custom_columns::grid(columns.len()),
            _ => Table::grid(),
        };
        Self {
            format: args.output.clone(),
            opts,
            changes_only: args.changes_only,
            has_selector: args.selector.is_some() || args.field_selector.is_some(),
            writes_per_event: Writes::One,
            table: Table::default(),
            grid,
            unreadable: 0,
        }
    }

    /// From now on an event may stand for several writes. Nothing says when merging ends.
    pub(crate) fn expect_merged_changes(&mut self) {
        self.writes_per_event = Writes::Any;
    }

    /// Prints and flushes an event, if it is a change. `context` goes before the key. The rows of a
    /// first list are held back until [`flush`](Self::flush), so that their columns line up.
    pub(crate) fn print(
        &mut self,
        context: Option<&str>,
        watched: &Watched,
        event: &Event<Held>,
    ) -> io::Result<()> {
        let time = || jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string();
        if event.cause().is_none_or(|cause| self.changes_only && cause == Cause::Initial) {
            return Ok(());
        }
        to_stdout(|out| self.write(out, context, watched, event, time))
    }

    pub(crate) fn holds_rows(&self) -> bool {
        self.grid.holds_rows()
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if self.holds_rows() { to_stdout(|out| self.grid.write(out, &self.opts)) } else { Ok(()) }
    }

    fn write(
        &mut self,
        out: &mut dyn Write,
        context: Option<&str>,
        watched: &Watched,
        event: &Event<Held>,
        time: impl FnOnce() -> String,
    ) -> io::Result<()> {
        let Some(change) = self.change(context, watched, event) else { return Ok(()) };
        let opts = &self.opts;
        if !opts.filter.ignored.is_empty()
            && change.old.is_some()
            && change.sides().is_ok_and(|sides| opts.filter.ignores_all(sides))
        {
            return Ok(());
        }
        if !matches!(self.format, Format::Table | Format::Wide | Format::Name)
            && let Err(error) = change.new_state()
        {
            self.unreadable += 1;
            if !matches!(self.format, Format::Diff) {
                console::note(format!("{}: {error}", change.key));
            }
        }
        let for_people = || change.document(opts, opts.hides_content(&change));
        match &self.format {
            Format::Table | Format::Wide => self.table.add(&mut self.grid, &change, &time(), opts),
            Format::Diff => diff::write(out, &change, &time(), opts)?,
            Format::Json => json_line::write(out, &change, opts)?,
            Format::Name if watched.is_one_of_many => {
                let (key, resource) = (printable(&change.key), printable(&watched.resource));
                writeln!(out, "{} {key} {resource}", change.verb)?;
            }
            Format::Name => writeln!(out, "{} {}", change.verb, printable(&change.key))?,
            Format::Yaml => {
                for_people()
                    .map_or(Ok(()), |object| yaml::write(out, &change, Json::new(&object)))?;
            }
            Format::CustomColumns(columns) => {
                if let Ok(object) = for_people() {
                    custom_columns::add(&mut self.grid, columns, Json::new(&object), opts);
                }
            }
            Format::JsonPath(template) => {
                if let Ok(object) = change.document(opts, false) {
                    let mut lines = WholeLines { out, is_mid_line: false };
                    template.write(&mut lines, Json::new(&object))?;
                    lines.finish()?;
                }
            }
        }
        if change.cause != Cause::Initial || self.grid.is_full() {
            self.grid.write(out, opts)?;
        }
        Ok(())
    }

    fn change<'a>(
        &self,
        context: Option<&str>,
        watched: &'a Watched,
        event: &'a Event<Held>,
    ) -> Option<Change<'a>> {
        let (object, cause) = event.object().zip(event.cause())?;
        let writes = match cause {
            Cause::Watch => Some(self.writes_per_event),
            Cause::Relist => Some(Writes::Any),
            _ => None,
        };
        let (verb, style, old, writes) = match event {
            Event::Added { .. } => {
                let is_creation = writes == Some(Writes::One) && !self.has_selector;
                ("ADDED", GREEN, None, writes.filter(|_| is_creation))
            }
            Event::Modified { old, .. } => ("MODIFIED", YELLOW, Some(&**old), writes),
            _ => ("DELETED", RED, None, None),
        };
        let key = context.map_or_else(
            || object.key().to_string(),
            |context| format!("{context}|{}", object.key()),
        );
        Some(Change {
            verb,
            style,
            cause,
            writes,
            watched,
            key,
            old,
            object,
            states: Default::default(),
        })
    }
}

fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    console::clear_progress();
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    write(&mut stdout).and_then(|()| stdout.flush())
}

/// Ends a record with a line break if it has none, so that the next one starts on its own line.
struct WholeLines<'a> {
    out: &'a mut dyn Write,
    is_mid_line: bool,
}

impl WholeLines<'_> {
    fn finish(self) -> io::Result<()> {
        if self.is_mid_line { writeln!(self.out) } else { Ok(()) }
    }
}

impl Write for WholeLines<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |last| *last != b'\n');
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
