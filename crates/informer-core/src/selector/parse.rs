//! Reads the text of a selector.

use std::collections::BTreeSet;

use super::requirement::{Requirement, Test, bound, check_key, check_value};
use crate::{Error, ErrorKind};

const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '>', '<'];

pub(super) fn requirements(text: &str) -> Result<BTreeSet<Requirement>, Error> {
    let mut parser = Parser { text, at: 0, token: "" };
    parser.advance();
    let mut all = BTreeSet::new();
    while !parser.token.is_empty() {
        if !all.is_empty() && !parser.eat(",") {
            return Err(parser.expected("\",\" or the end"));
        }
        all.insert(parser.requirement()?);
    }
    Ok(all)
}

struct Parser<'a> {
    text: &'a str,
    /// Where `token` starts.
    at: usize,
    /// The next operator or word, empty at the end. `in` and `notin` are words like any other,
    /// since they are legal keys and values.
    token: &'a str,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) {
        let rest = self.text[self.at + self.token.len()..].trim_start_matches(BLANKS);
        let length = if rest.starts_with("==") || rest.starts_with("!=") {
            2
        } else if rest.starts_with(SYMBOLS) {
            1
        } else {
            rest.find(|c| BLANKS.contains(&c) || SYMBOLS.contains(&c)).unwrap_or(rest.len())
        };
        (self.at, self.token) = (self.text.len() - rest.len(), &rest[..length]);
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    fn at_requirement_end(&self) -> bool {
        matches!(self.token, "" | ",")
    }

    /// Takes a word that `read` accepts.
    fn word<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Result<T, Error> {
        if self.token.is_empty() || self.token.starts_with(SYMBOLS) {
            return Err(self.expected(what));
        }
        let word = read(self.token).map_err(|why| self.fault(&why))?;
        self.advance();
        Ok(word)
    }

    fn requirement(&mut self) -> Result<Requirement, Error> {
        let negated = self.eat("!");
        let key = self.word("a key", |key| check_key(key).map(|()| key.into()))?;
        let test = if negated {
            Test::DoesNotExist
        } else if self.at_requirement_end() {
            Test::Exists
        } else if self.eat("=") || self.eat("==") {
            Test::In(self.single_value()?)
        } else if self.eat("!=") {
            Test::NotIn(self.single_value()?)
        } else if self.eat("in") {
            Test::In(self.value_set()?)
        } else if self.eat("notin") {
            Test::NotIn(self.value_set()?)
        } else if self.eat(">") {
            Test::Above(self.word("an integer", bound)?)
        } else if self.eat("<") {
            Test::Below(self.word("an integer", bound)?)
        } else {
            return Err(self.expected("an operator (=, ==, !=, in, notin, >, <), \",\" or the end"));
        };
        Ok(Requirement { key, test })
    }

    fn value(&mut self) -> Result<Box<str>, Error> {
        self.word("a value", |value| check_value(value).map(|()| value.into()))
    }

    fn single_value(&mut self) -> Result<BTreeSet<Box<str>>, Error> {
        Ok([if self.at_requirement_end() { "".into() } else { self.value()? }].into())
    }

    /// Reads a list of values. An omitted value is the empty string, so `()` is a set of one.
    fn value_set(&mut self) -> Result<BTreeSet<Box<str>>, Error> {
        if !self.eat("(") {
            return Err(self.expected("\"(\""));
        }
        let mut values = BTreeSet::new();
        loop {
            values.insert(if matches!(self.token, "," | ")") { "".into() } else { self.value()? });
            if self.eat(")") {
                return Ok(values);
            }
            if !self.eat(",") {
                return Err(self.expected("\",\" or \")\""));
            }
        }
    }

    fn expected(&self, what: &str) -> Error {
        self.fault(&match self.token {
            "" => format!("expected {what}, found the end"),
            token => format!("expected {what}, found {token:?}"),
        })
    }

    fn fault(&self, why: &str) -> Error {
        // The text before the error is valid and therefore ASCII, so the byte offset is the column.
        let (text, column) = (self.text, self.at + 1);
        let message = format!("invalid label selector {text:?} at column {column}: {why}");
        Error::new(ErrorKind::Invalid, message)
    }
}
