//! `-o table`: a row for each change, with the fields that changed.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::fields::{Field, changed};
use super::text::{fit, printable};
use super::{Change, DIM, Look};

/// A longer value is cut; `-o diff` shows it whole.
const VALUE_COLUMNS: usize = 48;
/// On a screen, the fields that get a line of their own before the rest are counted.
const FIELD_LINES: usize = 8;
/// One long key does not push every later row's fields further than this.
const KEY_COLUMNS: usize = 56;

/// Rows come one at a time, so a column widens when it meets a wider cell.
#[derive(Default)]
pub(super) struct Table {
    has_heading: bool,
    resource_columns: usize,
    key_columns: usize,
}

impl Table {
    pub(super) fn row(&mut self, change: &Change<'_>, time: &str, look: &Look) -> String {
        let (resource, key) = (printable(change.resource), printable(&change.key));
        self.resource_columns = self.resource_columns.max(resource.width()).max("RESOURCE".len());
        self.key_columns = self.key_columns.max(key.width().min(KEY_COLUMNS));
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_heading, true) {
            let heading = format!(
                "TIME      EVENT     {}CHANGES",
                self.cells("CAUSE", "RESOURCE", "KEY", look)
            );
            let heading = if heading.len() > look.columns() {
                heading.trim_end_matches("CHANGES").trim_end()
            } else {
                &heading
            };
            text = format!("{}\n", look.paint(DIM, heading));
        }
        let cells = self.cells(change.cause.as_str(), &resource, &key, look);
        let verb = look.paint(change.style, &format!("{:8}", change.verb));
        text += &format!("{}  {verb}  {cells}", look.paint(DIM, time));

        let fields = describe(change, look);
        let in_one_line = fields.join(", ");
        if "00:00:00  MODIFIED  ".len() + cells.width() + in_one_line.width() <= look.columns() {
            text += &in_one_line;
        } else {
            text.truncate(text.trim_end().len());
            for field in fields.iter().take(FIELD_LINES) {
                text += &fit(&format!("\n    {field}"), look.columns());
            }
            if fields.len() > FIELD_LINES {
                text += &format!("\n    and {} more", fields.len() - FIELD_LINES);
            }
        }
        format!("{}\n", text.trim_end())
    }

    fn cells(&self, cause: &str, resource: &str, key: &str, look: &Look) -> String {
        let pad = |cell: &str, columns: usize| {
            format!("{cell}{}", " ".repeat(columns.saturating_sub(cell.width()) + 2))
        };
        let resource =
            if look.many_resources { pad(resource, self.resource_columns) } else { String::new() };
        format!(
            "{}{resource}{}",
            pad(cause, "initial".len()),
            pad(key, self.key_columns.max("KEY".len()))
        )
    }
}

fn describe(change: &Change<'_>, look: &Look) -> Vec<String> {
    let Some(old) = change.old else { return Vec::new() };
    let (old, new) = match (old.decode(), change.object.decode()) {
        (Ok(old), Ok(new)) => (old, new),
        (Err(error), _) | (_, Err(error)) => return vec![format!("({error})")],
    };
    let line = |field: &Field<'_>| {
        let hidden = look.hides(change, field);
        let show = |value: Option<&Value>| match value {
            None => "(none)".to_owned(),
            Some(_) if hidden => "(hidden)".to_owned(),
            Some(Value::String(text)) if is_plain(text) => fit(&printable(text), VALUE_COLUMNS),
            Some(value) => fit(&printable(&value.to_string()), VALUE_COLUMNS),
        };
        format!("{}: {} → {}", printable(&field.path), show(field.old), show(field.new))
    };
    changed(Some(&old), Some(&new)).iter().map(line).collect()
}

/// Whether a string reads the same without its quotes.
fn is_plain(text: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "\",()".contains(c);
    !text.is_empty() && !text.contains(is_odd) && serde_json::from_str::<Value>(text).is_err()
}
