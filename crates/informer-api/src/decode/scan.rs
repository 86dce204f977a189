//! Finding the extent of JSON values without parsing them.
//!
//! Only brackets and strings are followed, with no recursion, so any depth is safe. What is
//! inside a value is checked by whoever decodes it.

use memchr::memchr2;

/// Finds the end of one value that may arrive in pieces.
#[derive(Default)]
pub(super) struct Extent {
    depth: usize,
    deepest: usize,
    in_string: bool,
    /// The last piece ended on a backslash in a string.
    escaped: bool,
}

impl Extent {
    /// Takes the next piece, the first of which starts at the value. Returns how many of its
    /// bytes complete the value, if it does.
    pub(super) fn feed(&mut self, piece: &[u8]) -> Option<usize> {
        let mut at = usize::from(!piece.is_empty() && std::mem::take(&mut self.escaped));
        loop {
            if self.in_string {
                at += string_stop(piece.get(at..)?)? + 1;
                if piece[at - 1] == b'\\' {
                    self.escaped = at == piece.len();
                    at += 1;
                    continue;
                }
                self.in_string = false;
            } else {
                let byte = *piece.get(at)?;
                at += 1;
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => {
                        self.depth += 1;
                        self.deepest = self.deepest.max(self.depth);
                    }
                    b'}' | b']' if self.depth > 0 => self.depth -= 1,
                    // A number or a literal ends before the byte that follows it.
                    b'}' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 => {
                        return Some(at - 1);
                    }
                    _ => continue,
                }
            }
            if self.depth == 0 && !self.in_string {
                return Some(at);
            }
        }
    }
}

/// The next quote or backslash. Most strings are short, and for those a word at a time is faster
/// than setting up a vector search.
fn string_stop(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut at = 0;
    while let Some(word) = text[at..].first_chunk::<8>().filter(|_| at < 32) {
        let word = u64::from_le_bytes(*word);
        let zeroes = |x: u64| x.wrapping_sub(ONES) & !x & (ONES << 7);
        let stops =
            zeroes(word ^ (ONES * u64::from(b'"'))) | zeroes(word ^ (ONES * u64::from(b'\\')));
        if stops != 0 {
            return Some(at + stops.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + memchr2(b'"', b'\\', &text[at..])?)
}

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

    /// Steps over an object. For each member, `each` gets the name as written and the offset of
    /// that name, and must step over the value.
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
