//! `-o diff`: every field that changed, in full.

use std::io::{self, Write};
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::change::{BOLD, Change, DIM, GREEN, Options, RED};
use super::fields::{Field, for_each_changed};
use super::managers::by;
use crate::secrets::HIDDEN;
use crate::text::printable;

/// Comparing long texts can take quadratic time. After this long the diff is finished quickly, so
/// it may show more lines as changed than it needs to.
const TIME_LIMIT: Duration = Duration::from_millis(200);
/// The most lines, from the first change to the last, that are compared one by one. Comparing takes
/// about 100 bytes for each line, so a longer stretch is shown as removed and added whole.
const LINE_LIMIT: usize = 100_000;
/// How many unchanged lines are shown before and after a change.
const CONTEXT: usize = 2;

/// Writes line by line, because a diff can be far larger than its object.
pub(super) fn write(
    out: &mut dyn Write,
    change: &Change<'_>,
    time: &str,
    opts: &Options,
) -> io::Result<()> {
    let (verb, subject) =
        (opts.paint(change.style, change.verb), opts.paint(BOLD, &change.subject()));
    let managers = change.managers();
    let manager = managers.of_change().map(|name| format!(" {}", by(name))).unwrap_or_default();
    writeln!(out, "{} {verb} {subject} ({}){manager}", opts.paint(DIM, time), change.cause)?;
    let mut lines = Lines { out, opts };
    let mut sides = match change.sides() {
        Ok(sides) => sides,
        Err(error) => return lines.write(ChangeTag::Equal, &[&error.to_string()]),
    };
    if change.verb == "DELETED" {
        sides.reverse();
    }
    for_each_changed(sides, &opts.filter, |field| {
        let manager = managers.of_field(field).map(|name| format!(" ({})", by(name)));
        lines.field(field, &manager.unwrap_or_default(), opts.hides(change, field))
    })
}

struct Lines<'a> {
    out: &'a mut dyn Write,
    opts: &'a Options,
}

impl Lines<'_> {
    fn write(&mut self, tag: ChangeTag, parts: &[&str]) -> io::Result<()> {
        let style = self.opts.style(match tag {
            ChangeTag::Delete => RED,
            ChangeTag::Insert => GREEN,
            ChangeTag::Equal => DIM,
        });
        write!(self.out, "{style}{tag} ")?;
        parts.iter().try_for_each(|part| self.out.write_all(printable(part).as_bytes()))?;
        writeln!(self.out, "{style:#}")
    }

    fn field(&mut self, field: &Field<'_>, manager: &str, hidden: bool) -> io::Result<()> {
        if let [Some(old), Some(new)] =
            [field.old, field.new].map(|side| side.map_or(Some("".into()), |value| value.as_str()))
            && (old.contains('\n') || new.contains('\n'))
            && !hidden
        {
            self.write(ChangeTag::Equal, &[field.path, manager, ":"])?;
            return self.changed_lines(&old, &new);
        }
        for (tag, value) in [(ChangeTag::Delete, field.old), (ChangeTag::Insert, field.new)] {
            let manager = if tag == ChangeTag::Insert { manager } else { "" };
            match value {
                Some(_) if hidden => self.write(tag, &[field.path, ": ", HIDDEN, manager])?,
                Some(value) => self.write(tag, &[field.path, ": ", &value.one_line(), manager])?,
                None => {}
            }
        }
        Ok(())
    }

    fn changed_lines(&mut self, old: &str, new: &str) -> io::Result<()> {
        let mut line = |tag, line: &str| {
            self.write(tag, &["  ", &line.trim_end_matches('\n').replace('\t', "    ")])
        };
        let [mut old, mut new] = without_equal_ends(old, new).map(lines);
        if old.clone().count().max(new.clone().count()) > LINE_LIMIT {
            old.try_for_each(|text| line(ChangeTag::Delete, text))?;
            return new.try_for_each(|text| line(ChangeTag::Insert, text));
        }
        let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
        let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_slices(&old, &new);
        for (number, hunk) in diff.grouped_ops(CONTEXT).iter().enumerate() {
            if number > 0 {
                line(ChangeTag::Equal, "…")?;
            }
            for edit in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
                line(edit.tag(), edit.value())?;
            }
        }
        Ok(())
    }
}

fn lines(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.split_inclusive('\n')
}

/// Cuts off the lines that both texts start and end with, apart from those shown as context.
fn without_equal_ends<'a>(old: &'a str, new: &'a str) -> [&'a str; 2] {
    fn bytes_to_cut<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> usize {
        let equal = pairs.take_while(|(old, new)| old == new);
        let count = equal.clone().count().saturating_sub(CONTEXT);
        equal.take(count).map(|(line, _)| line.len()).sum()
    }
    let start = bytes_to_cut(lines(old).zip(lines(new)));
    let (old, new) = (&old[start..], &new[start..]);
    let end = bytes_to_cut(lines(old).rev().zip(lines(new).rev()));
    [old, new].map(|text| &text[..text.len() - end])
}
