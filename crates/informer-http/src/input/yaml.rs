//! Parses YAML or JSON within a memory limit. Errors never show a value, which may be a secret.

use std::collections::HashMap;

use serde_json::Value;
use serde_saphyr::granit_parser::{self, Event, Marker, Parser, ScalarStyle, StrInput};
use serde_saphyr::{DuplicateKeyPolicy, Error};

/// The most memory that the parsed values of one file may take.
const MEMORY_LIMIT: usize = 256 << 20;
/// The most memory that anchors and aliases may add, beyond four times the size of the file.
const COPY_LIMIT: usize = 16 << 20;
/// The memory that a mapping takes, and that any other value takes beside its text.
const MAPPING_SIZE: usize = 640;
const VALUE_SIZE: usize = 96;
const DEPTH_LIMIT: usize = 64;
const INVALID: &str = "is not valid YAML or JSON";

/// The first `count` documents in `bytes`, which are UTF-8 or start with a byte order mark.
pub(crate) fn documents(bytes: &[u8], count: usize) -> Result<Vec<Value>, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_start_matches('\u{feff}');
    check_size(text, count)?;
    let parsed = match parse(text, count) {
        Err(Error::NonFiniteFloat { .. }) => parse(&quote_overflows(text), count),
        parsed => parsed,
    };
    // The library's own message is left out, because it may quote a token.
    parsed.map_err(|error| {
        let why = match error.without_snippet() {
            Error::Budget { .. }
            | Error::AliasError { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. } => {
                "is too large or too deep once its aliases are expanded"
            }
            _ => INVALID,
        };
        match error.location() {
            Some(at) => format!("{why} (line {}, column {})", at.line(), at.column()),
            None => why.to_owned(),
        }
    })
}

fn events(text: &str) -> Parser<'_, StrInput<'_>> {
    Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false })
}

/// Estimates the memory that parsing would take, and refuses the text if that is too much.
///
/// The library copies a value once for each anchor or merge key (`<<`) around it, and once for
/// each alias of it. Its own limits count only the aliases, and also refuse large plain files.
fn check_size(text: &str, mut documents_left: usize) -> Result<(), String> {
    let at =
        |why: String, at: &Marker| format!("{why} (line {}, column {})", at.line(), at.col() + 1);
    let (mut total, mut copied) = (0, 0);
    // For each open value: its anchor, whether it follows a merge key, and the total before it.
    let (mut open, mut after_merge_key) = (Vec::new(), false);
    let mut anchor_sizes = HashMap::new();
    for event in events(text) {
        let (event, span) =
            event.map_err(|e| at(format!("{INVALID}: {}", e.info()), e.marker()))?;
        open.extend(event.is_node().then(|| (event.anchor_id(), after_merge_key, total)));
        after_merge_key = event.scalar().is_some_and(|(text, _)| text == "<<");
        total += event.tag().map_or(0, |tag| tag.handle().len() + tag.suffix().len());
        match &event {
            Event::MappingStart(..) => total += MAPPING_SIZE,
            Event::SequenceStart(..) => total += VALUE_SIZE,
            Event::Scalar(value, ..) => total += VALUE_SIZE + value.len(),
            Event::Alias(anchor) => {
                let size = anchor_sizes.get(anchor).copied().unwrap_or(0);
                (total, copied) = (total + size, copied + size);
            }
            _ => {}
        }
        let ends_collection = matches!(event, Event::SequenceEnd | Event::MappingEnd);
        if (ends_collection || matches!(event, Event::Scalar(..) | Event::Alias(_)))
            && let Some((anchor, is_merged, start)) = open.pop()
        {
            anchor_sizes.extend(anchor.map(|anchor| (anchor, total - start)));
            copied += if anchor.is_some() || is_merged { total - start } else { 0 };
        }
        documents_left -= usize::from(ends_collection && open.is_empty());
        let why = if copied > COPY_LIMIT + 4 * text.len() {
            format!(
                "its anchors, aliases and merge keys would add more than {} MiB of memory",
                COPY_LIMIT >> 20
            )
        } else if total > MEMORY_LIMIT {
            format!("its values would take more than {} MiB of memory", MEMORY_LIMIT >> 20)
        } else if open.len() > DEPTH_LIMIT {
            format!("it has more than {DEPTH_LIMIT} levels")
        } else if documents_left == 0 {
            break;
        } else {
            continue;
        };
        return Err(at(format!("is too large or too deep: {why}"), &span.start));
    }
    Ok(())
}

fn parse(text: &str, count: usize) -> Result<Vec<Value>, Error> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        emit_comments: false,
        // `check_size` has bounded the sizes. Only the depth that aliases add is left to check.
        budget: serde_saphyr::budget! {
            max_depth: DEPTH_LIMIT,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::read_with_options(&mut text.as_bytes(), options).take(count).collect()
}

/// Puts quotes around each number that is too large for a float.
///
/// Go reads such a number as text, so kubectl writes that text without quotes. An example is a
/// namespace that is named after the commit `12e4567`.
fn quote_overflows(text: &str) -> String {
    let (mut quoted, mut copied) = (String::new(), 0);
    for (event, span) in events(text).map_while(Result::ok) {
        if let Event::Scalar(value, ScalarStyle::Plain, ..) = event
            && value.parse().is_ok_and(f64::is_infinite)
            && let Some(range) = span.byte_range()
            && let Some(before) = text.get(copied..range.start)
        {
            quoted.extend([before, "'", &value, "'"]);
            copied = range.end;
        }
    }
    quoted + text.get(copied..).unwrap_or_default()
}
