//! The schema table. `cargo xtask schema` generates `schema.txt`, and this module parses it on
//! first use.
//!
//! A line that is not indented starts a message: its name, then its `apiVersion` if it is a kind,
//! or `wrapper` if its JSON is the value of its last field that is set. Each indented line is a
//! field, in the order in which the server writes them in JSON: number, JSON name, type and flags.
//!
//! - The name `-` means that the field's members are written as members of the enclosing object.
//! - A type is a [`Type`] in lower case or a message's name. `[]` before it makes it a list, and
//!   `{}` a map from strings.
//! - `omitempty`: JSON leaves the field out if it is zero, false or empty.
//! - `null=FROM..TO`: in these minor versions of Kubernetes, JSON has `null` if the field is not on
//!   the wire or is left out. `TO` is excluded, and a missing bound means no bound.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use crate::fingerprint::of_string;

const SCHEMA: &str = include_str!("schema.txt");

static TABLE: LazyLock<Table> = LazyLock::new(|| parse(SCHEMA).expect("the tests parse the table"));

struct Table {
    messages: Box<[Message]>,
    /// The index of each kind's message, by `apiVersion` and kind.
    kinds: HashMap<(&'static str, &'static str), u16>,
}

#[derive(Default)]
pub(crate) struct Message {
    pub(crate) name: &'static str,
    /// The `apiVersion` and the kind, if this message is a kind.
    pub(crate) kind: Option<(&'static str, &'static str)>,
    /// Sorted by number, which is the order on the wire.
    pub(crate) fields: Box<[Field]>,
    /// Whether some field can be `null` without being on the wire.
    pub(crate) has_nulls: bool,
}

pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// The fingerprint of `name`.
    pub(crate) name_hash: u64,
    pub(crate) number: u32,
    /// Where JSON has this field among the message's fields.
    pub(crate) position: u16,
    pub(crate) shape: Shape,
    pub(crate) of: Type,
    pub(crate) omit_empty: bool,
    pub(crate) null_in: Range<u16>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    One,
    Inline,
    List,
    Map,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Type {
    String,
    Int,
    Bool,
    Float,
    /// Base64 in JSON.
    Bytes,
    /// Bytes that are JSON themselves.
    Json,
    Time,
    MicroTime,
    IntOrString,
    Message(u16),
    Wrapper(u16),
}

#[inline]
pub(crate) fn message(index: u16) -> &'static Message {
    &TABLE.messages[usize::from(index)]
}

/// Whether the table has any kind of this `apiVersion`, such as `v1` or `apps/v1`.
pub fn has_api_version(api_version: &str) -> bool {
    TABLE.kinds.keys().any(|(known, _)| *known == api_version)
}

/// A kind that the schema table has, in one API version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(u16);

impl Kind {
    /// Looks a kind up, for example `Kind::find("apps/v1", "Deployment")`.
    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        let kinds: &HashMap<(&str, &str), u16> = &TABLE.kinds;
        kinds.get(&(api_version, kind)).copied().map(Self)
    }

    /// Its `apiVersion`, such as `apps/v1`.
    pub fn api_version(self) -> &'static str {
        self.message().kind.unwrap_or_default().0
    }

    /// Its name, such as `Deployment`.
    pub fn name(self) -> &'static str {
        self.message().kind.unwrap_or_default().1
    }

    pub(crate) fn message(self) -> &'static Message {
        message(self.0)
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message().name)
    }
}

fn parse(schema: &'static str) -> Option<Table> {
    let lines = || schema.lines().filter(|line| !line.starts_with('#'));
    let mut types = HashMap::from([
        ("string", Type::String),
        ("int", Type::Int),
        ("bool", Type::Bool),
        ("float", Type::Float),
        ("bytes", Type::Bytes),
        ("json", Type::Json),
        ("time", Type::Time),
        ("microtime", Type::MicroTime),
        ("intorstring", Type::IntOrString),
    ]);
    let (mut messages, mut kinds) = (Vec::new(), HashMap::new());
    for (index, line) in (0..).zip(lines().filter(|line| !line.starts_with(' '))) {
        let (name, note) = line.split_once(' ').unwrap_or((line, ""));
        let is_wrapper = note == "wrapper";
        types.insert(name, if is_wrapper { Type::Wrapper(index) } else { Type::Message(index) });
        let kind = (!is_wrapper && !note.is_empty()).then_some((note, name.rsplit_once('.')?.1));
        kinds.extend(kind.map(|kind| (kind, index)));
        messages.push(Message { name, kind, ..Message::default() });
    }
    let mut lines = lines().peekable();
    for message in &mut messages {
        lines.next();
        let mut fields = Vec::new();
        while let Some(line) = lines.next_if(|line| line.starts_with(' ')) {
            fields.push(field(line, fields.len().try_into().ok()?, &types)?);
        }
        fields.sort_unstable_by_key(|field| field.number);
        message.has_nulls = fields.iter().any(|field| !field.null_in.is_empty());
        message.fields = fields.into();
    }
    Some(Table { messages: messages.into(), kinds })
}

fn field(line: &'static str, position: u16, types: &HashMap<&str, Type>) -> Option<Field> {
    let mut words = line.split_ascii_whitespace();
    let (number, name, of) = (words.next()?.parse().ok()?, words.next()?, words.next()?);
    let (shape, of) = match of.split_at_checked(2)? {
        ("[]", element) => (Shape::List, element),
        ("{}", element) => (Shape::Map, element),
        _ if name == "-" => (Shape::Inline, of),
        _ => (Shape::One, of),
    };
    let (mut omit_empty, mut null_in) = (false, 0..0);
    for flag in words {
        if flag == "omitempty" {
            omit_empty = true;
        } else {
            let (from, to) = flag.strip_prefix("null=")?.split_once("..")?;
            null_in = from.parse().unwrap_or(0)..to.parse().unwrap_or(u16::MAX);
        }
    }
    let (name_hash, of) = (of_string(name.as_bytes()), *types.get(of)?);
    Some(Field { name, name_hash, number, position, shape, of, omit_empty, null_in })
}
