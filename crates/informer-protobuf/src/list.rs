//! Reads a list's body in pieces, so that a page is never held in memory as a whole.

use bytes::Bytes;

use crate::envelope::{self, MAGIC, RAW, TYPE_META, no_magic};
use crate::error::{Error, damaged, unknown_field};
use crate::object::Unchecked;
use crate::table::Kind;
use crate::value::text;
use crate::wire::{Records, cut_short, varint};

/// The fields of every list.
const METADATA: u32 = 1;
const ITEMS: u32 = 2;

/// Reads a list's body in pieces of at most one item. It does no I/O.
///
/// Ask [`next_length`](Self::next_length) how long the next piece is, and pass that many bytes to
/// [`read`](Self::read). At the end of the body, call [`finish`](Self::finish).
#[derive(Debug, Default)]
pub struct ListReader {
    state: State,
    end: ListEnd,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Magic,
    TypeMeta,
    /// Before the envelope's field that holds the list.
    BeforeList(Kind),
    InList {
        kind: Kind,
        bytes_left: usize,
    },
    /// The envelope's other fields are empty in practice, and are ignored.
    AfterList,
}

/// A list's metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListEnd {
    /// The version of the collection that the list shows.
    pub resource_version: String,
    /// The `continue` token for the next page. It is empty on the last page.
    pub next_page: String,
}

/// The start of a record whose payload is bytes.
struct RecordHead {
    number: u64,
    length: usize,
    payload_length: usize,
}

impl RecordHead {
    fn parse(start: &[u8]) -> Result<Option<Self>, Error> {
        let Some((key, key_length)) = varint(start)? else { return Ok(None) };
        if key & 7 != 2 {
            return Err(damaged("a list has a field of the wrong wire type"));
        }
        Ok(varint(&start[key_length..])?.map(|(payload_length, length)| Self {
            number: key >> 3,
            length: key_length + length,
            payload_length: payload_length.try_into().unwrap_or(usize::MAX),
        }))
    }
}

impl ListReader {
    /// A reader at the start of a body.
    pub fn new() -> Self {
        Self::default()
    }

    /// The length of the piece that begins with `start`, or `None` if `start` is too short to tell.
    /// Twenty bytes are always enough. The length comes from the body, so compare it with a limit
    /// before you allocate for it.
    pub fn next_length(&self, start: &[u8]) -> Result<Option<usize>, Error> {
        if let State::Magic = self.state {
            return Ok(Some(MAGIC.len()));
        }
        let Some(head) = RecordHead::parse(start)? else { return Ok(None) };
        let whole = head.length.saturating_add(head.payload_length);
        match self.state {
            State::BeforeList(_) => Ok(Some(head.length)),
            State::InList { bytes_left, .. } if whole > bytes_left => Err(cut_short()),
            _ => Ok(Some(whole)),
        }
    }

    /// Reads the next piece, and returns it if it is an item.
    pub fn read(&mut self, piece: &Bytes) -> Result<Option<Unchecked>, Error> {
        let mut item = None;
        let out_of_order = || damaged("the fields of a list's envelope are out of order");
        self.state = match self.state {
            State::Magic if piece == MAGIC => State::TypeMeta,
            State::Magic => return Err(no_magic()),
            State::TypeMeta => match Records(piece).next()? {
                Some((TYPE_META, payload)) => {
                    State::BeforeList(envelope::kind(payload.bytes()?, "List")?)
                }
                _ => return Err(out_of_order()),
            },
            State::BeforeList(kind) => {
                let head = RecordHead::parse(piece)?.filter(|head| head.number == u64::from(RAW));
                State::InList { kind, bytes_left: head.ok_or_else(out_of_order)?.payload_length }
            }
            State::InList { kind, bytes_left } => {
                match Records(piece).next()?.ok_or_else(cut_short)? {
                    (METADATA, payload) => self.end = ListEnd::parse(Records(payload.bytes()?))?,
                    (ITEMS, payload) => {
                        item = Some(Unchecked::new(kind, piece.slice_ref(payload.bytes()?)));
                    }
                    (other, _) => return Err(unknown_field("a list", other)),
                }
                let bytes_left = bytes_left.checked_sub(piece.len()).ok_or_else(cut_short)?;
                State::InList { kind, bytes_left }
            }
            // If the list's length is too small, its last items come here. They must not be lost.
            State::AfterList => match Records(piece).next()? {
                Some((TYPE_META | RAW, _)) => return Err(out_of_order()),
                _ => State::AfterList,
            },
        };
        if let State::InList { bytes_left: 0, .. } = self.state {
            self.state = State::AfterList;
        }
        Ok(item)
    }

    /// The list's metadata, or `None` if the body has ended before the list did.
    pub fn finish(self) -> Option<ListEnd> {
        matches!(self.state, State::AfterList).then_some(self.end)
    }
}

impl ListEnd {
    /// The other fields of `ListMeta` are not part of any object, so unknown ones are ignored.
    fn parse(list_meta: Records<'_>) -> Result<Self, Error> {
        let field = |number| list_meta.bytes_of(number).map(|bytes| text(bytes).into_owned());
        Ok(Self { resource_version: field(2)?, next_page: field(3)? })
    }
}
