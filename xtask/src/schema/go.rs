//! Reads the type declarations of a Go package. It relies on the layout that gofmt gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// A type's package, as its import path, and its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) package: String,
    pub(super) name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    /// A type of the language, such as `string`, or one that this parser does not know.
    Basic(String),
    Named(Name),
    Pointer(Box<Type>),
    Slice(Box<Type>),
    /// A map with values of this type.
    Map(Box<Type>),
}

#[derive(Clone)]
pub(super) struct Field {
    /// `None` for an embedded struct.
    pub(super) name: Option<String>,
    pub(super) of: Type,
    tags: String,
}

impl Field {
    /// The parts of a struct tag, such as `["name", "omitempty"]` for `json`.
    pub(super) fn tag(&self, key: &str) -> Vec<&str> {
        let value = self.tags.split_once(&format!("{key}:\"")).and_then(|(_, v)| v.split_once('"'));
        value.map(|(value, _)| value.split(',').collect()).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(super) enum Declaration {
    Struct(Vec<Field>),
    /// Another name for a type, such as `type UID string`.
    Same(Type),
}

#[derive(Default)]
pub(super) struct Package {
    /// The constant `GroupName`, which API packages have.
    pub(super) group: Option<String>,
    pub(super) types: BTreeMap<String, Declaration>,
    /// The types that have a `MarshalJSON` method.
    pub(super) custom_json: BTreeSet<String>,
}

impl Package {
    pub(super) fn load(root: &Path, path: &str) -> Result<Self> {
        let (mut package, folder) = (Self::default(), root.join(path));
        let unreadable = || format!("cannot read the Go package in {}", folder.display());
        for entry in fs::read_dir(&folder).with_context(unreadable)? {
            let file = entry?.path();
            let name = file.to_string_lossy();
            if name.ends_with(".go") && !name.ends_with("_test.go") {
                package.read(path, &fs::read_to_string(&file).with_context(unreadable)?);
            }
        }
        Ok(package)
    }

    fn read(&mut self, package: &str, source: &str) {
        let mut scope = Scope { package, imports: BTreeMap::new() };
        let mut in_comment = false;
        let mut lines = source.lines().filter(|line| {
            let skip = in_comment || line.trim_start().starts_with("/*");
            in_comment = skip && !line.contains("*/");
            !skip && !line.trim().is_empty() && !line.trim_start().starts_with("//")
        });
        while let Some(line) = lines.next() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["import", "("] => {
                    lines
                        .by_ref()
                        .take_while(|line| *line != ")")
                        .for_each(|line| scope.import(line));
                }
                ["import", ..] => scope.import(&line["import".len()..]),
                ["const", "GroupName", "=", group] | ["GroupName", "=", group] => {
                    self.group = Some(group.trim_matches('"').to_owned());
                }
                ["func", _, receiver, "MarshalJSON()", ..] => {
                    self.custom_json.insert(receiver.trim_matches(['*', ')']).to_owned());
                }
                // A type that is declared inside a function is indented.
                _ if !line.starts_with("type ") => {}
                [_, name, "struct", "{", ..] => {
                    let body = lines.by_ref().take_while(|line| *line != "}");
                    let fields = body.map(|line| scope.field(line)).collect();
                    self.types.insert(name.to_owned(), Declaration::Struct(fields));
                }
                [_, name, "struct{}", ..] => {
                    self.types.insert(name.to_owned(), Declaration::Struct(Vec::new()));
                }
                [_, name, "=", of, ..] | [_, name, of, ..] => {
                    self.types.insert(name.to_owned(), Declaration::Same(scope.parse_type(of)));
                }
                _ => {}
            }
        }
    }
}

/// What the names in one file refer to.
struct Scope<'a> {
    package: &'a str,
    imports: BTreeMap<&'a str, &'a str>,
}

impl<'a> Scope<'a> {
    fn import(&mut self, line: &'a str) {
        if let [alias, path, ..] = line.split('"').map(str::trim).collect::<Vec<_>>()[..] {
            let last = path.rsplit('/').next().unwrap_or(path);
            self.imports.insert(if alias.is_empty() { last } else { alias }, path);
        }
    }

    fn field(&self, line: &str) -> Field {
        let (declaration, tags) = line.split_once('`').unwrap_or((line, ""));
        let mut words = declaration.split_whitespace().take_while(|word| !word.starts_with("//"));
        let (name, of) = match (words.next().unwrap_or(""), words.next()) {
            (name, Some(of)) => (Some(name.to_owned()), of),
            (embedded, None) => (None, embedded),
        };
        Field { name, of: self.parse_type(of), tags: tags.to_owned() }
    }

    fn parse_type(&self, text: &str) -> Type {
        let inner = |text| Box::new(self.parse_type(text));
        let named = |package: &str, name: &str| {
            Type::Named(Name { package: package.to_owned(), name: name.to_owned() })
        };
        if let Some(rest) = text.strip_prefix('*') {
            Type::Pointer(inner(rest))
        } else if let Some(rest) = text.strip_prefix("[]") {
            Type::Slice(inner(rest))
        } else if let Some((_, value)) = text.strip_prefix("map[").and_then(|t| t.split_once(']')) {
            Type::Map(inner(value))
        } else if let Some((alias, name)) = text.split_once('.') {
            named(self.imports.get(alias).unwrap_or(&alias), name)
        } else if text.starts_with(char::is_uppercase) {
            named(self.package, text)
        } else {
            Type::Basic(text.to_owned())
        }
    }
}
