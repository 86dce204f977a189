//! One requirement of a selector, and what its keys and values may look like.

use std::collections::BTreeSet;
use std::fmt;

const NAME_LIMIT: usize = 63;
const PREFIX_LIMIT: usize = 253;

/// In canonical form: `=` and `!=` are sets of one value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Requirement {
    pub(super) key: Box<str>,
    pub(super) test: Test,
}

/// Sets are never empty and bounds never negative, because the syntax cannot express either.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Test {
    Exists,
    DoesNotExist,
    In(BTreeSet<Box<str>>),
    NotIn(BTreeSet<Box<str>>),
    Above(i64),
    Below(i64),
}

impl Test {
    pub(super) fn passes(&self, value: Option<&str>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let (values, sign, word) = match &self.test {
            Test::Exists => return f.write_str(key),
            Test::DoesNotExist => return write!(f, "!{key}"),
            Test::Above(bound) => return write!(f, "{key}>{bound}"),
            Test::Below(bound) => return write!(f, "{key}<{bound}"),
            Test::In(values) => (values, "=", "in"),
            Test::NotIn(values) => (values, "!=", "notin"),
        };
        match values.iter().map(|value| &**value).collect::<Vec<_>>().as_slice() {
            [value] => write!(f, "{key}{sign}{value}"),
            values => write!(f, "{key} {word} ({})", values.join(",")),
        }
    }
}

pub(super) fn check_key(key: &str) -> Result<(), String> {
    let Some((prefix, name)) = key.split_once('/') else {
        return check_name(key).map_err(|why| format!("the key {key:?} {why}"));
    };
    let lower = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_part = |part: &str| {
        part.bytes().all(|byte| lower(byte) || byte == b'-')
            && part.bytes().next().is_some_and(lower)
            && part.bytes().next_back().is_some_and(lower)
    };
    if prefix.len() > PREFIX_LIMIT || !prefix.split('.').all(is_part) {
        return Err(format!(
            "the prefix of the key {key:?} must be a lower-case DNS name of at most \
             {PREFIX_LIMIT} characters"
        ));
    }
    check_name(name).map_err(|why| format!("the name after the prefix of the key {key:?} {why}"))
}

pub(super) fn check_value(value: &str) -> Result<(), String> {
    if value.is_empty() {
        return Ok(());
    }
    check_name(value).map_err(|why| format!("the value {value:?} {why}"))
}

fn check_name(name: &str) -> Result<(), String> {
    let plain = |c: char| c.is_ascii_alphanumeric();
    if let Some(c) = name.chars().find(|&c| !plain(c) && !matches!(c, '-' | '_' | '.')) {
        Err(format!("holds {c:?}, but may hold only ASCII letters, digits, '-', '_' and '.'"))
    } else if !name.starts_with(plain) || !name.ends_with(plain) {
        Err("must start and end with a letter or digit".to_owned())
    } else if name.len() > NAME_LIMIT {
        Err(format!("is longer than {NAME_LIMIT} characters"))
    } else {
        Ok(())
    }
}

/// Reads the right side of `>` or `<`. It must be a label value too, which rules out a sign.
pub(super) fn bound(value: &str) -> Result<i64, String> {
    let bound = value.parse().ok().filter(|_| check_value(value).is_ok());
    bound.ok_or_else(|| format!("the bound {value:?} must be an integer from 0 to {}", i64::MAX))
}
