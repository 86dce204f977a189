//! Limits the bytes and pages of one list, so that a broken server cannot send one forever.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::StreamExt;
use informer_core::Error;

use crate::Limits;
use crate::limits::exceeded;
use crate::transport::Body;

/// The bytes and pages that one list has used so far.
#[derive(Default)]
pub(super) struct ListBudget {
    bytes: AtomicU64,
    pages: AtomicU64,
    complete: AtomicBool,
}

impl ListBudget {
    pub(super) fn take_page(&self, limits: &Limits) -> Result<(), Error> {
        let limit = limits.list_pages();
        if self.pages.fetch_add(1, Relaxed) < limit {
            return Ok(());
        }
        Err(exceeded(format!("the list is longer than the limit of {limit} pages"), "list_pages"))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Counts the bytes of `body` against the limit on a list's size, and fails the body once it is
    /// exceeded. The limit stops applying when [`complete`](Self::complete) is called.
    pub(super) fn meter(self: Arc<Self>, body: Body, limits: &Limits) -> Body {
        let limit = limits.list_size();
        let metered = body.map(move |chunk| {
            // Compare the total before this chunk. The chunk that crosses the limit may hold the
            // end of a streaming list followed by watch events, and those do not count.
            let before =
                self.bytes.fetch_add(chunk.as_ref().map_or(0, |c| c.len() as u64), Relaxed);
            if before < limit || self.complete.load(Relaxed) {
                return chunk;
            }
            let fault = format!("the list is larger than the limit of {limit} bytes");
            Err(exceeded(fault, "list_size"))
        });
        metered.boxed()
    }

    /// Marks the end of a streaming list's initial events. What follows is an ordinary watch, which
    /// may send any amount.
    pub(super) fn complete(&self) {
        self.complete.store(true, Relaxed);
    }
}
