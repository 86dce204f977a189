//! Finds the fields that differ between two states of an object.

use std::borrow::Cow;
use std::io;

use crate::ignore::IgnoredPath;
use crate::json::{DEPTH_LIMIT, Json};

/// It changes with the spec, and has no field manager.
pub(super) const GENERATION: &str = "metadata.generation";

/// One field that was set, changed or removed.
pub(super) struct Field<'a> {
    /// Such as `spec.containers[web].image`. It may hold control characters.
    pub(super) path: &'a str,
    pub(super) steps: &'a [Step<'a>],
    pub(super) old: Option<Json<'a>>,
    pub(super) new: Option<Json<'a>>,
}

/// One step of a path.
pub(super) enum Step<'a> {
    Member(Cow<'a, str>),
    /// The two entries of a list that are compared.
    Entry(Sides<'a>),
}

/// Which fields are left out of a comparison.
#[derive(Clone, Default)]
pub(super) struct Filter {
    pub(super) ignored: Vec<IgnoredPath>,
    pub(super) shows_managed_fields: bool,
}

impl Filter {
    /// Whether something that is ignored has changed, and nothing else has. A new generation goes
    /// with the ignored change that caused it.
    pub(super) fn ignores_all(&self, sides: Sides<'_>) -> bool {
        let mut has_new_generation = false;
        let stop_at_change = |field: &Field<'_>| {
            has_new_generation |= field.path == GENERATION;
            if field.path == GENERATION { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        };
        let mut comparison = Comparison::new(self, stop_at_change);
        let has_no_other = comparison.compare(sides).is_ok();
        let Comparison { ignored_metadata, ignored_content, .. } = comparison;
        has_no_other && (ignored_content || ignored_metadata && !has_new_generation)
    }
}

/// A value in the old state and in the new one. `None` means that it is missing there.
pub(super) type Sides<'a> = [Option<Json<'a>>; 2];
/// The members of an object or the entries of a list, each with its name.
type Named<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

/// Calls `visit` for each innermost field that differs, and stops at its first error.
///
/// The status comes after the other fields, and the metadata last. The resource version is left
/// out, because it always differs.
pub(super) fn for_each_changed(
    sides: Sides<'_>,
    filter: &Filter,
    visit: impl FnMut(&Field<'_>) -> io::Result<()>,
) -> io::Result<()> {
    Comparison::new(filter, visit).compare(sides)
}

struct Comparison<'a, V> {
    filter: &'a Filter,
    /// The path of the value that is being compared, as text and as steps.
    path: String,
    steps: Vec<Step<'a>>,
    /// How many fields have differed so far.
    found: usize,
    /// Whether an ignored path has differed so far, in the metadata and outside it.
    ignored_metadata: bool,
    ignored_content: bool,
    visit: V,
}

impl<'a, V: FnMut(&Field<'_>) -> io::Result<()>> Comparison<'a, V> {
    fn new(filter: &'a Filter, visit: V) -> Self {
        let (path, steps, found, ignored_metadata, ignored_content) = Default::default();
        Self { filter, path, steps, found, ignored_metadata, ignored_content, visit }
    }

    fn compare(&mut self, sides: Sides<'a>) -> io::Result<()> {
        let [old, new] = sides;
        if old == new || self.path == "metadata.managedFields" && !self.filter.shows_managed_fields
        {
            return Ok(());
        }
        if !self.steps.is_empty() && self.filter.ignored.iter().any(|it| it.matches(&self.path)) {
            let is_metadata = self.path.starts_with("metadata.");
            self.ignored_metadata |= is_metadata;
            self.ignored_content |= !is_metadata;
            // It counts, or the value that holds it would be reported in its place.
            self.found += 1;
            return Ok(());
        }
        if self.path == "metadata.resourceVersion" {
            return Ok(());
        }
        let (found_before, may_descend) = (self.found, self.steps.len() < DEPTH_LIMIT);
        // Whether the sides differ even if none of their parts does.
        let mut differs = old.is_none() || new.is_none();
        if may_descend && sides.into_iter().flatten().all(Json::is_object) {
            let members = sides.map(|side| side.into_iter().flat_map(Json::members).collect());
            self.compare_by_name(members, false)?;
        } else if may_descend && sides.into_iter().flatten().all(Json::is_array) {
            differs |= self.compare_lists(sides)?;
        } else {
            // One string can be written with different escapes.
            let [old, new] = sides.map(|side| side?.as_str());
            differs = old.is_none() || old != new;
        }
        if differs && self.found == found_before {
            self.found += 1;
            (self.visit)(&Field { path: &self.path, steps: &self.steps, old, new })?;
        }
        Ok(())
    }

    /// Compares the entry of a list or the member of an object that has this name.
    fn compare_part(
        &mut self,
        name: Cow<'a, str>,
        in_list: bool,
        sides: Sides<'a>,
    ) -> io::Result<()> {
        let length = self.path.len();
        let dot = if self.steps.is_empty() { "" } else { "." };
        self.path.extend(if in_list { ["[", &name, "]"] } else { [dot, &name, ""] });
        self.steps.push(if in_list { Step::Entry(sides) } else { Step::Member(name) });
        self.compare(sides)?;
        self.steps.pop();
        self.path.truncate(length);
        Ok(())
    }

    /// Compares the parts that have the same name.
    fn compare_by_name(&mut self, parts: [Named<'a>; 2], in_list: bool) -> io::Result<()> {
        let last: &[&str] = if self.steps.is_empty() { &["status", "metadata"] } else { &[] };
        let rank = |name: &str| last.iter().position(|last| *last == name);
        let order = |a: &str, b: &str| (rank(a), a).cmp(&(rank(b), b));
        let mut parts = parts.map(|mut parts| {
            parts.shrink_to_fit();
            parts.sort_unstable_by(|a, b| order(&a.0, &b.0));
            parts.into_iter().peekable()
        });
        loop {
            let next_names = parts.iter_mut().filter_map(|parts| Some(parts.peek()?.0.clone()));
            let Some(name) = next_names.min_by(|a, b| order(a, b)) else { return Ok(()) };
            let sides = parts.each_mut().map(|parts| Some(parts.next_if(|part| part.0 == name)?.1));
            self.compare_part(name, in_list, sides)?;
        }
    }

    /// Matches entries by their `name` or `type` where that tells them apart, so that an insertion
    /// is not reported as a change to everything after it. Returns true if their order changed.
    fn compare_lists(&mut self, sides: Sides<'a>) -> io::Result<bool> {
        for member in ["name", "type"] {
            if let [Some(old), Some(new)] = sides.map(|list| named_by(member, list)) {
                let reordered = old.iter().zip(&new).any(|(old, new)| old.0 != new.0);
                return self.compare_by_name([old, new], true).map(|()| reordered);
            }
        }
        let mut items = sides.map(|list| list.into_iter().flat_map(Json::items));
        let pairs = std::iter::repeat_with(|| items.each_mut().map(Iterator::next));
        for (index, pair) in pairs.take_while(|pair| *pair != [None, None]).enumerate() {
            self.compare_part(index.to_string().into(), true, pair)?;
        }
        Ok(false)
    }
}

/// The entries of a list with the text of their `member`, if each has one and no two are the same.
fn named_by<'a>(member: &str, list: Option<Json<'a>>) -> Option<Named<'a>> {
    let named = |entry: Json<'a>| Some((entry.get_str(member)?, entry));
    let entries: Named<'a> =
        list.into_iter().flat_map(Json::items).map(named).collect::<Option<_>>()?;
    let mut names: Vec<&str> = entries.iter().map(|(name, _)| &**name).collect();
    names.sort_unstable();
    names.is_sorted_by(|a, b| a < b).then_some(entries)
}
