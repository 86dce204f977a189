//! Finds the fields that differ between two states of an object.

use std::borrow::Cow;
use std::io;

use super::json::Json;

/// Anything deeper is compared as one field. This bounds the stack, and how often text is reread.
const DEPTH_LIMIT: usize = 100;

/// One field that was set, changed or removed.
pub(super) struct Field<'a> {
    /// Such as `spec.containers[web].image`. It may hold control characters.
    pub(super) path: &'a str,
    pub(super) old: Option<Json<'a>>,
    pub(super) new: Option<Json<'a>>,
}

impl Field<'_> {
    /// Whether this field of a Secret may hold its content. Tools copy that into annotations too.
    pub(super) fn may_hold_a_secret(&self) -> bool {
        !self.path.starts_with("metadata.")
            && !["type", "kind", "apiVersion", "immutable"].contains(&self.path)
            || self.path.starts_with("metadata.annotations")
    }
}

/// A value in the old state and in the new one. `None` means that it is missing there.
type Sides<'a> = [Option<Json<'a>>; 2];
/// The members of an object or the entries of a list, each with its name.
type Named<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

/// Calls `visit` for each innermost field that differs, and stops at its first error.
///
/// The status comes after the other fields, and the metadata last. The resource version is left
/// out, because it always differs.
pub(super) fn for_each_changed(
    sides: Sides<'_>,
    visit: impl FnMut(&Field<'_>) -> io::Result<()>,
) -> io::Result<()> {
    Comparison { path: String::new(), depth: 0, found: 0, visit }.compare(sides)
}

struct Comparison<V> {
    /// The path of the value that is being compared.
    path: String,
    depth: usize,
    /// How many fields have differed so far.
    found: usize,
    visit: V,
}

impl<V: FnMut(&Field<'_>) -> io::Result<()>> Comparison<V> {
    fn compare(&mut self, sides: Sides<'_>) -> io::Result<()> {
        let [old, new] = sides;
        if old == new || self.path == "metadata.resourceVersion" {
            return Ok(());
        }
        let (found_before, may_descend) = (self.found, self.depth < DEPTH_LIMIT);
        // Whether the sides differ even if none of their parts does.
        let mut differs = old.is_none() || new.is_none();
        if may_descend && sides.into_iter().flatten().all(Json::is_object) {
            let members = sides.map(|side| side.into_iter().flat_map(Json::members).collect());
            self.compare_by_name(members, if self.depth == 0 { "" } else { "." }, "")?;
        } else if may_descend && sides.into_iter().flatten().all(Json::is_array) {
            differs |= self.compare_lists(sides)?;
        } else {
            // One string can be written with different escapes.
            let [old, new] = sides.map(|side| side?.as_str());
            differs = old.is_none() || old != new;
        }
        if differs && self.found == found_before {
            self.found += 1;
            (self.visit)(&Field { path: &self.path, old, new })?;
        }
        Ok(())
    }

    /// Compares a part of the current value. `step` is what that adds to the path.
    fn compare_part(&mut self, step: [&str; 3], sides: Sides<'_>) -> io::Result<()> {
        let length = self.path.len();
        self.path.extend(step);
        self.depth += 1;
        self.compare(sides)?;
        self.depth -= 1;
        self.path.truncate(length);
        Ok(())
    }

    /// Compares the parts that have the same name. In a path, a name goes between `open` and
    /// `close`.
    fn compare_by_name(
        &mut self,
        parts: [Named<'_>; 2],
        open: &str,
        close: &str,
    ) -> io::Result<()> {
        let last: &[&str] = if self.depth == 0 { &["status", "metadata"] } else { &[] };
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
            self.compare_part([open, &name, close], sides)?;
        }
    }

    /// Matches entries by their `name` or `type` where that tells them apart, so that an insertion
    /// is not reported as a change to everything after it. Returns true if their order changed.
    fn compare_lists(&mut self, sides: Sides<'_>) -> io::Result<bool> {
        for member in ["name", "type"] {
            if let [Some(old), Some(new)] = sides.map(|list| named_by(member, list)) {
                let reordered = old.iter().zip(&new).any(|(old, new)| old.0 != new.0);
                return self.compare_by_name([old, new], "[", "]").map(|()| reordered);
            }
        }
        let mut items = sides.map(|list| list.into_iter().flat_map(Json::items));
        let pairs = std::iter::repeat_with(|| items.each_mut().map(Iterator::next));
        for (index, pair) in pairs.take_while(|pair| *pair != [None, None]).enumerate() {
            self.compare_part(["[", &index.to_string(), "]"], pair)?;
        }
        Ok(false)
    }
}

/// The entries of a list with the text of their `member`, if each has one and no two are the same.
fn named_by<'a>(member: &str, list: Option<Json<'a>>) -> Option<Named<'a>> {
    let named = |entry: Json<'a>| {
        Some((entry.members().find(|(name, _)| name == member)?.1.as_str()?, entry))
    };
    let entries: Named<'a> =
        list.into_iter().flat_map(Json::items).map(named).collect::<Option<_>>()?;
    let mut names: Vec<&str> = entries.iter().map(|(name, _)| &**name).collect();
    names.sort_unstable();
    names.is_sorted_by(|a, b| a < b).then_some(entries)
}
