//! Decoding deeply nested objects without overflowing the stack.

use std::panic::resume_unwind;
use std::thread;

use informer_core::{Error, ErrorKind};

use super::Decoder;
use crate::limits::exceeded;

/// Up to this many levels are decoded on the caller's stack, which is 2 MiB under tokio.
const SHALLOW: usize = 32;
/// A debug build needs about a third of this for a CRD's schema, the largest recursive type.
const STACK_PER_LEVEL: usize = 64 << 10;
const STACK_BASE: usize = 2 << 20;

/// Whether serde_json's own limit of 128 levels applies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recursion {
    Limited,
    /// The object has been measured, and the stack has room for it.
    Free,
}

/// Decodes an object of `depth` levels. Past `limit`, only a type that skips the deep part can.
pub(super) fn decode<T: Send + 'static>(
    decoder: &Decoder<T>,
    json: &[u8],
    depth: usize,
    limit: usize,
) -> Result<T, Error> {
    if depth <= SHALLOW {
        return decoder.decode(json, Recursion::Limited);
    }
    let recursion = if depth <= limit { Recursion::Free } else { Recursion::Limited };
    let stack = depth.min(limit).saturating_mul(STACK_PER_LEVEL).saturating_add(STACK_BASE);
    let runtime = tokio::runtime::Handle::try_current();
    let decoded = thread::scope(|scope| {
        let builder = thread::Builder::new().name("informer-decode".into()).stack_size(stack);
        let spawned = builder.spawn_scoped(scope, || {
            // A transform must find the same runtime whatever the object's depth.
            let _entered = runtime.as_ref().map(|runtime| runtime.enter());
            decoder.decode(json, recursion)
        });
        let no_stack = |error| {
            let message = format!("found no stack for its {depth} levels of nesting: {error}");
            Error::new(ErrorKind::Undecodable, message)
        };
        spawned.map_err(no_stack)?.join().unwrap_or_else(|panic| resume_unwind(panic))
    });
    decoded.map_err(|error| match error.message().ends_with("recursion limit exceeded") {
        true => exceeded(format!("it nests {depth} deep, past the limit of {limit}"), "depth"),
        false => error,
    })
}
