//! Answers the requests about one object.

use std::sync::Arc;

use informer_api::{OnConflict, Operation, WriteRequest};
use informer_core::{Error, Key};
use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::{Value, json};

use super::json::{copy_field, text};
use super::ownership::{Manager, Owners, Part};
use super::schema::Violation;
use super::state::State;
use super::status::{self, Cause, failure};
use super::storage::{Stored, encode_string_data};
use super::strategic;
use super::types::Type;
use super::validation::{self, is_path_segment};
use super::wire::Form;

/// The built-in resources in which an update of an object that does not exist creates it.
const CREATED_BY_UPDATE: &str = "leases endpoints events limitranges services roles rolebindings \
    clusterroles clusterrolebindings";
/// The built-in resources whose updates need a `resourceVersion`, as those of custom ones do.
const NEED_RESOURCE_VERSION: &str = "leases poddisruptionbudgets customresourcedefinitions";

impl State {
    pub(crate) fn write(&mut self, request: &WriteRequest) -> Result<Value, Error> {
        self.is_dry_run = request.is_dry_run();
        let answer = match (request.operation(), request.subresource()) {
            (Operation::DeleteCollection, _) => self.delete_collection(request.collection()),
            (_, Some("scale")) => self.scale(request),
            (_, Some("eviction")) => self.evict(request),
            _ => self.write_object(request),
        };
        self.is_dry_run = false;
        answer
    }

    pub(super) fn write_object(&mut self, request: &WriteRequest) -> Result<Value, Error> {
        let collection = request.collection();
        let of = &*self.registry.serving(collection)?;
        if of.is_namespaced() && collection.namespace().is_none()
            || request.subresource().is_some_and(|part| part != "status" || !of.has_status)
        {
            return Err(status::no_such_resource());
        }
        let operation = request.operation();
        if operation != Operation::Create && !is_path_segment(request.name()) {
            return Err(failure(400, "the name in the URL may not contain '/' or '%'"));
        }
        let key = Key::namespaced(collection.namespace().unwrap_or(""), request.name())
            .in_cluster(collection.logical_cluster().unwrap_or(""));
        let part = match request.subresource() {
            Some(_) => Part::Status,
            None if of.has_status => Part::AllButStatus,
            None => Part::Whole,
        };
        let applies = matches!(operation, Operation::Apply(_));
        let manager = Manager { name: request.field_manager().to_owned(), part, applies };
        if applies && manager.name.is_empty() {
            let cause = Cause::new("Required", "fieldManager", "is required for apply patch");
            return Err(status::invalid("meta.k8s.io", "PatchOptions", "", &[cause]));
        }
        let old = self.storage.get(of, &key).ok();
        let write = Write { of, key, manager, old, state: self };
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let form = Form { of, metadata_only: collection.is_metadata_only() };
        let json = match operation {
            Operation::Get => return Ok(form.object(write.existing()?)),
            Operation::Create => write.create(body)?,
            Operation::Update => write.update(body)?,
            Operation::Apply(on_conflict) => write.apply(&body, on_conflict)?,
            Operation::MergePatch => write.patch(|object| {
                json_patch::merge(object, &body);
                Ok(())
            })?,
            Operation::JsonPatch => write.patch(|object| apply_json_patch(object, body))?,
            Operation::StrategicMergePatch if of.is_builtin => write.patch(|object| {
                strategic::merge(of.schema(), object, &body);
                Ok(())
            })?,
            Operation::StrategicMergePatch => return Err(status::no_strategic_merge()),
            Operation::Delete => match write.delete(&body["preconditions"])? {
                status if status["kind"] == "Status" => return Ok(status),
                held => held,
            },
            _ => return Err(failure(405, "the fake cluster does not know this kind of write")),
        };
        Ok(form.object(&Stored { json, owners: Owners::default(), is_corrupt: false }))
    }
}

/// One write on its way to storage. Its checks come in the same order as on a server.
struct Write<'a> {
    state: &'a mut State,
    of: &'a Type,
    key: Key,
    manager: Manager,
    old: Option<Arc<Stored>>,
}

impl Write<'_> {
    fn existing(&self) -> Result<&Stored, Error> {
        self.old.as_deref().ok_or_else(|| status::not_found(&self.of.api, self.key.name()))
    }

    fn conflict(&self, why: &str) -> Error {
        status::conflict(self.of.api.group(), self.of.api.plural(), self.key.name(), why)
    }

    fn is_builtin_of(&self, plurals: &str) -> bool {
        self.of.is_builtin && plurals.split(' ').any(|plural| plural == self.of.api.plural())
    }

    fn create(mut self, body: Value) -> Result<Value, Error> {
        let mut new = self.decode_body(body)?;
        // A type that can only be created, such as an access review, is never stored.
        if self.of.api.verbs() == ["create"] {
            return Ok(new);
        }
        let prefix = text(&new["metadata"]["generateName"]);
        if self.key.name().is_empty() && !prefix.is_empty() {
            self.key = self.key.with_name(&self.state.storage.generate_name(prefix));
            new["metadata"]["name"] = self.key.name().into();
        }
        let existing = self.old.take();
        let owners = self.owners_after(&new);
        let has_version = !new["metadata"]["resourceVersion"].is_null();
        let new = self.prepare(new)?;
        if has_version {
            let why = "resourceVersion should not be set on objects to be created";
            return Err(status::unclassified(why));
        }
        if let Some(existing) = existing {
            let is_deleting = existing.json["metadata"]["deletionTimestamp"].is_string();
            return Err(status::already_exists(&self.of.api, self.key.name(), is_deleting));
        }
        self.state.store(self.of, new, owners)
    }

    fn update(self, body: Value) -> Result<Value, Error> {
        let new = self.decode_body(body)?;
        self.check_name(&new)?;
        if self.manager.part == Part::Status || !self.is_builtin_of(CREATED_BY_UPDATE) {
            self.existing()?;
        }
        let actual = self.old.as_ref().map_or("", |old| text(&old.json["metadata"]["uid"]));
        if let Some(uid) = new["metadata"]["uid"].as_str().filter(|uid| *uid != actual) {
            return Err(self.conflict(&format!(
                "StorageError: invalid object, Code: 4, Key: {}, ResourceVersion: 0, \
                AdditionalErrorMsg: Precondition failed: UID in precondition: {uid}, \
                UID in object meta: {actual}",
                self.key
            )));
        }
        let owners = self.owners_after(&new);
        self.finish(new, owners)
    }

    fn patch(self, edit: impl FnOnce(&mut Value) -> Result<(), Error>) -> Result<Value, Error> {
        let mut new = self.existing()?.json.clone();
        edit(&mut new)?;
        let undecodable =
            |why: String| status::invalid("", "", "", &[Cause::new("Invalid", "patch", &why)]);
        let new = self.decode(new).map_err(undecodable)?;
        self.check_name(&new)?;
        let owners = self.owners_after(&new);
        self.finish(new, owners)
    }

    fn apply(self, body: &Value, on_conflict: OnConflict) -> Result<Value, Error> {
        if self.manager.part == Part::Status {
            self.existing()?;
        }
        self.check_type(body, false)?;
        let (schema, old) = (self.of.schema(), self.old_or_empty());
        let unusable = |why| status::unclassified(&format!("cannot apply the object: {why}"));
        self.check_schema(body, |violation| violation.fails_applying).map_err(unusable)?;
        let mut owners = self.old.as_ref().map(|old| old.owners.clone()).unwrap_or_default();
        if owners.is_empty() && self.old.is_some() {
            owners.update(&Manager::unknown(), schema, &json!({}), &old);
        }
        let new = owners.apply(&self.manager, schema, &old, body, on_conflict == OnConflict::Force);
        let mut new = new.map_err(|causes| status::apply_conflict(&causes))?;
        self.check_schema(&new, |violation| violation.fails_decoding).map_err(unusable)?;
        match self.of.is_builtin {
            true => self.prune(&mut new),
            false => schema.field("metadata").prune(&mut new["metadata"]),
        }
        self.fill_in(&mut new);
        if let Some(uid) = new["metadata"]["uid"].as_str().filter(|_| self.old.is_none()) {
            return Err(self.conflict(&format!(
                "uid mismatch: the provided object specified uid {uid}, and no existing object was found"
            )));
        }
        self.check_name(&new)?;
        self.finish(new, owners)
    }

    /// Returns a `Status` if the object was removed, or the object if it still has finalizers.
    fn delete(self, preconditions: &Value) -> Result<Value, Error> {
        let (api, metadata) = (&self.of.api, self.existing()?.json["metadata"].clone());
        for (field, name, guess) in [
            ("uid", "UID", "deleted and then recreated"),
            ("resourceVersion", "ResourceVersion", "modified"),
        ] {
            let actual = text(&metadata[field]);
            if let Some(wanted) = preconditions[field].as_str().filter(|wanted| *wanted != actual) {
                let why = format!(
                    "the {name} in the precondition ({wanted}) does not match the {name} in record \
                    ({actual}). The object might have been {guess}"
                );
                return Err(status::conflict(api.group(), api.kind(), self.key.name(), &why));
            }
        }
        let mut details = status::details(api.group(), api.plural(), self.key.name());
        details["uid"] = metadata["uid"].clone();
        let gone =
            json!({"kind": "Status", "apiVersion": "v1", "status": "Success", "details": details});
        Ok(self.state.delete(self.of, &self.key)?.unwrap_or(gone))
    }

    fn check_type(&self, body: &Value, may_omit_kind: bool) -> Result<(), Error> {
        let (api_version, kind) = (self.of.api.api_version(), self.of.api.kind());
        let has_kind = body["kind"] == kind || may_omit_kind && body["kind"].is_null();
        if has_kind && body["apiVersion"] == api_version {
            return Ok(());
        }
        let why = format!("the body must have apiVersion {api_version:?} and kind {kind:?}");
        Err(failure(400, &why))
    }

    fn check_name(&self, new: &Value) -> Result<(), Error> {
        let namespace = new["metadata"]["namespace"].as_str().zip(self.key.namespace());
        if new["metadata"]["name"] == self.key.name() && namespace.is_none_or(|(a, b)| a == b) {
            return Ok(());
        }
        Err(failure(400, "the object's name or namespace does not match that in the URL"))
    }

    fn decode_body(&self, body: Value) -> Result<Value, Error> {
        self.check_type(&body, self.of.is_builtin)?;
        let kind = self.of.api.kind();
        self.decode(body)
            .map_err(|why| failure(400, &format!("cannot be handled as a {kind}: {why}")))
    }

    /// Reads an object as a server does, or says why it could not.
    fn decode(&self, mut object: Value) -> Result<Value, String> {
        if !object.is_object() {
            return Err("it is not an object".to_owned());
        }
        self.prune(&mut object);
        self.check_schema(&object, |violation| violation.fails_decoding)?;
        self.fill_in(&mut object);
        Ok(object)
    }

    /// Fails if `object` violates its schema. Only the violations for which `counts` is true
    /// matter.
    fn check_schema(&self, object: &Value, counts: fn(&Violation) -> bool) -> Result<(), String> {
        let violations = self.of.schema().violations(object).into_iter().filter(counts);
        let causes: Vec<Cause> = violations.map(|each| each.cause).collect();
        if causes.is_empty() { Ok(()) } else { Err(status::describe(&causes)) }
    }

    fn prune(&self, object: &mut Value) {
        let is_immutable = self.old.as_ref().is_some_and(|old| old.json["immutable"] == true);
        let empty = ["data", "binaryData"].map(|name| (name, object[name] == json!({})));
        self.of.schema().prune(object);
        // For an immutable object, a server counts even an empty map in place of none as a change.
        for (name, _) in empty.into_iter().filter(|(_, is_empty)| *is_empty && is_immutable) {
            object[name] = json!({});
        }
    }

    fn fill_in(&self, object: &mut Value) {
        self.of.schema().fill_defaults(object);
        encode_string_data(self.of, object);
    }

    fn old_or_empty(&self) -> Value {
        match &self.old {
            Some(old) => old.json.clone(),
            None if self.is_builtin_of("leases") => json!({"spec": {}}),
            None => json!({}),
        }
    }

    /// Who owns which field after a write that is not an apply.
    fn owners_after(&self, new: &Value) -> Owners {
        let mut owners = self.old.as_ref().map(|old| old.owners.clone()).unwrap_or_default();
        if self.old.is_none() || !owners.is_empty() {
            owners.update(&self.manager, self.of.schema(), &self.old_or_empty(), new);
        }
        owners
    }

    /// Checks the version of the object that the write has produced, and stores it.
    fn finish(self, new: Value, owners: Owners) -> Result<Value, Error> {
        let (api, version) = (&self.of.api, &new["metadata"]["resourceVersion"]);
        let needs_version = !self.of.is_builtin || self.is_builtin_of(NEED_RESOURCE_VERSION);
        match self.old.as_ref().map(|old| &old.json["metadata"]["resourceVersion"]) {
            Some(_) if version.is_null() && needs_version => {
                let why = "must be specified for an update";
                let cause = Cause::new("Invalid", "metadata.resourceVersion", why);
                return Err(status::invalid(api.group(), api.plural(), self.key.name(), &[cause]));
            }
            Some(current) if !version.is_null() && version != current => {
                return Err(self.conflict(
                    "the object has been modified; please apply your changes to the latest version \
                    and try again",
                ));
            }
            _ => {}
        }
        let new = self.prepare(new)?;
        self.state.store(self.of, new, owners)
    }

    /// Discards the changes that this endpoint may not make (the status, or all but the status),
    /// and validates the result.
    fn prepare(&self, mut new: Value) -> Result<Value, Error> {
        let old = self.old.as_ref().map(|old| &old.json);
        match (self.manager.part, old) {
            (Part::Status, Some(old)) => {
                let sent = std::mem::replace(&mut new, old.clone());
                copy_field(&sent, &mut new, "status");
                // A custom resource ignores all metadata here, even another uid.
                if self.of.is_builtin {
                    copy_field(&sent["metadata"], &mut new["metadata"], "uid");
                }
            }
            (Part::AllButStatus, _) => copy_field(old.unwrap_or(&Value::Null), &mut new, "status"),
            _ => {}
        }
        let metadata = &mut new["metadata"];
        if let Some(namespace) = self.key.namespace() {
            metadata["namespace"] = namespace.into();
        }
        if let Some(cluster) = self.key.cluster() {
            metadata["annotations"]["kcp.io/cluster"] = cluster.into();
        }
        let (api, causes) = (&self.of.api, validation::causes(self.of, old, &new));
        match causes.is_empty() {
            true => Ok(new),
            false => Err(status::invalid(api.group(), api.kind(), self.key.name(), &causes)),
        }
    }
}

pub(super) fn apply_json_patch(object: &mut Value, operations: Value) -> Result<(), Error> {
    let patch: json_patch::Patch =
        serde_json::from_value(operations).map_err(|why| failure(400, &why.to_string()))?;
    for mut operation in patch.0 {
        // Unlike RFC 6902, a server lets `replace` add a field to an object.
        if let PatchOperation::Replace(ReplaceOperation { path, value }) = operation.clone()
            && path
                .parent()
                .and_then(|to| object.pointer(to.as_str()))
                .is_some_and(Value::is_object)
        {
            operation = PatchOperation::Add(AddOperation { path, value });
        }
        json_patch::patch(object, &[operation])
            .map_err(|why| status::failed_patch(&why.to_string()))?;
    }
    Ok(())
}
