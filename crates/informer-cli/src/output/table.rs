//! `-o table`: a row for each change, with the fields that changed.

use serde_json::value::RawValue;
use unicode_width::UnicodeWidthStr;

use super::change::{Change, DIM, Options};
use super::fields::for_each_changed;
use super::json::Json;
use crate::text::{fit, printable};

/// A longer value is cut; `-o diff` shows it whole.
const VALUE_COLUMNS: usize = 48;
/// A longer path is cut.
const PATH_COLUMNS: usize = 512;
/// The most fields in one row. Any more are only counted.
const FIELD_LIMIT: usize = 1000;
/// On a screen, the fields that get a line of their own before the rest are counted.
const FIELD_LINES: usize = 8;
/// The most that the key column widens, so that one long key does not shift every later row.
const KEY_COLUMNS: usize = 56;

/// The column widths so far. Rows are printed as they arrive, so a column widens at the first cell
/// that needs it.
#[derive(Default)]
pub(super) struct Table {
    has_heading: bool,
    resource_columns: usize,
    key_columns: usize,
}

impl Table {
    pub(super) fn row(&mut self, change: &Change<'_>, time: &str, opts: &Options) -> String {
        let (resource, key) = (printable(change.resource), printable(&change.key));
        self.resource_columns = self.resource_columns.max(resource.width()).max("RESOURCE".len());
        self.key_columns = self.key_columns.max(key.width().min(KEY_COLUMNS));
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_heading, true) {
            let heading = format!(
                "TIME      EVENT     {}CHANGES",
                self.cells("CAUSE", "RESOURCE", "KEY", opts)
            );
            let heading = if heading.len() > opts.columns() {
                heading.trim_end_matches("CHANGES").trim_end()
            } else {
                &heading
            };
            text = format!("{}\n", opts.paint(DIM, heading));
        }
        let cells = self.cells(change.cause.as_str(), &resource, &key, opts);
        let verb = opts.paint(change.style, &format!("{:8}", change.verb));
        text += &format!("{}  {verb}  {cells}", opts.paint(DIM, time));

        let (fields, count) = describe(change, opts);
        let mut in_one_line = fields.join(", ");
        if count > FIELD_LIMIT {
            in_one_line += &format!(", and {} more", count - FIELD_LIMIT);
        }
        if "00:00:00  MODIFIED  ".len() + cells.width() + in_one_line.width() <= opts.columns() {
            text += &in_one_line;
        } else {
            text.truncate(text.trim_end().len());
            for field in fields.iter().take(FIELD_LINES) {
                text += &fit(&format!("\n    {field}"), opts.columns());
            }
            if count > FIELD_LINES {
                text += &format!("\n    and {} more", count - FIELD_LINES);
            }
        }
        format!("{}\n", text.trim_end())
    }

    fn cells(&self, cause: &str, resource: &str, key: &str, opts: &Options) -> String {
        let pad = |cell: &str, columns: usize| {
            format!("{cell}{}", " ".repeat(columns.saturating_sub(cell.width()) + 2))
        };
        let resource =
            if opts.many_resources { pad(resource, self.resource_columns) } else { String::new() };
        format!(
            "{}{resource}{}",
            pad(cause, "initial".len()),
            pad(key, self.key_columns.max("KEY".len()))
        )
    }
}

/// A text for each of the first fields that changed, and how many changed in all.
fn describe(change: &Change<'_>, opts: &Options) -> (Vec<String>, usize) {
    let states = match change.old.map(|_| change.states()) {
        None => return (Vec::new(), 0),
        Some(Err(error)) => return (vec![format!("({error})")], 1),
        Some(Ok(states)) => states,
    };
    let (mut texts, mut count) = (Vec::new(), 0);
    let sides = states.each_ref().map(|state| state.as_deref().map(Into::into));
    let _never_fails = for_each_changed(sides, |field| {
        let show = |value: Option<Json<'_>>| match (value, value.and_then(Json::as_str)) {
            (None, _) => "(none)".to_owned(),
            _ if opts.hides(change, field) => "(hidden)".to_owned(),
            (_, Some(text)) if is_plain(&text) => shorten(&text, VALUE_COLUMNS),
            (Some(value), _) => shorten(&value.one_line(), VALUE_COLUMNS),
        };
        count += 1;
        if count <= FIELD_LIMIT {
            let path = shorten(field.path, PATH_COLUMNS);
            texts.push(format!("{path}: {} → {}", show(field.old), show(field.new)));
        }
        Ok(())
    });
    (texts, count)
}

/// Makes `text` printable and cuts it to `columns`, without copying all of a long text.
fn shorten(text: &str, columns: usize) -> String {
    // Some characters take no column, so the first cut leaves room to spare.
    let start: String = text.chars().take(4 * columns).collect();
    fit(&printable(&start), columns)
}

/// Whether a string reads the same without its quotes.
fn is_plain(text: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "\",()".contains(c);
    !text.is_empty() && !text.contains(is_odd) && serde_json::from_str::<&RawValue>(text).is_err()
}
