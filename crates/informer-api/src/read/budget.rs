//! Ends a list that would never end by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::StreamExt;
use informer_core::Error;

use crate::Limits;
use crate::limits::exceeded;
use crate::transport::Body;

/// What one list has used of its limits so far.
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

    /// Counts `body` against the list's size, until [`complete`](Self::complete).
    pub(super) fn meter(self: Arc<Self>, body: Body, limits: &Limits) -> Body {
        let limit = limits.list_size();
        let metered = body.map(move |chunk| {
            // The chunk that crosses the limit may hold a streaming list's end, and then events.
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

    /// A streaming list has ended. What follows is a watch, which may send any amount.
    pub(super) fn complete(&self) {
        self.complete.store(true, Relaxed);
    }
}
