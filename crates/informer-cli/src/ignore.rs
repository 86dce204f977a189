//! The paths of `--ignore`.

use regex::bytes::{Regex, RegexBuilder};

use crate::cursor::Cursor;

/// A path as the table prints it, in which `*` stands for any text.
#[derive(Clone, Debug)]
pub(crate) struct IgnoredPath(Regex);

impl IgnoredPath {
    /// Braces, a first dot and `\.` are allowed too, since kubectl's paths have them.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut cursor = Cursor::new(text);
        let has_braces = cursor.skip("{");
        cursor.skip(".");
        let (mut pattern, mut open) = (String::new(), None);
        loop {
            let at = cursor;
            match cursor.take_char() {
                None if has_braces => return Err(at.error("expected `}`")),
                None => break,
                Some('}') if has_braces => break cursor.expect_end()?,
                Some('\\') if cursor.peek() == Some('.') => {}
                Some('*') => pattern += ".*",
                Some('[') if matches!(cursor.peek(), Some('?' | '\'' | '"' | ']')) => {
                    let expected = "expected `*`, or a name or an index as the table prints it";
                    return Err(cursor.error(expected));
                }
                Some(']') if open.take().is_none() => return Err(at.error("this `]` has no `[`")),
                Some(',') if open.is_none() => {
                    return Err(at.error("repeat --ignore for each path"));
                }
                Some(c) => {
                    open = if c == '[' { Some(at) } else { open };
                    pattern += &regex::escape(c.encode_utf8(&mut [0; 4]));
                }
            }
        }
        if let Some(open) = open {
            return Err(open.error("this `[` is not closed"));
        }
        if pattern.is_empty() || pattern.ends_with('.') {
            return Err(cursor.error("expected a name"));
        }
        let regex = RegexBuilder::new(&format!("(?s)^{pattern}$")).unicode(false).build();
        regex.map(Self).map_err(|_| Cursor::new(text).error("this path is too long"))
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.0.is_match(path.as_bytes())
    }
}
