//! The value of `-o`.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};

use crate::cursor::Cursor;
use crate::jsonpath::{Path, Template};

#[derive(Clone, Debug)]
pub(crate) enum Format {
    Table,
    Wide,
    Diff,
    Name,
    Json,
    Yaml,
    JsonPath(Template),
    /// The heading and the path of each column.
    CustomColumns(Vec<(String, Path)>),
}

impl Format {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut cursor = Cursor::new(text);
        let start = cursor;
        let format = match cursor.take_while(|c| c != '=') {
            "table" => Self::Table,
            "wide" => Self::Wide,
            "diff" => Self::Diff,
            "name" => Self::Name,
            "json" => Self::Json,
            "yaml" => Self::Yaml,
            "jsonpath" => {
                cursor.expect("=")?;
                Self::JsonPath(Template::parse(&mut cursor)?)
            }
            "custom-columns" => {
                cursor.expect("=")?;
                Self::CustomColumns(columns(&mut cursor)?)
            }
            "go-template" | "go-template-file" | "template" | "templatefile" => {
                return Err(start.error("there are no Go templates: use jsonpath=TEMPLATE or json"));
            }
            _ => {
                return Err(start.error(
                    "expected table, wide, diff, name, json, yaml, jsonpath=TEMPLATE or \
                     custom-columns=HEADING:PATH,…",
                ));
            }
        };
        cursor.expect_end().map(|()| format)
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self, Self::Table | Self::Wide)
    }

    /// Whether it says who made each change.
    pub(super) fn names_managers(&self) -> bool {
        self.is_table() || matches!(self, Self::Diff | Self::Json | Self::Yaml)
    }

    /// Whether one of its paths asks for `managedFields`.
    pub(super) fn names_managed_fields(&self) -> bool {
        match self {
            Self::JsonPath(template) => template.names_managed_fields(),
            Self::CustomColumns(columns) => columns.iter().any(|it| it.1.names_managed_fields()),
            _ => false,
        }
    }
}

fn columns(cursor: &mut Cursor<'_>) -> Result<Vec<(String, Path)>, String> {
    let mut columns = Vec::new();
    while columns.is_empty() || cursor.skip(",") {
        let heading = cursor.take_while(|c| c != ':' && c != ',').to_owned();
        if !cursor.skip(":") {
            return Err(cursor.error("expected `:` and a path, as in NAME:.metadata.name"));
        }
        columns.push((heading, Path::parse_relaxed(cursor)?));
    }
    Ok(columns)
}

/// [`Format::parse`], with the words that a shell completes.
#[derive(Clone)]
pub(super) struct FormatParser;

impl TypedValueParser for FormatParser {
    type Value = Format;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Format, clap::Error> {
        Format::parse.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let words =
            ["table", "wide", "diff", "name", "json", "yaml", "jsonpath=", "custom-columns="];
        Some(Box::new(words.into_iter().map(PossibleValue::new)))
    }
}
