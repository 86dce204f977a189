//! Logs each of the server's `Warning` headers once.

use std::collections::HashSet;
use std::hash::{BuildHasher as _, RandomState};

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, WARNING};

/// The set of seen warnings is cleared at this size. A webhook can word each warning differently,
/// so it could otherwise grow without limit.
const MAX_SEEN: usize = 1024;

#[derive(Default)]
pub(crate) struct Warnings {
    hasher: RandomState,
    seen: Mutex<HashSet<u64>>,
}

impl Warnings {
    pub(crate) fn log(&self, headers: &HeaderMap) {
        for header in headers.get_all(WARNING) {
            for text in texts(&String::from_utf8_lossy(header.as_bytes())) {
                if self.is_new(&text) {
                    tracing::warn!("the server warns: {text}");
                }
            }
        }
    }

    fn is_new(&self, text: &str) -> bool {
        let mut seen = self.seen.lock();
        if seen.len() == MAX_SEEN {
            seen.clear();
        }
        seen.insert(self.hasher.hash_one(text))
    }
}

/// The texts in `299 - "one", 299 - "two"`. Other codes are about caching.
fn texts(mut header: &str) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some((start, rest)) = header.split_once('"') {
        let (mut chars, mut text) = (rest.chars(), String::new());
        while let Some(c) = chars.next().filter(|c| *c != '"') {
            let c = if c == '\\' { chars.next().unwrap_or(c) } else { c };
            text.push(if c.is_control() { ' ' } else { c });
        }
        if start.trim_start_matches([',', ' ']).starts_with("299 ") {
            texts.push(text);
        }
        header = chars.as_str();
    }
    texts
}
