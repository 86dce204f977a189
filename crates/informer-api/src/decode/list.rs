//! Reads a list's body one item at a time.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use informer_core::{Error, ErrorKind, List, ListPart};
use serde::Deserialize;
use serde_json::Value;

use super::depth::hides_nesting;
use super::frames::{Frames, Lines, malformed};
use super::item::{ItemType, Reading};
use super::outline::Outline;
use super::scan::Cursor;
use crate::failure::error_from_status;
use crate::transport::Body;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMeta {
    resource_version: Option<String>,
    r#continue: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Start,
    BeforeMember,
    BeforeItem,
    AfterMember,
    Done,
}

/// Parses a list's members in any order: lists of custom resources put `metadata` after `items`.
struct Parser<T> {
    frames: Frames,
    reading: Arc<Reading<T>>,
    state: State,
    item_type: ItemType,
    kind: String,
    has_items: bool,
    metadata: ListMeta,
    /// The members needed to build the error if the response turns out to be a `Status`.
    status: serde_json::Map<String, Value>,
}

pub(crate) fn list<T: Send + 'static>(body: Body, reading: Arc<Reading<T>>) -> List<T> {
    let parser = Box::new(Parser {
        frames: Frames::new(body, reading.limits.object_size()),
        reading,
        state: State::Start,
        item_type: ItemType::default(),
        kind: String::new(),
        has_items: false,
        metadata: ListMeta::default(),
        status: serde_json::Map::new(),
    });
    List::from_stream(stream::try_unfold(parser, |mut parser| async move {
        Ok(parser.next().await?.map(|part| (part, parser)))
    }))
}

impl<T: Send + 'static> Parser<T> {
    async fn next(&mut self) -> Result<Option<ListPart<T>>, Error> {
        loop {
            match self.state {
                State::Start => {
                    self.frames.expect_json().await?;
                    self.frames.expect(b'{').await?;
                    self.state = State::BeforeMember;
                }
                State::BeforeMember => self.state = self.member().await?,
                State::BeforeItem => return self.item().await.map(Some),
                State::AfterMember if self.frames.eat(b',').await? => {
                    self.state = State::BeforeMember
                }
                State::AfterMember => return self.end().await.map(Some),
                State::Done => return Ok(None),
            }
        }
    }

    async fn member(&mut self) -> Result<State, Error> {
        let name: String = parse(&self.frames.value(Lines::Free).await?)?;
        self.frames.expect(b':').await?;
        self.has_items |= name == "items";
        if name == "items" && self.frames.eat(b'[').await? {
            let empty = self.frames.eat(b']').await?;
            return Ok(if empty { State::AfterMember } else { State::BeforeItem });
        }
        let value = self.frames.value(Lines::Free).await?;
        let member = |name: &str, text: &str| format!("\"{name}\":{},", Value::from(text)).into();
        match &*name {
            "items" => parse::<()>(&value)?,
            "metadata" => self.metadata = parse::<Option<_>>(&value)?.unwrap_or_default(),
            "apiVersion" => {
                self.item_type.api_version = Some(member(&name, &parse::<String>(&value)?))
            }
            "kind" => {
                self.kind = parse(&value)?;
                let kind = self.kind.strip_suffix("List").filter(|kind| !kind.is_empty());
                self.item_type.kind = kind.map(|kind| member(&name, kind));
            }
            "code" | "message" | "reason" | "details" => {
                _ = self.status.insert(name, parse(&value)?)
            }
            _ => {}
        }
        Ok(State::AfterMember)
    }

    async fn item(&mut self) -> Result<ListPart<T>, Error> {
        let frame = self.frames.value(Lines::Free).await?;
        if !self.frames.eat(b',').await? {
            self.frames.expect(b']').await?;
            self.state = State::AfterMember;
        }
        let outline = match frame[0] {
            b'{' => Outline::scan(&mut Cursor::new(&frame)).ok_or_else(malformed)?,
            _ => Outline::default(),
        };
        let item = self.reading.item(&frame, &outline, &self.item_type);
        Ok(item.map_or_else(ListPart::Skipped, ListPart::Item))
    }

    async fn end(&mut self) -> Result<ListPart<T>, Error> {
        self.frames.expect(b'}').await?;
        // Reading to the end lets the connection be used again, and checks a gzip trailer.
        if self.frames.peek().await?.is_some() {
            return Err(malformed());
        }
        self.state = State::Done;
        let ListMeta { resource_version, r#continue } = std::mem::take(&mut self.metadata);
        if self.kind == "Status" {
            let status = Value::Object(std::mem::take(&mut self.status));
            return Err(error_from_status(status.to_string().as_bytes()));
        }
        // Check that this is a list. Mistaking another document for an empty list would delete
        // every object from the store.
        let untyped = self.kind.is_empty() && resource_version.is_some();
        if !(self.has_items || self.kind.ends_with("List") || untyped) {
            return Err(Error::new(ErrorKind::Undecodable, "the answer is not a list"));
        }
        let resource_version = resource_version.unwrap_or_default();
        Ok(ListPart::end(resource_version, r#continue))
    }
}

fn parse<V: serde::de::DeserializeOwned>(json: &Bytes) -> Result<V, Error> {
    if hides_nesting(json) {
        return Err(malformed());
    }
    serde_json::from_slice(json).map_err(|_| malformed())
}
