//! Answers the requests that stand for plain writes: scaling, evictions, and the deletion of a
//! collection.

use informer_api::{Collection, Operation, WriteRequest};
use informer_core::Error;
use serde_json::{Value, json};

use super::filter::Filter;
use super::json::copy_field;
use super::state::State;
use super::status::{self, Cause, failure};
use super::writes::apply_json_patch;

impl State {
    pub(super) fn scale(&mut self, request: &WriteRequest) -> Result<Value, Error> {
        let of = self.registry.serving(request.collection())?;
        let [wanted, actual] = of.scale.as_ref().ok_or_else(status::no_such_resource)?;
        let scale_of = |object: &Value| {
            let count = |pointer| object.pointer(pointer).cloned().unwrap_or(0.into());
            let mut scale = json!({
                "kind": "Scale", "apiVersion": "autoscaling/v1", "metadata": {},
                "spec": {"replicas": count(wanted)}, "status": {"replicas": count(actual)},
            });
            for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
                copy_field(&object["metadata"], &mut scale["metadata"], field);
            }
            scale
        };
        let mut scale = scale_of(&self.write_instead(request, Operation::Get, &Value::Null)?);
        let (body, current) = (body_of(request), scale["metadata"]["resourceVersion"].clone());
        match request.operation() {
            Operation::Get => return Ok(scale),
            Operation::Update => scale = body,
            Operation::JsonPatch => apply_json_patch(&mut scale, body)?,
            _ => json_patch::merge(&mut scale, &body),
        }
        let replicas = Some(&scale["spec"]["replicas"]).filter(|it| !it.is_null());
        let replicas = replicas.map_or(Some(0), Value::as_i64);
        let replicas = replicas.ok_or_else(|| failure(400, "the replicas are not a number"))?;
        if replicas < 0 {
            let cause =
                Cause::new("Invalid", "spec.replicas", "must be greater than or equal to 0");
            return Err(status::invalid("autoscaling", "Scale", request.name(), &[cause]));
        }
        let names = wanted.split('/').filter(|name| !name.is_empty());
        let mut patch = names.rfold(json!(replicas), |value, name| json!({name: value}));
        let version = Some(&scale["metadata"]["resourceVersion"]).filter(|it| it.is_string());
        let precondition = json!({"metadata": {"resourceVersion": version.unwrap_or(&current)}});
        json_patch::merge(&mut patch, &precondition);
        Ok(scale_of(&self.write_instead(request, Operation::MergePatch, &patch)?))
    }

    /// Disruption budgets are ignored.
    pub(super) fn evict(&mut self, request: &WriteRequest) -> Result<Value, Error> {
        if &*self.registry.serving(request.collection())?.name != "pods" {
            return Err(status::no_such_resource());
        }
        self.write_instead(request, Operation::Delete, &body_of(request)["deleteOptions"])?;
        Ok(json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201,
        }))
    }

    /// Answers with a list of the objects as they were.
    pub(super) fn delete_collection(&mut self, collection: &Collection) -> Result<Value, Error> {
        let filter = Filter::new(self.registry.serving(collection)?, collection)?;
        if filter.of.is_namespaced() && collection.namespace().is_none() {
            return Err(failure(405, "the server does not allow this method on the resource"));
        }
        let list = self.page(&filter, &Default::default())?;
        for (key, stored) in &self.storage.table(&filter.of.name) {
            if filter.admits(key, stored) {
                self.delete(&filter.of, key)?;
            }
        }
        Ok(serde_json::from_slice(&list).unwrap_or_default())
    }

    /// Makes this write to the object whose subresource `request` is about.
    fn write_instead(
        &mut self,
        request: &WriteRequest,
        operation: Operation,
        body: &Value,
    ) -> Result<Value, Error> {
        let (collection, body) = (request.collection().clone(), body.to_string().into());
        let (name, manager) = (request.name(), request.field_manager());
        self.write_object(&WriteRequest::new(operation, collection, name, None, manager, body))
    }
}

fn body_of(request: &WriteRequest) -> Value {
    serde_json::from_slice(request.body()).unwrap_or_default()
}
