//! Label selectors.

mod parse;
mod requirement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use self::requirement::{Requirement, Test, check_key, check_value};
use crate::{Error, ErrorKind};

/// A Kubernetes label selector: requirements that must all hold. The default selects everything.
///
/// | Text | The label `a` |
/// | --- | --- |
/// | `a=x`, `a==x`, `a in (x,y)` | has one of these values |
/// | `a!=x`, `a notin (x,y)` | is missing, or has none of these values |
/// | `a`, `!a` | is present, is missing |
/// | `a>1`, `a<9` | is such an integer |
///
/// Parsing accepts what an API server accepts from 1.35 on, except for a NUL character, after which
/// the server may ignore the rest. Order, spacing, repetition and the spelling of an operator play
/// no part in equality. `Display` gives text that older servers also read, with the same meaning.
///
/// ```
/// use informer_core::Selector;
///
/// let selector: Selector = "tier notin (db, cache), app == web".parse()?;
/// assert_eq!(selector.to_string(), "app=web,tier notin (cache,db)");
/// assert!(selector.matches(|key| (key == "app").then_some("web")));
/// # Ok::<(), informer_core::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector(BTreeSet<Requirement>);

impl Selector {
    /// Selects objects that have all of these labels, as `matchLabels` does.
    ///
    /// Fails with [`ErrorKind::Invalid`] on a key or value that no label can have.
    pub fn from_labels(
        labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, Error> {
        Self::from_expressions(labels.into_iter().map(|(key, value)| (key, "In", [value])))
    }

    /// Selects by `matchExpressions`, each given as key, operator and values.
    ///
    /// `In` and `NotIn` take one value or more, `Exists` and `DoesNotExist` none, and `Gt` and
    /// `Lt`, which node selectors have, one integer. Anything else is [`ErrorKind::Invalid`].
    ///
    /// ```
    /// # use informer_core::Selector;
    /// # struct Expression { key: String, operator: String, values: Option<Vec<String>> }
    /// # struct LabelSelector {
    /// #     match_labels: Option<std::collections::BTreeMap<String, String>>,
    /// #     match_expressions: Option<Vec<Expression>>,
    /// # }
    /// fn convert(from: &LabelSelector) -> Result<Selector, informer_core::Error> {
    ///     let expressions = from.match_expressions.iter().flatten();
    ///     let expressions = expressions.map(|e| (&e.key, &e.operator, e.values.iter().flatten()));
    ///     let labels = Selector::from_labels(from.match_labels.iter().flatten())?;
    ///     Ok(labels.and(Selector::from_expressions(expressions)?))
    /// }
    /// ```
    pub fn from_expressions(
        expressions: impl IntoIterator<
            Item = (impl AsRef<str>, impl AsRef<str>, impl IntoIterator<Item = impl AsRef<str>>),
        >,
    ) -> Result<Self, Error> {
        let requirements = expressions.into_iter().map(|(key, operator, values)| {
            let key = key.as_ref();
            let values = values.into_iter().map(|value| value.as_ref().into()).collect();
            expression(key, operator.as_ref(), values).map_err(|why| {
                Error::new(ErrorKind::Invalid, format!("invalid label selector on {key:?}: {why}"))
            })
        });
        requirements.collect::<Result<_, _>>().map(Self)
    }

    /// Selects what both select.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Whether there is no requirement, so that everything is selected.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each `=` and `in`, the label's name and the values of which it must have one.
    pub(crate) fn required_values(
        &self,
    ) -> impl Iterator<Item = (&str, impl Iterator<Item = &str>)> {
        self.0.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) => Some((&*requirement.key, values.iter().map(|value| &**value))),
            _ => None,
        })
    }

    /// Whether an object is selected, given a function that looks up its labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.test.passes(label(&requirement.key)))
    }
}

fn expression(key: &str, operator: &str, values: Vec<Box<str>>) -> Result<Requirement, String> {
    check_key(key)?;
    values.iter().try_for_each(|value| check_value(value))?;
    let test = match (operator, values.as_slice()) {
        ("In", [_, ..]) => Test::In(values.into_iter().collect()),
        ("NotIn", [_, ..]) => Test::NotIn(values.into_iter().collect()),
        ("Exists", []) => Test::Exists,
        ("DoesNotExist", []) => Test::DoesNotExist,
        ("Gt", [value]) => Test::Above(requirement::bound(value)?),
        ("Lt", [value]) => Test::Below(requirement::bound(value)?),
        ("In" | "NotIn", _) => return Err(format!("{operator} needs at least one value")),
        ("Exists" | "DoesNotExist", _) => return Err(format!("{operator} takes no values")),
        ("Gt" | "Lt", _) => return Err(format!("{operator} takes exactly one value")),
        _ => {
            let known = "In, NotIn, Exists, DoesNotExist, Gt or Lt";
            return Err(format!("the operator is {operator:?}, expected {known}"));
        }
    };
    Ok(Requirement { key: key.into(), test })
}

impl FromStr for Selector {
    type Err = Error;

    /// Fails with [`ErrorKind::Invalid`], giving the column of the fault.
    fn from_str(text: &str) -> Result<Self, Error> {
        parse::requirements(text).map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, requirement) in self.0.iter().enumerate() {
            write!(f, "{}{requirement}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Selector({:?})", self.to_string())
    }
}

impl From<&Selector> for String {
    fn from(selector: &Selector) -> Self {
        selector.to_string()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}
