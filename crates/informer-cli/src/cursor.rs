//! Reads an expression from the command line, and points at the place of a mistake.

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// A position in an argument. An error is a message, the argument, and a mark under the position.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { whole: text, rest: text }
    }

    pub(crate) fn rest(&self) -> &'a str {
        self.rest
    }

    pub(crate) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(crate) fn take_char(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    /// Skips `prefix` if it comes next, and returns whether it did.
    pub(crate) fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub(crate) fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    pub(crate) fn take_while(&mut self, mut keep: impl FnMut(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()));
        taken
    }

    pub(crate) fn expect(&mut self, text: &str) -> Result<(), String> {
        if self.skip(text) { Ok(()) } else { Err(self.error(&format!("expected `{text}`"))) }
    }

    pub(crate) fn expect_end(&self) -> Result<(), String> {
        self.peek().map_or(Ok(()), |c| Err(self.error(&format!("unexpected {c:?}"))))
    }

    pub(crate) fn error(&self, message: &str) -> String {
        let column = printable(&self.whole[..self.whole.len() - self.rest.len()]).width();
        format!("{message}\n\n  {}\n  {}^", printable(self.whole), " ".repeat(column))
    }
}
