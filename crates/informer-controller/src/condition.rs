//! The conditions in an object's status.

use informer_core::{Error, ErrorKind, Object};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::{cut, whole_seconds};

/// The longest message that Kubernetes' schema for a condition allows.
const MESSAGE_LIMIT: usize = 32768;

/// One entry of `status.conditions`, with the fields of Kubernetes' `metav1.Condition`.
///
/// Its methods work on a list of any type with that JSON: `k8s-openapi`'s, your own, or this one.
///
/// ```
/// use informer_controller::Condition;
/// use informer_fake::{Header, Object};
///
/// let site = Object::new(Header::new("shop/web").with_generation(3), ());
/// let mut conditions: Vec<Condition> = Vec::new();
/// let ready = Condition::new("Ready", false, "NoImage").with_message("spec.image is empty");
/// assert!(ready.set_in(&mut conditions, &site)?);
/// assert!(!ready.set_in(&mut conditions, &site)?);
///
/// let found = Condition::find(&conditions, "Ready").unwrap();
/// assert_eq!((found.is_true(), found.observed_generation()), (false, Some(3)));
/// # Ok::<(), informer_fake::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Condition {
    #[serde(rename = "type")]
    name: String,
    status: ConditionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_transition_time: Option<String>,
}

/// Whether a [`Condition`] holds. A `bool` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// The controller cannot tell. Any other text is read as this too.
    #[serde(other)]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Condition {
    /// A condition of a type such as `Ready`, with an empty message. `reason` is one word in
    /// CamelCase, for programs to read.
    pub fn new(type_name: &str, status: impl Into<ConditionStatus>, reason: &str) -> Self {
        Self {
            name: type_name.to_owned(),
            status: status.into(),
            reason: Some(reason.to_owned()),
            message: Some(String::new()),
            observed_generation: None,
            last_transition_time: None,
        }
    }

    /// Sets the message, which is for people to read. It is cut to 32,768 bytes.
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: Some(cut(message.into(), MESSAGE_LIMIT)), ..self }
    }

    /// Adds this condition to a list, or updates the entry of its type, and returns whether that
    /// changed anything. `object` is the copy that the condition was computed from.
    ///
    /// `observedGeneration` becomes that object's generation. `lastTransitionTime` becomes the
    /// current time only if the entry is new or its status changes. Any other field of the entry is
    /// kept. This fails, and changes nothing, if `C` cannot hold the result.
    pub fn set_in<C: Serialize + DeserializeOwned, T>(
        &self,
        conditions: &mut Vec<C>,
        object: &Object<T>,
    ) -> Result<bool, Error> {
        let found = entry_of(conditions, &self.name);
        let old = found.as_ref().map_or(json!({}), |(_, entry)| entry.clone());
        let time =
            old["lastTransitionTime"].as_str().filter(|_| old["status"] == json!(self.status));
        let time = time.map_or_else(|| whole_seconds(Timestamp::now()), str::to_owned);
        let observed_generation = object.header().generation();
        let ours = Self { observed_generation, last_transition_time: Some(time), ..self.clone() };
        let mut new = old.clone();
        for (field, value) in json!(ours).as_object().into_iter().flatten() {
            new[field] = value.clone();
        }
        let new: C = serde_json::from_value(new).map_err(|error| {
            let error = Error::new(ErrorKind::Invalid, error.to_string()).with_key(object);
            error.during("set", format!("the condition {}", self.name))
        })?;
        let has_changed = serde_json::to_value(&new).ok() != Some(old);
        match found {
            Some((index, _)) => conditions[index] = new,
            None => conditions.push(new),
        }
        Ok(has_changed)
    }

    /// The condition of this type in a list.
    pub fn find<C: Serialize>(conditions: &[C], type_name: &str) -> Option<Self> {
        serde_json::from_value(entry_of(conditions, type_name)?.1).ok()
    }

    /// Removes the condition of this type from a list, and returns whether it was there.
    pub fn remove<C: Serialize>(conditions: &mut Vec<C>, type_name: &str) -> bool {
        entry_of(conditions, type_name).map(|(index, _)| conditions.remove(index)).is_some()
    }

    /// Its `type`, such as `Ready`.
    pub fn type_name(&self) -> &str {
        &self.name
    }

    /// Whether it holds.
    pub fn status(&self) -> ConditionStatus {
        self.status
    }

    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    /// Why it has that status, as one word.
    pub fn reason(&self) -> &str {
        self.reason.as_deref().unwrap_or("")
    }

    /// Why it has that status, for people to read.
    pub fn message(&self) -> &str {
        self.message.as_deref().unwrap_or("")
    }

    /// The generation of the object that it was computed from.
    pub fn observed_generation(&self) -> Option<i64> {
        self.observed_generation
    }

    /// When its status last changed, in RFC 3339.
    pub fn last_transition_time(&self) -> Option<&str> {
        self.last_transition_time.as_deref()
    }
}

/// The position and the JSON of the entry of this type.
fn entry_of<C: Serialize>(conditions: &[C], type_name: &str) -> Option<(usize, Value)> {
    let entries = conditions.iter().map(|entry| serde_json::to_value(entry).unwrap_or_default());
    entries.enumerate().find(|(_, entry)| entry["type"] == type_name)
}

#[cfg(test)]
mod tests {
    use informer_core::Header;

    use super::*;

    const THEN: &str = "2001-01-01T00:00:00Z";

    fn object(generation: i64) -> Object<()> {
        Object::new(Header::new("a/b").with_generation(generation), ())
    }

    #[test]
    fn the_time_moves_only_with_the_status_and_other_fields_and_entries_are_kept() {
        let other = json!({"type": "Other", "status": "True"});
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": THEN, "x": 1});
        let mut conditions = vec![ready, other.clone()];
        let condition = Condition::new("Ready", true, "Why").with_message("text");
        let changes = [2, 2, 3].map(|it| condition.set_in(&mut conditions, &object(it)).unwrap());
        assert_eq!(changes, [true, false, true]);
        let expected = json!({
            "type": "Ready", "status": "True", "reason": "Why", "message": "text", "x": 1,
            "observedGeneration": 3, "lastTransitionTime": THEN,
        });
        assert_eq!(conditions, [expected, other.clone()]);

        let unknown = Condition::new("Ready", ConditionStatus::Unknown, "Lost");
        assert!(unknown.set_in(&mut conditions, &object(3)).unwrap());
        let found = Condition::find(&conditions, "Ready").unwrap();
        let time = found.last_transition_time().unwrap();
        assert!(time > THEN && time.len() == THEN.len(), "{time}");
        assert_eq!(
            (found.status(), found.reason(), found.message()),
            (unknown.status(), "Lost", "")
        );
        assert_eq!(["Ready"; 2].map(|it| Condition::remove(&mut conditions, it)), [true, false]);
        assert_eq!(conditions, [other]);
    }

    #[test]
    fn a_type_with_fewer_fields_works_and_one_that_cannot_hold_it_is_an_error() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Short<S> {
            r#type: String,
            status: S,
        }
        let (ready, mut short) =
            (Condition::new("Ready", true, "Why"), Vec::<Short<String>>::new());
        assert_eq!([1, 2].map(|it| ready.set_in(&mut short, &object(it)).unwrap()), [true, false]);
        assert!(Condition::find(&short, "Ready").unwrap().is_true());

        let mut unfit = Vec::<Short<bool>>::new();
        let error = ready.set_in(&mut unfit, &object(1)).unwrap_err().to_string();
        assert!(error.starts_with("cannot set the condition Ready: a/b: invalid type"), "{error}");
        assert_eq!(unfit, []);
    }
}
