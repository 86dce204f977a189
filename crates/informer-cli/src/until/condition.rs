//! The value of `--until`, and whether one object meets it.

use std::fmt;

use crate::cursor::Cursor;
use crate::json::Json;
use crate::jsonpath::{Node, Path};
use crate::secrets;
use crate::text::shorten;

/// A longer value is cut in the report of what is unmet.
const VALUE_COLUMNS: usize = 200;

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    text: String,
    pub(super) goal: Goal,
}

#[derive(Clone, Debug)]
pub(super) enum Goal {
    Exists,
    /// No selected object exists.
    Gone,
    /// The objects that existed at first are deleted, even if others have taken their place.
    Deleted,
    Content(Test),
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    Status { name: String, wanted: String },
    Value { text: String, path: Path, wanted: Option<String> },
}

impl Condition {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut cursor = Cursor::new(text);
        let start = cursor;
        let goal = match &*cursor.take_while(|c| c != '=').to_ascii_lowercase() {
            "exists" | "create" => Goal::Exists,
            "gone" => Goal::Gone,
            "delete" => Goal::Deleted,
            "condition" => {
                cursor.expect("=")?;
                let name = cursor.take_while(|c| c != '=').to_owned();
                if name.is_empty() {
                    return Err(cursor.error("expected the type of a condition, such as Ready"));
                }
                let wanted = wanted(&mut cursor)?.unwrap_or_else(|| "True".to_owned());
                Goal::Content(Test::Status { name, wanted })
            }
            "jsonpath" => {
                cursor.expect("=")?;
                let rest = cursor.rest();
                let path = Path::parse_relaxed(&mut cursor)?;
                let text = rest[..rest.len() - cursor.rest().len()].to_owned();
                Goal::Content(Test::Value { text, path, wanted: wanted(&mut cursor)? })
            }
            _ => {
                return Err(start.error(
                    "expected exists, gone, create, delete, condition=NAME[=VALUE] or \
                     jsonpath={PATH}[=VALUE]",
                ));
            }
        };
        cursor.expect_end().map(|()| Self { text: text.to_owned(), goal })
    }

    pub(crate) fn names_managed_fields(&self) -> bool {
        matches!(&self.goal, Goal::Content(Test::Value { path, .. }) if path.names_managed_fields())
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The value after an `=`, if there is one. As in kubectl, quotes around it are dropped.
fn wanted(cursor: &mut Cursor<'_>) -> Result<Option<String>, String> {
    if !cursor.skip("=") {
        return Ok(None);
    }
    match cursor.peek() {
        None => Err(cursor.error("expected a value")),
        Some('=') => Err(cursor.error("write one `=` before the value")),
        _ => Ok(Some(cursor.take_while(|_| true).trim_matches(['"', '\'']).trim().to_owned())),
    }
}

impl Test {
    /// The error says what the object has instead. With `is_secret` it shows none of its content.
    pub(super) fn check(&self, object: Json<'_>, is_secret: bool) -> Result<(), String> {
        match self {
            Self::Status { name, wanted } => check_status(object, name, wanted),
            Self::Value { text, path, wanted } => {
                let root = Node::new(object);
                let found = path.find(&root);
                let is_wanted = |node: &&Node<'_>| {
                    wanted.as_ref().is_none_or(|wanted| node.json().unquoted().trim() == wanted)
                };
                if found.is_empty() {
                    return Err(format!("{text} is not set"));
                }
                let problem = match found.iter().all(is_wanted) {
                    true => match older_status(&root, path) {
                        Some(problem) => problem,
                        None => return Ok(()),
                    },
                    false => String::new(),
                };
                let hidden = is_secret.then(|| secrets::hide(object));
                Err(format!(
                    "{text} is {}{problem}",
                    values(path, hidden.as_deref().map_or(object, Json::new))
                ))
            }
        }
    }
}

fn values(path: &Path, object: Json<'_>) -> String {
    let root = Node::new(object);
    let found = path.find(&root);
    let texts = found.iter().take(VALUE_COLUMNS);
    let texts: Vec<_> = texts.map(|it| shorten(&it.json().one_line(), VALUE_COLUMNS)).collect();
    // A filter on a hidden value finds nothing.
    if texts.is_empty() {
        secrets::HIDDEN.into()
    } else {
        shorten(&texts.join(", "), VALUE_COLUMNS)
    }
}

fn check_status(object: Json<'_>, name: &str, wanted: &str) -> Result<(), String> {
    let conditions = object.get("status").and_then(|status| status.get("conditions"));
    let has_name =
        |it: &Json<'_>| it.get_str("type").is_some_and(|it| it.eq_ignore_ascii_case(name));
    let Some(condition) = conditions.into_iter().flat_map(Json::items).find(has_name) else {
        return Err(format!("it has no condition {name}"));
    };
    let text = |member| shorten(&condition.get_str(member).unwrap_or_default(), VALUE_COLUMNS);
    let (name, status) = (text("type"), text("status"));
    if let Some(problem) = older_generation(object, Some(condition)) {
        return Err(format!("{name} is {status}{problem}"));
    }
    if status.eq_ignore_ascii_case(wanted) {
        return Ok(());
    }
    let details = ["reason", "message"].map(text).into_iter().filter(|text| !text.is_empty());
    Err(details.fold(format!("{name} is {status}"), |line, detail| format!("{line}: {detail}")))
}

/// [`older_generation`] for what a path reads, if that is in the status.
fn older_status(root: &Node<'_>, path: &Path) -> Option<String> {
    let conditions = path.prefix(3).filter(|_| path.starts_with(&["status", "conditions"]));
    match conditions {
        Some(conditions) => conditions
            .find(root)
            .iter()
            .find_map(|it| older_generation(root.json(), Some(it.json()))),
        None if path.starts_with(&["status"]) => older_generation(root.json(), None),
        None => None,
    }
}

/// Says so if a condition, or else the status, was written for an older generation of the object.
fn older_generation(object: Json<'_>, condition: Option<Json<'_>>) -> Option<String> {
    let number = |of: Option<Json<'_>>, name| of?.get(name)?.unquoted().parse::<i64>().ok();
    let current = number(object.get("metadata"), "generation")?;
    let observed = [condition, object.get("status")];
    let observed = observed.into_iter().find_map(|of| number(of, "observedGeneration"))?;
    (observed < current)
        .then(|| format!(", but for generation {observed}, and the object is at {current}"))
}
