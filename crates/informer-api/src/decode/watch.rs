//! Reads a watch's body one event at a time.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, stream};
use informer_core::{Error, ErrorKind, WatchEvent};

use super::frames::{Frames, Lines, malformed};
use super::item::{ItemType, Reading};
use super::outline::Outline;
use super::scan::Cursor;
use crate::failure::error_from_status;
use crate::transport::Body;

pub(crate) fn events<T: Send + 'static>(
    body: Body,
    reading: Arc<Reading<T>>,
) -> impl Stream<Item = Result<WatchEvent<T>, Error>> + Send + 'static {
    let start = (Frames::new(body, reading.limits.object_size()), reading, true);
    stream::try_unfold(start, |(mut frames, reading, is_first)| async move {
        if is_first {
            frames.expect_json().await?;
        }
        match frames.peek().await? {
            None => Ok(None),
            Some(b'{') => {
                let read = |frame: &Bytes| event(frame, &reading);
                let event = match frames.read_line(read) {
                    Some(event) => event,
                    None => read(&frames.value(Lines::OneEach).await?).ok_or_else(malformed)?.0,
                };
                Ok(Some((event?, (frames, reading, false))))
            }
            Some(_) => Err(malformed()),
        }
    })
}

/// The event at the start of `frame` and its length, or `None` if it is malformed or truncated.
fn event<T: Send + 'static>(
    frame: &Bytes,
    reading: &Reading<T>,
) -> Option<(Result<WatchEvent<T>, Error>, usize)> {
    let (mut change, mut object, mut is_status) = (&b""[..], Outline::default(), false);
    let mut cursor = Cursor::new(frame);
    cursor.members(|cursor, name, _| {
        match name {
            b"object" => object = Outline::scan(cursor)?,
            b"type" => change = cursor.value()?,
            b"kind" => is_status = cursor.value()? == br#""Status""#,
            _ => _ = cursor.value()?,
        }
        Some(())
    })?;
    let item = || reading.item(frame, &object, &ItemType::default());
    let event = match change {
        br#""ADDED""# => item().map(WatchEvent::Added),
        br#""MODIFIED""# => item().map(WatchEvent::Modified),
        br#""DELETED""# => item().map(WatchEvent::Deleted),
        br#""BOOKMARK""# => {
            object.annotations().and_then(|it| Ok(it.bookmark(object.resource_version()?)))
        }
        br#""ERROR""# => Err(error_from_status(&frame[object.span.clone()])),
        _ if is_status => Err(error_from_status(&frame[..cursor.at])),
        _ => Err(unknown_event()),
    };
    Some((event, cursor.at))
}

pub(super) fn unknown_event() -> Error {
    Error::new(ErrorKind::Undecodable, "a watch event has no known type")
}
