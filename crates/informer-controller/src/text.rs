//! The forms that text and times have in Events and conditions.

use jiff::Timestamp;

/// Shortens `text` to at most `limit` bytes, of which the last three are dots.
pub(crate) fn cut(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let end = (0..=limit - 3).rfind(|index| text.is_char_boundary(*index));
        text.truncate(end.unwrap_or(0));
        text.push_str("...");
        text.shrink_to_fit();
    }
    text
}

/// The time as Kubernetes' `metav1.Time` writes it.
pub(crate) fn whole_seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}
