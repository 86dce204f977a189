//! Decides whether a condition holds for all that is selected in one cluster.

use std::collections::HashMap;
use std::sync::Arc;

use informer_http::{Informer, Key, Lookup, Object, Snapshot, Status, Unknown};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::condition::{Condition, Goal};
use crate::json::Json;
use crate::secrets;
use crate::watched::{Held, Watched};

/// One reason why a condition does not hold.
pub(crate) struct Unmet {
    /// The resource and the key, or the name of the list that the reason is about.
    pub(crate) subject: String,
    pub(crate) reason: String,
}

/// Checks the condition against one cluster's stores. Queued events may be out of date, so it does
/// not use them.
pub(crate) struct Wait<'a> {
    goal: &'a Goal,
    show_secrets: bool,
    parts: Vec<Part>,
    /// The objects that failed the last full check, by part and key. The next full check waits until
    /// each has passed, so that a change does not cost a check of every object.
    failing: Vec<(usize, Key)>,
}

struct Part {
    watched: Arc<Watched>,
    informer: Informer<Held>,
    /// For `delete`, the UID of each object in the first store that was up to date.
    first_uids: Option<HashMap<Key, Option<String>>>,
    /// The objects whose content has passed, which need not be decoded again while they are unchanged.
    passed: Mutex<HashMap<Key, Object<Held>>>,
}

impl<'a> Wait<'a> {
    pub(crate) fn new(
        condition: &'a Condition,
        show_secrets: bool,
        informers: impl IntoIterator<Item = (Arc<Watched>, Informer<Held>)>,
    ) -> Self {
        let part = |(watched, informer)| Part {
            watched,
            informer,
            first_uids: None,
            passed: Mutex::default(),
        };
        let parts = informers.into_iter().map(part).collect();
        Self { goal: &condition.goal, show_secrets, parts, failing: Vec::new() }
    }

    pub(crate) fn holds(&mut self) -> bool {
        while let Some((index, key)) = self.failing.last() {
            let part = &self.parts[*index];
            if self.check(part, &part.informer.store().snapshot(), key).is_err() {
                return false;
            }
            self.failing.pop();
        }
        let mut holds = true;
        self.check_all(false, &mut |_| holds = false);
        holds
    }

    /// Calls `report` for each reason why the condition does not hold.
    pub(crate) fn explain(&mut self, mut report: impl FnMut(Unmet)) {
        self.check_all(true, &mut report);
    }

    /// With `reads_stale`, it also reports what was last seen in a store that is not up to date.
    fn check_all(&mut self, reads_stale: bool, report: &mut dyn FnMut(Unmet)) {
        self.failing.clear();
        // The status is read first, so the objects are at least as new as it says.
        let read = |part: &Part| (part.informer.status(), part.informer.store().snapshot());
        let states: Vec<_> = self.parts.iter().map(read).collect();
        for (part, (status, objects)) in self.parts.iter_mut().zip(&states) {
            if is_current(status) && matches!(self.goal, Goal::Deleted) {
                let uids =
                    objects.iter().map(|it| (it.key().clone(), it.header().uid().map(Into::into)));
                part.first_uids.get_or_insert_with(|| uids.collect());
            }
            part.passed.get_mut().retain(|key, _| objects.get(key).is_some());
            report_stale(status, report);
        }
        let are_current = states.iter().all(|(status, _)| is_current(status));
        if !are_current && !reads_stale {
            return;
        }
        for (index, (part, (status, objects))) in self.parts.iter().zip(&states).enumerate() {
            let never_read = status.undecodable().iter().filter(|key| objects.get(*key).is_none());
            for key in objects.iter().map(|object| object.key()).chain(never_read) {
                if let Err(reason) = self.check(part, objects, key) {
                    let reason = if is_current(status) {
                        reason
                    } else {
                        format!("when last seen, {reason}")
                    };
                    report(Unmet { subject: format!("{} {key}", part.watched.resource), reason });
                    self.failing.push((index, key.clone()));
                }
            }
        }
        if are_current && !matches!(self.goal, Goal::Gone | Goal::Deleted) {
            self.report_missing(&states, report);
        }
    }

    /// A name must exist in each namespace that is watched. The other lists must have one object
    /// between them, or a condition would hold for a selector with a spelling mistake.
    fn report_missing(&self, states: &[(Status, Snapshot<Held>)], report: &mut dyn FnMut(Unmet)) {
        let (mut empty_lists, mut has_any) = (Vec::new(), false);
        for (part, (status, objects)) in self.parts.iter().zip(states) {
            let keys = || objects.iter().map(|object| object.key()).chain(status.undecodable());
            let Some(name) = part.watched.name.as_ref().filter(|_| !part.watched.is_from_category)
            else {
                has_any |= keys().next().is_some();
                empty_lists.push(part.watched.resource.to_string());
                continue;
            };
            for scope in status.sources().iter().map(|source| source.scope()) {
                if !keys().any(|key| scope.contains(key)) {
                    let key = Key::namespaced(scope.namespace().unwrap_or_default(), name);
                    let key = scope.cluster().map_or(key.clone(), |it| key.in_cluster(it));
                    let subject = format!("{} {key}", part.watched.resource);
                    report(Unmet { subject, reason: "it does not exist".to_owned() });
                }
            }
        }
        if !has_any && !empty_lists.is_empty() {
            report(Unmet {
                subject: empty_lists.join(", "),
                reason: "no object is selected".into(),
            });
        }
    }

    /// An object that is absent passes. Whether it has to exist is decided for the whole list.
    fn check(&self, part: &Part, objects: &Snapshot<Held>, key: &Key) -> Result<(), String> {
        let object = match (objects.lookup(key), self.goal) {
            (Lookup::Absent, _) | (_, Goal::Exists) => return Ok(()),
            (Lookup::Present(object), _) => object,
            (Lookup::Unknown(Unknown::Undecodable(error)), _) => {
                return Err(format!("it cannot be read: {error}"));
            }
            (Lookup::Unknown(why), _) => return Err(why.to_string()),
        };
        let header = object.header();
        let is_new = |uids: &HashMap<Key, Option<String>>| {
            uids.get(key).is_none_or(|uid| uid.as_deref() != header.uid())
        };
        let is_same = |other: &Object<Held>| Object::ptr_eq(other, &object);
        match self.goal {
            Goal::Content(_) if part.passed.lock().get(key).is_some_and(is_same) => Ok(()),
            Goal::Content(test) => {
                let json: Box<RawValue> =
                    object.decode_as().map_err(|error| format!("it cannot be read: {error}"))?;
                let json = part.watched.with_kind((*json).into());
                let is_secret = !self.show_secrets && part.watched.resource == secrets::RESOURCE;
                test.check(Json::new(&json), is_secret)?;
                part.passed.lock().insert(key.clone(), object.clone());
                Ok(())
            }
            _ if part.first_uids.as_ref().is_some_and(is_new) => Ok(()),
            _ if header.is_deleting() && header.finalizers().next().is_some() => {
                let finalizers = header.finalizers().collect::<Vec<_>>().join(", ");
                Err(format!("it is being deleted, and has the finalizers {finalizers}"))
            }
            _ if header.is_deleting() => Err("it is being deleted".to_owned()),
            _ => Err("it exists".to_owned()),
        }
    }
}

fn is_current(status: &Status) -> bool {
    status.is_synced() && status.stale_for().is_none()
}

fn report_stale(status: &Status, report: &mut dyn FnMut(Unmet)) {
    if !is_current(status) {
        let state = match status.stale_for() {
            Some(time) if status.is_synced() => format!("it has been out of date for {time:.1?}"),
            _ => "it has not been listed yet".to_owned(),
        };
        let reason = status.last_error().map_or(state.clone(), |error| format!("{state}: {error}"));
        report(Unmet { subject: format!("the cache of {}", status.name()), reason });
    }
}
