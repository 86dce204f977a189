//! Finding the end of a JSON value without parsing it.
//!
//! Only brackets and strings are followed, with no recursion, so any depth is safe. What is
//! inside a value is checked by whoever decodes it.

use memchr::memchr2;
use wide::u8x16;

const BLOCK: usize = 64;

/// Finds the end of one value that may arrive in pieces.
#[derive(Default)]
pub(super) struct Extent {
    shape: Option<Shape>,
    depth: usize,
    pub(super) deepest: usize,
    in_string: bool,
    /// The next byte follows a backslash.
    escaped: bool,
}

#[derive(Clone, Copy)]
enum Shape {
    Container,
    String,
    /// A number or a literal, which ends before the byte that follows it.
    Bare,
}

impl Extent {
    /// Scans the next piece. The first piece must begin with the value's first byte. If the value
    /// ends in this piece, returns how many of the piece's bytes belong to it.
    pub(super) fn feed(&mut self, piece: &[u8]) -> Option<usize> {
        let is_first = self.shape.is_none();
        let shape = self.shape.unwrap_or(match piece.first()? {
            b'{' | b'[' => Shape::Container,
            b'"' => Shape::String,
            _ => Shape::Bare,
        });
        self.shape = Some(shape);
        match shape {
            Shape::Container => self.container(piece),
            Shape::String => self.string(piece, usize::from(is_first)),
            // A bare value ends at any byte that the scan of a container acts on. That way, walking
            // an object member by member ends at the same offset as scanning it whole.
            Shape::Bare => {
                let is_delimiter = |byte: &u8| br#",[]{}"\"#.contains(byte);
                piece.iter().position(|byte| is_delimiter(byte) || byte.is_ascii_whitespace())
            }
        }
    }

    fn string(&mut self, piece: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += usize::from(std::mem::take(&mut self.escaped));
            at += memchr2(b'"', b'\\', &piece[at..])? + 1;
            if piece[at - 1] == b'"' {
                return Some(at);
            }
            self.escaped = true;
            if at == piece.len() {
                return None;
            }
        }
    }

    fn container(&mut self, piece: &[u8]) -> Option<usize> {
        let (blocks, tail) = piece.as_chunks::<BLOCK>();
        for (number, block) in blocks.iter().enumerate() {
            if let Some(end) = self.block(block, BLOCK) {
                return Some(number * BLOCK + end);
            }
        }
        if tail.is_empty() {
            return None;
        }
        let mut padded = [b' '; BLOCK];
        padded[..tail.len()].copy_from_slice(tail);
        self.block(&padded, tail.len()).map(|end| blocks.len() * BLOCK + end)
    }

    /// Scans a block's first `length` bytes at once, using masks with one bit for each byte. That
    /// is several times quicker than a loop over the bytes, which mispredicts a branch at every
    /// short string.
    #[inline]
    fn block(&mut self, block: &[u8; BLOCK], length: usize) -> Option<usize> {
        let [mut quotes, mut backslashes, mut openers, mut closers] = [0u64; 4];
        for (number, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
            let bytes = u8x16::new(*bytes);
            // Square and curly brackets differ in this one bit.
            let folded = bytes | u8x16::splat(0x20);
            let find = |among: u8x16, byte| {
                (among.cmp_eq(u8x16::splat(byte)).move_mask() as u64) << (16 * number)
            };
            quotes |= find(bytes, b'"');
            backslashes |= find(bytes, b'\\');
            openers |= find(folded, b'{');
            closers |= find(folded, b'}');
        }

        let mut escaped = u64::from(std::mem::take(&mut self.escaped));
        while backslashes & !escaped != 0 {
            let at = (backslashes & !escaped).trailing_zeros();
            backslashes ^= 1 << at;
            escaped |= 2 << at;
            self.escaped = at as usize == length - 1;
        }

        // A byte is in a string if the number of unescaped quotes up to it is odd.
        let mut strings = (quotes & !escaped) ^ u64::from(self.in_string);
        for shift in [1, 2, 4, 8, 16, 32] {
            strings ^= strings << shift;
        }
        self.in_string = strings >> 63 == 1;

        let mut brackets = (openers | closers) & !strings;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            brackets &= brackets - 1;
            self.depth = self.depth + 2 * (openers >> at & 1) as usize - 1;
            self.deepest = self.deepest.max(self.depth);
            if self.depth == 0 {
                return Some(at as usize + 1);
            }
        }
        None
    }
}
