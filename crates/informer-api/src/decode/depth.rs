//! Decoding deeply nested objects without overflowing the stack.

use std::panic::resume_unwind;
use std::thread;

use informer_core::{Error, ErrorKind};
use memchr::{memchr_iter, memmem};

use crate::limits::exceeded;

/// Up to this many levels are decoded on the caller's stack, which is 2 MiB under tokio.
pub(crate) const SHALLOW: usize = 32;
/// A debug build needs about a third of this for a CRD's schema, the largest recursive type.
const STACK_PER_LEVEL: usize = 64 << 10;
const STACK_BASE: usize = 2 << 20;

/// If any crate of a program turns on serde_json's feature `raw_value`, a `Value` parses the string
/// in a member of this name as more JSON.
const RESERVED: &str = "$serde_json::private::RawValue";

/// Whether any member has the reserved name, with or without escapes. Its string could hold JSON of
/// any depth, which the scan does not see.
pub(super) fn hides_nesting(json: &[u8]) -> bool {
    let is_reserved = |at: usize| {
        let Some(rest) = json.get(at.wrapping_sub(1)..).filter(|rest| rest[0] == b'"') else {
            return false;
        };
        // Enough for the name with every character escaped.
        let start = &rest[..rest.len().min(RESERVED.len() * 6 + 2)];
        let mut strings = serde_json::Deserializer::from_slice(start).into_iter::<String>();
        strings.next().is_some_and(|name| name.is_ok_and(|name| name == RESERVED))
            && rest[strings.byte_offset()..].trim_ascii_start().starts_with(b":")
    };
    memchr_iter(b'$', json).any(is_reserved) || memmem::find_iter(json, br"\u0024").any(is_reserved)
}

/// How deep an object is, and how deep it may be.
#[derive(Clone, Copy)]
pub(crate) struct Nesting {
    depth: u32,
    limit: u32,
}

impl Nesting {
    pub(crate) fn new(depth: usize, limit: usize) -> Self {
        let [depth, limit] = [depth, limit].map(|levels| levels.try_into().unwrap_or(u32::MAX));
        Self { depth, limit }
    }

    pub(crate) fn depth(self) -> usize {
        self.depth as usize
    }

    /// Whether [`with_enough_stack`](Self::with_enough_stack) provides a stack of its own for every
    /// level, so that serde_json's own limit of 128 can be lifted.
    pub(super) fn has_stack_for_each_level(self) -> bool {
        self.depth() > SHALLOW && self.depth <= self.limit
    }

    /// Runs `decode` on this thread if the object is shallow, or else on a new thread with a large
    /// enough stack. If the object is deeper than the limit, only a type that skips the deep part
    /// can be decoded.
    pub(crate) fn with_enough_stack<T: Send>(
        self,
        decode: impl FnOnce() -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let (depth, limit) = (self.depth as usize, self.limit as usize);
        if depth <= SHALLOW {
            return decode();
        }
        let stack = depth.min(limit).saturating_mul(STACK_PER_LEVEL).saturating_add(STACK_BASE);
        let runtime = tokio::runtime::Handle::try_current();
        thread::scope(|scope| {
            let builder = thread::Builder::new().name("informer-decode".into()).stack_size(stack);
            let spawned = builder.spawn_scoped(scope, || {
                // A transform must find the same runtime whatever the object's depth.
                let _entered = runtime.as_ref().map(|runtime| runtime.enter());
                decode()
            });
            let no_stack = |error| {
                let message = format!("found no stack for its {depth} levels of nesting: {error}");
                Error::new(ErrorKind::Undecodable, message)
            };
            spawned.map_err(no_stack)?.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    pub(super) fn too_deep(self) -> Error {
        let Self { depth, limit } = self;
        exceeded(format!("it nests {depth} deep, past the limit of {limit}"), "depth")
    }
}
