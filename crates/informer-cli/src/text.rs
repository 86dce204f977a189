//! Escapes text for a terminal, and truncates it to a width.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Control characters, and those that reorder or break a line.
pub(crate) fn is_unsafe_to_print(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the characters that could control a terminal. It uses JSON's escapes, so compact JSON
/// stays valid.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe_to_print(c) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// Writes `text` like [`printable`], but keeps its line breaks and tabs.
pub(crate) fn write_printable_lines(out: &mut dyn io::Write, text: &str) -> io::Result<()> {
    text.split_inclusive(['\n', '\t']).try_for_each(|part| {
        let line = part.trim_end_matches(['\n', '\t']);
        write!(out, "{}{}", printable(line), &part[line.len()..])
    })
}

/// Makes `text` printable and cuts it to `columns`, without copying all of a long text.
pub(crate) fn shorten(text: &str, columns: usize) -> String {
    // Some characters take no column, so the first cut leaves room to spare.
    let start: String = text.chars().take(4 * columns).collect();
    fit(&printable(&start), columns)
}

/// Cuts text to a number of columns, with an ellipsis if anything is lost.
pub(crate) fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
