//! Splits a body into JSON values or pieces of protobuf, holding one in memory at a time.

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use informer_core::{Error, ErrorKind};
use memchr::memchr;

use super::extent::Extent;
use super::scan::compact;
use crate::failure::error_from_response;
use crate::limits::exceeded;
use crate::transport::Body;

pub(super) struct Frames {
    body: Body,
    chunk: Bytes,
    limit: usize,
}

impl Frames {
    pub(super) fn new(body: Body, limit: usize) -> Self {
        Self { body: body.fuse().boxed(), chunk: Bytes::new(), limit }
    }

    /// Makes sure that an answer starts like JSON, and is not, say, a proxy's login page.
    pub(super) async fn expect_json(&mut self) -> Result<(), Error> {
        if self.peek().await?.is_none_or(|byte| byte == b'{') {
            return Ok(());
        }
        let page = if self.chunk.starts_with(b"<") { &self.chunk[..] } else { b"it is not shown" };
        let message =
            format!("the answer is not JSON: {}", error_from_response(200, None, page).message());
        Err(Error::new(ErrorKind::Undecodable, message).with_code(200))
    }

    /// The next byte that is not white space, or `None` at the end of the body.
    pub(super) async fn peek(&mut self) -> Result<Option<u8>, Error> {
        let mut skipped = 0;
        loop {
            let blank = self.chunk.len() - self.chunk.trim_ascii_start().len();
            self.chunk.advance(blank);
            skipped += blank;
            self.check_size(skipped)?;
            if let Some(byte) = self.chunk.first() {
                return Ok(Some(*byte));
            }
            match self.body.next().await {
                Some(chunk) => self.chunk = chunk?,
                None => return Ok(None),
            }
        }
    }

    /// Steps over `byte` if it comes next.
    pub(super) async fn eat(&mut self, byte: u8) -> Result<bool, Error> {
        let found = self.peek().await?.ok_or_else(truncated)? == byte;
        self.chunk.advance(usize::from(found));
        Ok(found)
    }

    pub(super) async fn expect(&mut self, byte: u8) -> Result<(), Error> {
        if self.eat(byte).await? { Ok(()) } else { Err(malformed()) }
    }

    /// The next value, with no line breaks in it. One that lies within a chunk is not copied.
    pub(super) async fn value(&mut self, layout: Lines) -> Result<Bytes, Error> {
        self.peek().await?.ok_or_else(truncated)?;
        let mut extent = Extent::default();
        let mut gathered = Vec::new();
        let mut indented = false;
        let value = loop {
            let end = extent.feed(&self.chunk);
            let piece = self.chunk.split_to(end.unwrap_or(self.chunk.len()));
            self.check_size(gathered.len() + piece.len())?;
            if !indented && let Some(at) = memchr(b'\n', &piece) {
                // Indented JSON breaks its line right after the opening bracket. Any other break
                // means a damaged event, whose brackets might never close.
                if layout == Lines::OneEach && gathered.len() + at > "{\r".len() {
                    return Err(malformed());
                }
                indented = true;
            }
            if end.is_some() && gathered.is_empty() {
                break piece;
            }
            gathered.extend_from_slice(&piece);
            if end.is_some() {
                break gathered.into();
            }
            self.chunk = self.body.next().await.ok_or_else(truncated)??;
        };
        match value.is_empty() {
            true => Err(malformed()),
            false if indented => Ok(compact(&value).into()),
            false => Ok(value),
        }
    }

    /// If the current chunk holds the rest of the line, passes that to `read` and steps over as
    /// many bytes as `read` says it used. This fast path avoids the extra scan that `value` needs
    /// to find where a value ends.
    pub(super) fn read_line<R>(
        &mut self,
        read: impl Fn(&Bytes) -> Option<(R, usize)>,
    ) -> Option<R> {
        let end = memchr(b'\n', &self.chunk).filter(|end| *end <= self.limit)?;
        let (result, length) = read(&self.chunk.slice(..end))?;
        self.chunk.advance(length);
        Some(result)
    }

    /// The next piece of a binary body, or `None` at its end. `length` is given the piece's first
    /// bytes, and more of them until it can tell. A piece that lies within a chunk is not copied.
    pub(super) async fn piece(
        &mut self,
        length: impl Fn(&[u8]) -> Result<Option<usize>, Error>,
    ) -> Result<Option<Bytes>, Error> {
        let length = loop {
            if let Some(length) = length(&self.chunk)? {
                break length;
            }
            self.chunk = match (self.body.next().await.transpose()?, self.chunk.is_empty()) {
                (Some(more), true) => more,
                (Some(more), false) => [&self.chunk[..], &more].concat().into(),
                (None, true) => return Ok(None),
                (None, false) => return Err(truncated()),
            };
        };
        self.check_size(length)?;
        let mut gathered = Vec::new();
        loop {
            let part = self.chunk.split_to(self.chunk.len().min(length - gathered.len()));
            if part.len() == length {
                return Ok(Some(part));
            }
            gathered.extend_from_slice(&part);
            if gathered.len() == length {
                return Ok(Some(gathered.into()));
            }
            self.chunk = self.body.next().await.ok_or_else(truncated)??;
        }
    }

    fn check_size(&self, size: usize) -> Result<(), Error> {
        if size <= self.limit {
            return Ok(());
        }
        let fault = format!("an object is larger than the limit of {} bytes", self.limit);
        Err(exceeded(fault, "object_size"))
    }
}

/// Whether line breaks separate the values of a body.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lines {
    OneEach,
    Free,
}

pub(super) fn truncated() -> Error {
    Error::new(ErrorKind::Transport, "the answer was cut short")
}

/// The error does not quote the JSON, since it may be part of a secret.
pub(super) fn malformed() -> Error {
    Error::new(ErrorKind::Undecodable, "the server sent malformed JSON")
}
