//! Protobuf's wire format: a message is a sequence of records, each a field number and a payload.

use crate::error::{Error, damaged};

/// The longest varint, in bytes.
const MAX_VARINT: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Varint(u64),
    Fixed64(u64),
    /// No field in the table has this type. A newer server may add one.
    Fixed32,
    Bytes(&'a [u8]),
}

impl<'a> Payload<'a> {
    #[inline]
    pub(crate) fn varint(self) -> Result<u64, Error> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(wrong_type()) }
    }

    #[inline]
    pub(crate) fn bytes(self) -> Result<&'a [u8], Error> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(wrong_type()) }
    }
}

pub(crate) fn wrong_type() -> Error {
    damaged("a field has the wrong wire type")
}

/// The records of a message that have not been read yet.
#[derive(Clone, Copy)]
pub(crate) struct Records<'a>(pub(crate) &'a [u8]);

impl<'a> Records<'a> {
    /// The next record's field number and payload.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<(u32, Payload<'a>)>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = self.varint()?;
        let payload = match key & 7 {
            2 => {
                let length = self.varint()?;
                Payload::Bytes(self.take(length)?)
            }
            0 => Payload::Varint(self.varint()?),
            1 => Payload::Fixed64(self.take(8)?.iter().rfold(0, |n, b| n << 8 | u64::from(*b))),
            5 => self.take(4).map(|_| Payload::Fixed32)?,
            _ => return Err(damaged("a field has an invalid wire type")),
        };
        match u32::try_from(key >> 3) {
            Ok(number @ 1..) => Ok(Some((number, payload))),
            _ => Err(damaged("a field has an invalid number")),
        }
    }

    /// Steps over the records of field `number` that come next.
    #[inline]
    pub(crate) fn skip_all(&mut self, number: u32) -> Result<(), Error> {
        let mut ahead = *self;
        while ahead.next()?.is_some_and(|(next, _)| next == number) {
            *self = ahead;
        }
        Ok(())
    }

    /// The records that were read to get from `self` to `later`.
    #[inline]
    pub(crate) fn until(self, later: Self) -> Self {
        Self(&self.0[..self.0.len() - later.0.len()])
    }

    /// The payload of the first record of field `number`, which is empty if there is none.
    pub(crate) fn bytes_of(mut self, number: u32) -> Result<&'a [u8], Error> {
        while let Some((found, payload)) = self.next()? {
            if found == number {
                return payload.bytes();
            }
        }
        Ok(&self.0[..0])
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, Error> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        let (number, length) = varint(self.0)?.ok_or_else(cut_short)?;
        self.0 = &self.0[length..];
        Ok(number)
    }

    #[inline(always)]
    fn take(&mut self, length: u64) -> Result<&'a [u8], Error> {
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        self.0.split_off(..length).ok_or_else(cut_short)
    }
}

pub(crate) fn cut_short() -> Error {
    damaged("a field is longer than the message that holds it")
}

/// The varint at the start of `bytes` and its length, or `None` if `bytes` ends inside it.
pub(crate) fn varint(bytes: &[u8]) -> Result<Option<(u64, usize)>, Error> {
    let mut number = 0;
    for (index, byte) in bytes.iter().take(MAX_VARINT).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Ok(Some((number, index + 1)));
        }
    }
    if bytes.len() < MAX_VARINT { Ok(None) } else { Err(damaged("a number is too long")) }
}

pub(crate) fn push_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
