//! Tells from `managedFields` who made a change.
//!
//! A write that sets a field makes its manager the only owner of that field, and sets the time of
//! its entry. That time has whole seconds, and the entry for the scale subresource has none. A
//! deletion leaves no trace, and neither does an update that only removes fields.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;

use serde_json::Value;

use super::fields::{Field, Filter, GENERATION, Sides, Step, for_each_changed};
use crate::json::Json;
use crate::jsonpath::Node;
use crate::text::shorten;

/// With more entries than this nobody is named, since each field is looked up in each entry.
const ENTRY_LIMIT: usize = 100;
/// No server accepts a longer name.
const NAME_COLUMNS: usize = 128;
/// The server makes up these names for fields whose managers it does not know.
const PLACEHOLDERS: [&str; 3] = ["", "before-first-apply", "ancient-changes"];

/// How many writes lie between the two states of a change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writes {
    One,
    /// After an outage, or when changes are merged.
    Any,
}

#[derive(Default)]
pub(super) struct Managers<'a> {
    entries: Vec<Entry<'a>>,
    of_change: Option<Cow<'a, str>>,
}

/// One entry of the new state's `managedFields`.
struct Entry<'a> {
    manager: Cow<'a, str>,
    /// What it owns in the old state and in the new one.
    fields: [Node<'a>; 2],
    /// True if it is new or has a new time.
    has_written: bool,
    /// False if its time shows that its last write came before the old state.
    may_have_written: bool,
}

/// `by NAME`, ready to print.
pub(super) fn by(manager: &str) -> String {
    format!("by {}", shorten(manager, NAME_COLUMNS))
}

impl<'a> Managers<'a> {
    pub(super) fn new(sides: Sides<'a>, writes: Writes) -> Self {
        let mut managers = Self { entries: entries(sides), of_change: None };
        managers.of_change = managers.only_writer(sides, writes).filter(|name| is_real(name));
        managers
    }

    /// The manager that made all of the change.
    pub(super) fn of_change(&self) -> Option<&str> {
        self.of_change.as_deref()
    }

    /// The manager that set this field, if there is none for the whole change.
    pub(super) fn of_field(&self, field: &Field<'_>) -> Option<&str> {
        let setter = self.of_change.is_none().then(|| self.setter(field)).flatten();
        setter.map(|name| &**name).filter(|name| is_real(name))
    }

    fn only_writer(&self, sides: Sides<'_>, writes: Writes) -> Option<Cow<'a, str>> {
        let writers = self.entries.iter().filter(|entry| entry.has_written);
        let mut names: BTreeSet<_> = writers.map(|entry| &entry.manager).collect();
        if !self.entries.is_empty() && (names.is_empty() || writes == Writes::Any) {
            let mut has_setter = false;
            let add_setter = |field: &Field<'_>| {
                match self.setter(field) {
                    Some(name) => (has_setter, _) = (true, names.insert(name)),
                    None if writes == Writes::One || field.path == GENERATION => {}
                    None => return Err(io::ErrorKind::NotFound.into()),
                }
                Ok(())
            };
            for_each_changed(sides, &Filter::default(), add_setter).ok().filter(|()| has_setter)?;
        }
        names.pop_first().filter(|_| names.is_empty()).cloned()
    }

    /// The only manager that owns a field that was set.
    fn setter(&self, field: &Field<'_>) -> Option<&Cow<'a, str>> {
        field.new?;
        let owners = self.entries.iter();
        let owners = owners.filter_map(|it| Some((it, ownership(&it.fields[1], field.steps)?)));
        let owners: Vec<_> = owners.collect();
        let deepest = owners.iter().map(|(_, owned)| owned.depth).max()?;
        let mut owners = owners.iter().filter(|(_, owned)| owned.depth == deepest);
        let (entry, owned) = owners.next()?;
        // An entry that has only moved to another position in its list was not set by its owner.
        let has_only_moved = owned.has_moved && ownership(&entry.fields[0], field.steps).is_some();
        let is_alone = owners.all(|(other, _)| other.manager == entry.manager);
        (is_alone && entry.may_have_written && !has_only_moved).then_some(&entry.manager)
    }
}

fn is_real(manager: &str) -> bool {
    !PLACEHOLDERS.contains(&manager)
}

fn entries(sides: Sides<'_>) -> Vec<Entry<'_>> {
    let [old, new] = sides.map(|side| {
        let list = side.and_then(|side| side.get("metadata")?.get("managedFields"));
        let read = |entry| {
            let id = ["manager", "operation", "subresource", "apiVersion"];
            let text = |name| Json::get_str(entry, name);
            (id.map(text), text("time"), entry.get("fieldsV1").unwrap_or(Json::NULL))
        };
        list.into_iter().flat_map(Json::items).take(ENTRY_LIMIT + 1).map(read).collect::<Vec<_>>()
    });
    if old.len().max(new.len()) > ENTRY_LIMIT {
        return Vec::new();
    }
    // The server writes each time in UTC with the same number of digits, so the texts can be compared.
    let latest = new.iter().filter_map(|(_, time, _)| time.clone()).max();
    let entries = new.into_iter().map(|(id, time, fields)| {
        let before = old.iter().find(|other| other.0 == id);
        let has_written = before.is_none_or(|before| time.is_some() && time != before.1);
        let [manager, ..] = id;
        Entry {
            manager: manager.unwrap_or_default(),
            fields: [before.map_or(Json::NULL, |before| before.2), fields].map(Node::new),
            has_written,
            may_have_written: has_written || time.is_none() || time == latest,
        }
    });
    entries.collect()
}

struct Ownership {
    /// How many steps of the path are named. It is fewer than all if a value is owned as a whole.
    depth: usize,
    /// True if a list entry on the path was not at that position in the old state.
    has_moved: bool,
}

/// Looks up the path of a field in a `fieldsV1`.
fn ownership(mut fields: &Node<'_>, steps: &[Step<'_>]) -> Option<Ownership> {
    let mut owned = Ownership { depth: 0, has_moved: false };
    for step in steps {
        if fields.members().is_empty() {
            return (owned.depth > 0).then_some(owned);
        }
        let name = match step {
            Step::Member(name) => format!("f:{name}"),
            Step::Entry(sides) => {
                let [old, new] = sides.map(|entry| entry_name(fields, entry?));
                owned.has_moved |= old != new;
                new?
            }
        };
        (fields, owned.depth) = (fields.member(&name)?, owned.depth + 1);
    }
    (fields.members().is_empty() || fields.member(".").is_some()).then_some(owned)
}

/// How `list` names an entry: as `k:{"name":"web"}` if it has keys, and otherwise as `v:"text"`.
fn entry_name(list: &Node<'_>, entry: Json<'_>) -> Option<String> {
    let Some(example) = list.members().last()?.0.strip_prefix("k:") else {
        return Some(format!("v:{}", entry.text()));
    };
    let example: &serde_json::value::RawValue = serde_json::from_str(example).ok()?;
    let key = |(name, _): (Cow<'_, str>, _)| {
        Some(format!("{}:{}", Value::from(&*name), entry.get(&name)?.text()))
    };
    let keys: Vec<String> = Json::from(example).members().filter_map(key).collect();
    Some(format!("k:{{{}}}", keys.join(",")))
}
