//! Translates one path from kubectl's dialect to RFC 9535.

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde_json::Value;

use super::Node;
use crate::cursor::Cursor;

/// The most steps in a path. A CRD can hold a path of any length.
const STEP_LIMIT: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Path {
    /// Each step in RFC 9535's syntax, with names in brackets and double quotes.
    steps: Vec<String>,
    query: JpQuery,
}

impl Path {
    /// Reads a path such as `.a.b[0]`. As in kubectl, `$` and `@` both mean the current value.
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self, String> {
        let start = *cursor;
        if !cursor.skip("$") && !cursor.skip("@") && !matches!(cursor.peek(), Some('.' | '[')) {
            return Err(cursor.error("expected a path, such as .metadata.name"));
        }
        Self::translated(steps(cursor, false)?, start)
    }

    /// Reads a path whose braces and first dot may be left out, as in a column or a condition.
    pub(crate) fn parse_relaxed(cursor: &mut Cursor<'_>) -> Result<Self, String> {
        let has_braces = cursor.skip("{");
        cursor.skip_spaces();
        let start = *cursor;
        let path = if cursor.peek().is_some_and(char::is_alphabetic) {
            let first = vec![member(&name(cursor))];
            Self::translated([first, steps(cursor, false)?].concat(), start)?
        } else {
            Self::parse(cursor)?
        };
        if has_braces {
            cursor.skip_spaces();
            cursor.expect("}")?;
        }
        Ok(path)
    }

    fn translated(steps: Vec<String>, start: Cursor<'_>) -> Result<Self, String> {
        Self::from_steps(steps).ok_or_else(|| start.error("this path cannot be used"))
    }

    fn from_steps(steps: Vec<String>) -> Option<Self> {
        Some(Self { query: parse_json_path(&format!("${}", steps.concat())).ok()?, steps })
    }

    /// Whether its first steps are these names.
    pub(crate) fn starts_with(&self, names: &[&str]) -> bool {
        self.steps.iter().take(names.len()).cloned().eq(names.iter().copied().map(member))
    }

    /// Whether the step at this position takes every item, or those that pass a filter.
    pub(super) fn takes_every_item_at(&self, position: usize) -> bool {
        self.steps.get(position).is_some_and(|step| step == "[*]" || step.starts_with("[?"))
    }

    /// The path of its first steps, if it has that many.
    pub(crate) fn prefix(&self, steps: usize) -> Option<Self> {
        Self::from_steps(self.steps.get(..steps)?.to_vec())
    }

    pub(crate) fn names_managed_fields(&self) -> bool {
        self.steps.iter().any(|step| step.ends_with(&member("managedFields")))
    }

    /// The values that it finds. A path to something that is missing finds none.
    pub(crate) fn find<'n, 'a>(&self, root: &'n Node<'a>) -> Vec<&'n Node<'a>> {
        let found = js_path_process(&self.query, root).unwrap_or_default();
        found.into_iter().map(|found| found.val).collect()
    }
}

fn member(name: &str) -> String {
    format!("[{}]", Value::from(name))
}

/// In a filter, each step must find at most one value.
fn steps(cursor: &mut Cursor<'_>, in_filter: bool) -> Result<Vec<String>, String> {
    let mut steps = Vec::new();
    loop {
        let start = *cursor;
        let descent = if cursor.skip("..") { ".." } else { "" };
        let step = if cursor.skip("[") {
            if in_filter && cursor.peek() == Some('?') {
                return Err(cursor.error("a filter cannot contain another filter"));
            }
            brackets(cursor)?
        } else if descent.is_empty() && !cursor.skip(".") {
            return Ok(steps);
        } else if cursor.skip("*") {
            "[*]".to_owned()
        } else {
            match name(cursor) {
                name if !name.is_empty() => member(&name),
                // A lone dot is the current value, as in `{.}`.
                _ if descent.is_empty() => continue,
                _ => return Err(cursor.error("expected a name")),
            }
        };
        if steps.len() == STEP_LIMIT {
            return Err(start.error(&format!("a path may have at most {STEP_LIMIT} steps")));
        }
        // Each further descent would multiply the results by the depth of the object.
        if !descent.is_empty() && steps.iter().filter(|step| step.starts_with("..")).count() == 2 {
            return Err(start.error("a path may have `..` at most twice"));
        }
        steps.push(format!("{descent}{step}"));
    }
}

/// A name after a dot. A backslash makes the next character a part of it, as in `kubernetes\.io`.
fn name(cursor: &mut Cursor<'_>) -> String {
    let mut name = String::new();
    loop {
        name += cursor.take_while(|c| !c.is_whitespace() && !r#".,[]{}()$@=!<>\'""#.contains(c));
        if !cursor.skip("\\") {
            return name;
        }
        name.extend(cursor.take_char());
    }
}

/// What follows a `[`, up to and including its `]`.
fn brackets(cursor: &mut Cursor<'_>) -> Result<String, String> {
    let mut selectors = Vec::new();
    loop {
        cursor.skip_spaces();
        selectors.push(match cursor.peek() {
            Some('\'' | '"') => Value::from(quoted(cursor)?).to_string(),
            // kubectl reads `[]` as the first item.
            Some(']') if selectors.is_empty() => "0".to_owned(),
            _ if cursor.skip("*") => "*".to_owned(),
            _ if cursor.skip("?") => filter(cursor)?,
            _ => index_or_slice(cursor)?,
        });
        cursor.skip_spaces();
        if !cursor.skip(",") {
            return cursor.expect("]").map(|()| format!("[{}]", selectors.join(",")));
        }
    }
}

fn index_or_slice(cursor: &mut Cursor<'_>) -> Result<String, String> {
    let mut numbers = Vec::new();
    while numbers.is_empty() || numbers.len() < 3 && cursor.skip(":") {
        let start = *cursor;
        let text = cursor.take_while(|c| c == '-' || c.is_ascii_digit());
        numbers.push(match text.parse::<i32>() {
            Ok(step) if numbers.len() == 2 && step <= 0 => {
                return Err(start.error("the step of a slice must be above 0"));
            }
            Ok(number) => number.to_string(),
            Err(_) if text.is_empty() && (!numbers.is_empty() || cursor.peek() == Some(':')) => {
                String::new()
            }
            Err(_) => {
                return Err(start.error("expected an index, `*`, a quoted name or a filter `?(…)`"));
            }
        });
    }
    Ok(numbers.join(":"))
}

/// What follows a `?`: `(@.a)`, or a comparison such as `(@.type=="Ready")`.
fn filter(cursor: &mut Cursor<'_>) -> Result<String, String> {
    cursor.expect("(")?;
    let start = *cursor;
    let left = operand(cursor)?;
    let operator = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|text| cursor.skip(text));
    let right = operator.map(|_| operand(cursor)).transpose()?;
    if !cursor.skip(")") {
        let operators = if operator.is_none() { ", ==, !=, <, <=, > or >=" } else { "" };
        return Err(cursor.error(&format!("expected `)`{operators}")));
    }
    // kubectl skips an item that lacks the field. In RFC 9535 such an item would pass `!=`.
    let mut terms: Vec<String> =
        [&left].into_iter().chain(&right).filter(|side| side.starts_with('@')).cloned().collect();
    terms.extend(operator.zip(right).map(|(operator, right)| format!("{left}{operator}{right}")));
    let filter = format!("?{}", terms.join("&&"));
    match parse_json_path(&format!("$[{filter}]")) {
        Ok(_) => Ok(filter),
        Err(_) => Err(start.error("a filter must test a path, or compare two single values")),
    }
}

fn operand(cursor: &mut Cursor<'_>) -> Result<String, String> {
    cursor.skip_spaces();
    let start = *cursor;
    let operand = match cursor.peek() {
        Some('\'' | '"') => Value::from(quoted(cursor)?).to_string(),
        next if next == Some('.') || cursor.skip("@") => {
            format!("@{}", steps(cursor, true)?.concat())
        }
        _ => match cursor.take_while(|c| c.is_alphanumeric() || "+-.".contains(c)).parse() {
            Ok(value @ (Value::Bool(_) | Value::Number(_))) => value.to_string(),
            _ => {
                let expected = "expected a path from `@`, a quoted text, a number, true or false";
                return Err(start.error(expected));
            }
        },
    };
    cursor.skip_spaces();
    Ok(operand)
}

/// A text in single or double quotes, with Go's usual escapes.
pub(super) fn quoted(cursor: &mut Cursor<'_>) -> Result<String, String> {
    let start = *cursor;
    let (quote, mut text) = (cursor.take_char(), String::new());
    loop {
        let at = *cursor;
        text.push(match cursor.take_char() {
            None => return Err(start.error("this quote is not closed")),
            end if end == quote => return Ok(text),
            Some('\\') => escaped(cursor).ok_or_else(|| at.error("unknown escape"))?,
            Some(c) => c,
        });
    }
}

fn escaped(cursor: &mut Cursor<'_>) -> Option<char> {
    let digits = match cursor.take_char()? {
        'n' => return Some('\n'),
        't' => return Some('\t'),
        'r' => return Some('\r'),
        'x' => 2,
        'u' => 4,
        c => return c.is_ascii_punctuation().then_some(c),
    };
    let code =
        (0..digits).try_fold(0, |code, _| Some(code * 16 + cursor.take_char()?.to_digit(16)?));
    char::from_u32(code?)
}
