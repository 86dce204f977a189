//! Writes a value as the JSON that the server writes: the same order, escapes and number forms.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::Error;
use crate::table::{Message, Shape};
use crate::value::{Members, Value, element, entry, text};
use crate::wire::Records;

pub(crate) fn to_json(value: Value<'_>, minor_version: u16) -> Result<String, Error> {
    let mut writer = Writer { out: String::new(), minor_version };
    writer.value(value)?;
    Ok(writer.out)
}

struct Writer {
    out: String,
    minor_version: u16,
}

impl Writer {
    fn value(&mut self, value: Value<'_>) -> Result<(), Error> {
        match value {
            Value::Null => self.out.push_str("null"),
            Value::Bool(value) => self.out.push_str(if value { "true" } else { "false" }),
            Value::Int(number) => self.out.push_str(&number.to_string()),
            Value::Float(number) => self.out.push_str(&float(number)),
            Value::Text(bytes) => self.string(&text(bytes)),
            Value::Bytes(bytes) => self.string(&BASE64_STANDARD.encode(bytes)),
            Value::Time(time) => self.string(&time.to_rfc3339()),
            Value::Json(json) => self.embedded(&text(json)),
            Value::Object(message, records) => {
                self.out.push('{');
                if let Some((api_version, kind)) = message.kind {
                    self.member("kind", Value::Text(kind.as_bytes()))?;
                    self.member("apiVersion", Value::Text(api_version.as_bytes()))?;
                }
                self.members(message, records)?;
                self.close('}');
            }
            Value::List(of, mut list) => {
                self.out.push('[');
                while let Some(value) = element(of, &mut list)? {
                    self.value(value)?;
                    self.out.push(',');
                }
                self.close(']');
            }
            Value::Map(of, mut map) => {
                self.out.push('{');
                while let Some((key, value)) = entry(of, &mut map)? {
                    self.member(&text(key), value)?;
                }
                self.close('}');
            }
        }
        Ok(())
    }

    fn members(&mut self, message: &'static Message, records: Records<'_>) -> Result<(), Error> {
        let mut members = Members::new(message, records, self.minor_version);
        let mut sorted = Vec::with_capacity(message.fields.len());
        while let Some(member) = members.next()? {
            sorted.push(member);
        }
        sorted.sort_unstable_by_key(|(field, _)| field.position);
        sorted.into_iter().try_for_each(|(field, value)| match (field.shape, value) {
            (Shape::Inline, Value::Object(message, records)) => self.members(message, records),
            _ => self.member(field.name, value),
        })
    }

    fn member(&mut self, name: &str, value: Value<'_>) -> Result<(), Error> {
        self.string(name);
        self.out.push(':');
        self.value(value)?;
        self.out.push(',');
        Ok(())
    }

    /// Writes a closing bracket in place of the comma after the last value.
    fn close(&mut self, bracket: char) {
        if self.out.ends_with(',') {
            self.out.pop();
        }
        self.out.push(bracket);
    }

    fn string(&mut self, string: &str) {
        let is_plain = |byte| matches!(byte, b' '..=b'~') && !br#""\<>&"#.contains(&byte);
        if string.bytes().all(is_plain) {
            self.out.extend(["\"", string, "\""]);
        } else {
            self.embedded(&serde_json::Value::from(string).to_string());
        }
    }

    /// Copies valid JSON as Go does: without white space, and with escapes for the characters that
    /// are special in HTML or JavaScript.
    fn embedded(&mut self, json: &str) {
        let (mut in_string, mut after_backslash) = (false, false);
        for character in json.chars() {
            match character {
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    self.out.push_str(&format!("\\u{:04x}", u32::from(character)));
                }
                ' ' | '\t' | '\r' | '\n' if !in_string => {}
                _ => self.out.push(character),
            }
            in_string ^= character == '"' && !after_backslash;
            after_backslash = character == '\\' && !after_backslash;
        }
    }
}

fn float(number: f64) -> String {
    match number.abs() {
        1e21.. => format!("{number:e}").replace('e', "e+"),
        0.0 | 1e-6.. => number.to_string(),
        _ => format!("{number:e}"),
    }
}
