//! Aligns rows in columns, without knowing the rows that are still to come.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::change::Options;
use crate::text::fit;

/// The most rows, and the most bytes of them, that are held back to be aligned with each other.
const HELD_ROWS: usize = 500;
const HELD_BYTES: usize = 1 << 20;
/// On a screen, the fields that get a line of their own before the rest are counted.
const FIELD_LINES: usize = 8;

/// All of its text is printable.
#[derive(Default)]
pub(super) struct Row {
    pub(super) cells: Vec<(Style, String)>,
    /// Text that follows the cells and is not aligned.
    pub(super) remarks: Vec<String>,
    /// The first fields that changed, and how many changed in all.
    pub(super) fields: Vec<String>,
    pub(super) field_count: usize,
    /// A heading that follows the cells if the screen has room for it.
    pub(super) last_heading: Option<String>,
}

/// A column widens at the first cell that needs it, and never narrows.
pub(super) struct Grid {
    /// The spaces between two columns.
    gap: usize,
    /// The most that a column widens, so that one long cell does not shift every later row.
    widest: usize,
    widths: Vec<usize>,
    held: Vec<Row>,
    held_bytes: usize,
    has_rows: bool,
}

impl Grid {
    /// `widths` are the least widths of the first columns.
    pub(super) fn new(gap: usize, widest: usize, widths: Vec<usize>) -> Self {
        Self { gap, widest, widths, held: Vec::new(), held_bytes: 0, has_rows: false }
    }

    pub(super) fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub(super) fn holds_rows(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.held.len() >= HELD_ROWS || self.held_bytes >= HELD_BYTES
    }

    pub(super) fn push(&mut self, row: Row) {
        self.widths.resize(self.widths.len().max(row.cells.len()), 0);
        for ((_, cell), width) in row.cells.iter().zip(&mut self.widths) {
            *width = cell.width().min(self.widest).max(*width);
            self.held_bytes += cell.len();
        }
        self.held.push(row);
        self.has_rows = true;
    }

    pub(super) fn write(&mut self, out: &mut dyn Write, opts: &Options) -> io::Result<()> {
        self.held_bytes = 0;
        let rows = std::mem::take(&mut self.held);
        rows.iter().try_for_each(|row| writeln!(out, "{}", self.line(row, opts).trim_end()))
    }

    fn line(&self, row: &Row, opts: &Options) -> String {
        let (mut text, mut used, screen) = (String::new(), 0, opts.columns());
        let remarks = row.remarks.iter().map(|remark| (Style::new(), remark, 0));
        let cells =
            row.cells.iter().zip(&self.widths).map(|((style, cell), width)| (*style, cell, *width));
        for (style, cell, width) in cells.chain(remarks) {
            let padding = width.saturating_sub(cell.width()) + self.gap;
            text.extend([opts.paint(style, cell), " ".repeat(padding)]);
            used += cell.width() + padding;
        }
        if let Some(heading) = row.last_heading.as_ref().filter(|it| used + it.len() <= screen) {
            text += &opts.paint(row.cells[0].0, heading);
        }
        let mut in_one_line = row.fields.join(", ");
        if row.field_count > row.fields.len() {
            in_one_line += &format!(", and {} more", row.field_count - row.fields.len());
        }
        if used + in_one_line.width() <= screen {
            return text + &in_one_line;
        }
        text.truncate(text.trim_end().len());
        for field in row.fields.iter().take(FIELD_LINES) {
            text += &fit(&format!("\n    {field}"), screen);
        }
        if row.field_count > FIELD_LINES {
            text += &format!("\n    and {} more", row.field_count - FIELD_LINES);
        }
        text
    }
}
