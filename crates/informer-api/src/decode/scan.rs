//! Walking the members of a JSON text without parsing their values.

use super::extent::Extent;

/// Walks a complete JSON text. Each method gives `None` where the text is malformed.
pub(super) struct Cursor<'a> {
    json: &'a [u8],
    pub(super) at: usize,
    /// The levels of nesting in the last value.
    pub(super) depth: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(json: &'a [u8]) -> Self {
        Self { json, at: 0, depth: 0 }
    }

    /// Moves to the next byte that is not white space, and returns it.
    pub(super) fn peek(&mut self) -> Option<u8> {
        self.at += self.json[self.at..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        Some(self.json[self.at])
    }

    fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Steps over a value and returns its text.
    pub(super) fn value(&mut self) -> Option<&'a [u8]> {
        self.peek()?;
        let rest = &self.json[self.at..];
        let mut extent = Extent::default();
        let length = extent.feed(rest).filter(|length| *length > 0)?;
        self.at += length;
        self.depth = extent.deepest;
        Some(&rest[..length])
    }

    /// Steps over an object. For each member, `each` gets the name (still escaped) and the offset
    /// of that name, and must step over the value.
    pub(super) fn members(
        &mut self,
        mut each: impl FnMut(&mut Self, &'a [u8], usize) -> Option<()>,
    ) -> Option<()> {
        self.eat(b'{')?;
        if self.eat(b'}').is_some() {
            return Some(());
        }
        loop {
            let name = self.value()?;
            let start = self.at - name.len();
            let name = name.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
            self.eat(b':')?;
            each(self, name, start)?;
            if self.eat(b',').is_none() {
                return self.eat(b'}');
            }
        }
    }
}

/// The same JSON without white space between its tokens.
pub(super) fn compact(json: &[u8]) -> Vec<u8> {
    let (mut in_string, mut escaped) = (false, false);
    let keep = |byte: &u8| {
        let was_escaped = std::mem::replace(&mut escaped, false);
        match byte {
            b'\\' if in_string => escaped = !was_escaped,
            b'"' if !was_escaped => in_string = !in_string,
            _ => {}
        }
        in_string || !byte.is_ascii_whitespace()
    };
    json.iter().copied().filter(keep).collect()
}
