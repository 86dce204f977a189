//! One change to print, and the options that decide how it looks.

use anstyle::{AnsiColor, Style};
use informer_http::{Cause, Error, Packed};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::Field;

/// How the command holds an object.
pub(crate) type Held = Packed<Value>;

pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();

pub(super) struct Change<'a> {
    pub(super) verb: &'static str,
    pub(super) style: Style,
    pub(super) cause: Cause,
    pub(super) resource: &'a str,
    pub(super) key: String,
    pub(super) old: Option<&'a Held>,
    pub(super) object: &'a Held,
}

impl Change<'_> {
    /// The JSON of the object before the change, if it was modified, and of the object itself.
    pub(super) fn states(&self) -> Result<[Option<Box<RawValue>>; 2], Error> {
        Ok([self.old.map(Held::decode_as).transpose()?, Some(self.object.decode_as()?)])
    }
}

pub(super) struct Options {
    pub(super) colour: bool,
    /// The width of the screen, asked for each row since it can be resized. `None` in a pipe.
    pub(super) columns: fn() -> Option<usize>,
    pub(super) many_resources: bool,
    pub(super) show_secrets: bool,
}

impl Options {
    /// `style`, or no style if colour is off.
    pub(super) fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    pub(super) fn paint(&self, style: Style, text: &str) -> String {
        let style = self.style(style);
        format!("{style}{text}{style:#}")
    }

    pub(super) fn columns(&self) -> usize {
        (self.columns)().unwrap_or(usize::MAX)
    }

    pub(super) fn hides(&self, change: &Change<'_>, field: &Field<'_>) -> bool {
        !self.show_secrets && change.resource == "secrets" && field.may_hold_a_secret()
    }
}
