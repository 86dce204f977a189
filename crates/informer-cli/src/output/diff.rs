//! `-o diff`: every field that changed, in full.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::fields::changed;
use super::text::printable;
use super::{BOLD, Change, DIM, GREEN, Look, RED};

/// Comparing long texts can be quadratic. After this the diff is coarser, but still right.
const EFFORT: Duration = Duration::from_millis(200);

pub(super) fn block(change: &Change<'_>, time: &str, look: &Look) -> String {
    let subject = printable(&format!("{} {}", change.resource, change.key)).into_owned();
    let (verb, subject) = (look.paint(change.style, change.verb), look.paint(BOLD, &subject));
    let mut text = format!("{} {verb} {subject} ({})\n", look.paint(DIM, time), change.cause);
    let mut line = |tag: ChangeTag, content: &str| {
        let style = match tag {
            ChangeTag::Delete => RED,
            ChangeTag::Insert => GREEN,
            ChangeTag::Equal => DIM,
        };
        text += &look.paint(style, &printable(&format!("{tag} {content}")));
        text.push('\n');
    };
    let states = change
        .old
        .map(|old| old.decode())
        .transpose()
        .and_then(|old| Ok((old, change.object.decode()?)));
    let (old, new) = match states {
        Ok((_, last)) if change.verb == "DELETED" => (Some(last), None),
        Ok((old, new)) => (old, Some(new)),
        Err(error) => {
            line(ChangeTag::Equal, &error.to_string());
            (None, None)
        }
    };
    for field in changed(old.as_ref(), new.as_ref()) {
        let hidden = look.hides(change, &field);
        let [old, new] = [field.old, field.new].map(|value| value.map_or(Some(""), Value::as_str));
        if let (Some(old), Some(new), false) = (old, new, hidden)
            && (old.contains('\n') || new.contains('\n'))
        {
            line(ChangeTag::Equal, &format!("{}:", field.path));
            let lines = TextDiff::configure().timeout(EFFORT).diff_lines(old, new);
            for (number, hunk) in lines.grouped_ops(2).iter().enumerate() {
                if number > 0 {
                    line(ChangeTag::Equal, "  …");
                }
                for edit in hunk.iter().flat_map(|operation| lines.iter_changes(operation)) {
                    let content = edit.value().trim_end_matches('\n').replace('\t', "    ");
                    line(edit.tag(), &format!("  {content}"));
                }
            }
            continue;
        }
        for (tag, value) in [(ChangeTag::Delete, field.old), (ChangeTag::Insert, field.new)] {
            match value {
                Some(_) if hidden => line(tag, &format!("{}: (hidden)", field.path)),
                Some(value) => line(tag, &format!("{}: {value}", field.path)),
                None => {}
            }
        }
    }
    text
}
