//! A JSON text as a tree that a path can be evaluated on.

use std::borrow::Cow;
use std::cell::OnceCell;

use jsonpath_rust::query::queryable::Queryable;

use crate::json::{DEPTH_LIMIT, Json};

/// A JSON value that is split into its parts only when a path enters it. So a path pays for what
/// it visits, and not for the whole object.
#[derive(Clone, Debug)]
pub(crate) struct Node<'a> {
    json: Json<'a>,
    depth: usize,
    content: OnceCell<Box<Content<'a>>>,
}

#[derive(Clone, Debug)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Number(f64),
    Items(Vec<Node<'a>>),
    /// Sorted by name.
    Members(Vec<(Cow<'a, str>, Node<'a>)>),
    /// `true`, `false`, `null`, or a value that is too deep to enter.
    Other,
}

impl<'a> Node<'a> {
    pub(crate) fn new(json: Json<'a>) -> Self {
        Self { json, depth: 0, content: OnceCell::new() }
    }

    pub(crate) fn json(&self) -> Json<'a> {
        self.json
    }

    /// The members of an object, sorted by name. Other values have none.
    pub(crate) fn members(&self) -> &[(Cow<'a, str>, Self)] {
        match self.json.is_object().then(|| self.content()) {
            Some(Content::Members(members)) => members,
            _ => &[],
        }
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Self> {
        let members = self.members();
        Some(&members[members.binary_search_by(|member| (*member.0).cmp(name)).ok()?].1)
    }

    fn content(&self) -> &Content<'a> {
        let part = |json| Self { depth: self.depth + 1, ..Self::new(json) };
        self.content.get_or_init(|| {
            Box::new(match self.json {
                _ if self.depth >= DEPTH_LIMIT => Content::Other,
                json if json.is_array() => {
                    let mut items: Vec<_> = json.items().map(part).collect();
                    items.shrink_to_fit();
                    Content::Items(items)
                }
                json if json.is_object() => {
                    let mut members: Vec<_> =
                        json.members().map(|(name, value)| (name, part(value))).collect();
                    members.shrink_to_fit();
                    members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                    Content::Members(members)
                }
                json => match json.as_str() {
                    Some(text) => Content::Text(text),
                    None => json.text().parse().map_or(Content::Other, Content::Number),
                },
            })
        })
    }

    /// A constant in a filter. It has no text, because it is compared and never printed.
    fn constant(content: Content<'a>) -> Self {
        Self { content: Box::new(content).into(), ..Self::new(Json::NULL) }
    }
}

impl Queryable for Node<'_> {
    fn get(&self, key: &str) -> Option<&Self> {
        self.member(key)
    }

    fn as_array(&self) -> Option<&Vec<Self>> {
        match self.json.is_array().then(|| self.content()) {
            Some(Content::Items(items)) => Some(items),
            _ => None,
        }
    }

    /// The names are left empty. The evaluator only copies them into the location of each result,
    /// which we do not read, and one long name above many results would fill the memory.
    fn as_object(&self) -> Option<Vec<(&str, &Self)>> {
        self.json.is_object().then(|| self.members().iter().map(|(_, node)| ("", node)).collect())
    }

    fn as_str(&self) -> Option<&str> {
        if let Content::Text(text) = self.content() { Some(text) } else { None }
    }

    fn as_i64(&self) -> Option<i64> {
        self.json.text().parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        if let Content::Number(number) = self.content() { Some(*number) } else { None }
    }

    fn as_bool(&self) -> Option<bool> {
        self.json.text().parse().ok()
    }

    fn null() -> Self {
        Self::new(Json::NULL)
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.as_str(), self.as_f64()) == (other.as_str(), other.as_f64())
            && (self.as_str().is_some() || self.as_f64().is_some() || self.json == other.json)
    }
}

impl Default for Node<'_> {
    fn default() -> Self {
        Self::null()
    }
}

impl From<&str> for Node<'_> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<String> for Node<'_> {
    fn from(text: String) -> Self {
        Self::constant(Content::Text(text.into()))
    }
}

impl From<bool> for Node<'_> {
    fn from(value: bool) -> Self {
        Self::new(Json::new(if value { "true" } else { "false" }))
    }
}

impl From<i64> for Node<'_> {
    fn from(number: i64) -> Self {
        (number as f64).into()
    }
}

impl From<f64> for Node<'_> {
    fn from(number: f64) -> Self {
        Self::constant(Content::Number(number))
    }
}

impl From<Vec<Self>> for Node<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self::constant(Content::Items(items))
    }
}
