//! `-o table` and `-o wide`: a row for each change, with the fields that changed.

use anstyle::Style;
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::change::{Change, DIM, Options};
use super::fields::for_each_changed;
use super::grid::{Grid, Row};
use super::managers::{Managers, by};
use crate::json::Json;
use crate::jsonpath::Node;
use crate::secrets::HIDDEN;
use crate::text::{printable, shorten};

/// A longer value is cut; `-o diff` shows it whole.
const VALUE_COLUMNS: usize = 48;
/// A longer path is cut.
const PATH_COLUMNS: usize = 512;
/// A longer cell of a CRD's printer column is cut.
const CELL_COLUMNS: usize = 200;
/// The most fields in one row. Any more are only counted.
const FIELD_LIMIT: usize = 1000;

/// The columns that the first row has decided on.
#[derive(Default)]
pub(super) struct Table {
    /// The headings of the printer columns. Other resources show theirs as `HEADING=value`.
    printer_headings: Vec<String>,
}

impl Table {
    pub(super) fn grid() -> Grid {
        Grid::new(2, 56, ["00:00:00", "MODIFIED", "initial"].map(str::len).into())
    }

    pub(super) fn add(&mut self, grid: &mut Grid, change: &Change<'_>, time: &str, opts: &Options) {
        let watched = change.watched;
        let headings = || watched.columns.iter().map(|column| &column.heading);
        if !grid.has_rows() && !watched.is_one_of_many {
            self.printer_headings = headings().cloned().collect();
        }
        if !grid.has_rows() && !opts.no_headers {
            grid.push(self.heading(watched.is_one_of_many, opts));
        }
        let mut cells = vec![change.cause.to_string()];
        cells.extend(watched.is_one_of_many.then(|| printable(&watched.resource).into_owned()));
        cells.push(printable(&change.key).into_owned());
        let mut row = Row::default();
        let values = printer_cells(change);
        if headings().eq(&self.printer_headings) {
            cells.extend(values);
        } else {
            cells.extend(self.printer_headings.iter().map(|_| String::new()));
            let filled = headings().zip(values).filter(|(_, value)| !value.is_empty());
            row.remarks.extend(filled.map(|(heading, value)| format!("{heading}={value}")));
        }
        cells.extend(label_cells(change, opts));
        row.cells = vec![(DIM, time.to_owned()), (change.style, change.verb.to_owned())];
        row.cells.extend(cells.into_iter().map(|cell| (Style::new(), cell)));
        let managers = change.managers();
        row.remarks.extend(managers.of_change().map(by));
        (row.fields, row.field_count) = describe(change, &managers, opts);
        grid.push(row);
    }

    fn heading(&self, has_resource: bool, opts: &Options) -> Row {
        let fixed =
            ["TIME", "EVENT", "CAUSE"].into_iter().chain(has_resource.then_some("RESOURCE"));
        let mut cells: Vec<String> = fixed.chain(["KEY"]).map(str::to_owned).collect();
        cells.extend(self.printer_headings.iter().cloned());
        let without_prefix = opts.label_columns.iter().filter_map(|label| label.rsplit('/').next());
        cells.extend(without_prefix.map(|name| printable(&name.to_uppercase()).into_owned()));
        cells.extend(opts.show_labels.then(|| "LABELS".to_owned()));
        let cells = cells.into_iter().map(|cell| (DIM, cell)).collect();
        Row { cells, last_heading: Some("CHANGES".to_owned()), ..Row::default() }
    }
}

fn printer_cells(change: &Change<'_>) -> Vec<String> {
    let columns = &change.watched.columns;
    if columns.is_empty() {
        return Vec::new();
    }
    let object = change.new_state().unwrap_or(Json::NULL);
    let (object, now) = (Node::new(object), Timestamp::now());
    let cells = columns.iter().map(|column| column.cell(&object, now).unwrap_or_default());
    cells.map(|cell| shorten(&cell, CELL_COLUMNS)).collect()
}

fn label_cells(change: &Change<'_>, opts: &Options) -> Vec<String> {
    let header = change.object.header();
    let value = |label: &String| printable(header.label(label).unwrap_or_default()).into_owned();
    let all = opts.show_labels.then(|| {
        let pairs: Vec<_> =
            header.labels().map(|(name, value)| format!("{name}={value}")).collect();
        if pairs.is_empty() {
            "<none>".to_owned()
        } else {
            printable(&pairs.join(",")).into_owned()
        }
    });
    opts.label_columns.iter().map(value).chain(all).collect()
}

/// A text for each of the first fields that changed, and how many changed in all.
fn describe(change: &Change<'_>, managers: &Managers<'_>, opts: &Options) -> (Vec<String>, usize) {
    let sides = match change.old.map(|_| change.sides()) {
        None => return (Vec::new(), 0),
        Some(Err(error)) => return (vec![format!("({})", printable(&error.to_string()))], 1),
        Some(Ok(sides)) => sides,
    };
    let (mut texts, mut count) = (Vec::new(), 0);
    let _never_fails = for_each_changed(sides, &opts.filter, |field| {
        let show = |value: Option<Json<'_>>| match (value, value.and_then(Json::as_str)) {
            (None, _) => "(none)".to_owned(),
            _ if opts.hides(change, field) => HIDDEN.to_owned(),
            (_, Some(text)) if is_plain(&text) => shorten(&text, VALUE_COLUMNS),
            (Some(value), _) => shorten(&value.one_line(), VALUE_COLUMNS),
        };
        count += 1;
        if count <= FIELD_LIMIT {
            let path = shorten(field.path, PATH_COLUMNS);
            let manager = managers.of_field(field).map(|name| format!(" ({})", by(name)));
            let (old, new) = (show(field.old), show(field.new));
            texts.push(format!("{path}: {old} → {new}{}", manager.unwrap_or_default()));
        }
        Ok(())
    });
    (texts, count)
}

/// Whether a string reads the same without its quotes.
fn is_plain(text: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "\",()".contains(c);
    !text.is_empty() && !text.contains(is_odd) && serde_json::from_str::<&RawValue>(text).is_err()
}
