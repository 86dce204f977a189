//! One change to print, and the options that decide how it looks.

use std::borrow::Cow;
use std::cell::OnceCell;

use anstyle::{AnsiColor, Style};
use informer_http::{Cause, Error, Object};
use serde_json::value::RawValue;

use super::fields::{Field, Filter, Sides};
use super::managers::{Managers, Writes};
use crate::json::Json;
use crate::secrets;
use crate::text::printable;
use crate::watched::{Held, Watched};

pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();

pub(super) struct Change<'a> {
    pub(super) verb: &'static str,
    pub(super) style: Style,
    pub(super) cause: Cause,
    /// `None` if nobody can be named for this change.
    pub(super) writes: Option<Writes>,
    pub(super) watched: &'a Watched,
    pub(super) key: String,
    pub(super) old: Option<&'a Held>,
    pub(super) object: &'a Object<Held>,
    /// The JSON of `old` and of `object`, once a format has asked for it.
    pub(super) states: [OnceCell<Result<Box<RawValue>, Error>>; 2],
}

impl Change<'_> {
    pub(super) fn new_state(&self) -> Result<Json<'_>, &Error> {
        self.states[1].get_or_init(|| self.object.decode_as()).as_deref().map(Json::from)
    }

    /// The JSON of the object before the change, if it was modified, and of the object itself.
    pub(super) fn sides(&self) -> Result<Sides<'_>, &Error> {
        let old = self.old.map(|old| self.states[0].get_or_init(|| old.decode_as()).as_deref());
        Ok([old.transpose()?.map(Json::from), Some(self.new_state()?)])
    }

    /// The object's JSON, without `managedFields` unless those are shown.
    pub(super) fn json(&self, opts: &Options) -> Result<Cow<'_, str>, &Error> {
        let object = self.new_state()?;
        if opts.filter.shows_managed_fields || !object.text().contains("\"managedFields\"") {
            return Ok(object.text().into());
        }
        let stripped = object.with_members(|name, value| match name {
            "metadata" => Some(Cow::Owned(value.with_members(|name, value| {
                (name != "managedFields").then(|| value.text().into())
            }))),
            _ => Some(value.text().into()),
        });
        Ok(stripped.into())
    }

    /// [`json`](Self::json) with the object's kind, and with a Secret's content hidden if `hide`.
    pub(super) fn document(&self, opts: &Options, hide: bool) -> Result<String, &Error> {
        let json = self.json(opts)?;
        let json = self.watched.with_kind(Json::new(&json));
        Ok(if hide { secrets::hide(Json::new(&json)) } else { json.into_owned() })
    }

    pub(super) fn managers(&self) -> Managers<'_> {
        let known = self.writes.and_then(|writes| Some(Managers::new(self.sides().ok()?, writes)));
        known.unwrap_or_default()
    }

    /// The resource and the key, ready to print.
    pub(super) fn subject(&self) -> String {
        printable(&format!("{} {}", self.watched.resource, self.key)).into_owned()
    }
}

pub(super) struct Options {
    pub(super) colour: bool,
    /// The width of the screen, asked for each row since it can be resized. `None` in a pipe.
    pub(super) columns: fn() -> Option<usize>,
    pub(super) filter: Filter,
    pub(super) show_secrets: bool,
    pub(super) no_headers: bool,
    pub(super) label_columns: Vec<String>,
    pub(super) show_labels: bool,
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

    pub(super) fn hides_content(&self, change: &Change<'_>) -> bool {
        !self.show_secrets && change.watched.resource == secrets::RESOURCE
    }

    pub(super) fn hides(&self, change: &Change<'_>, field: &Field<'_>) -> bool {
        self.hides_content(change) && secrets::may_be_in(field.path)
    }
}
