//! Answers the requests of a `Writer`.

mod apply;

use std::sync::Arc;

use bytes::Bytes;
use informer_api::{Operation, RawRequest, WriteRequest};
use informer_core::{Error, ErrorKind, Key};
use serde_json::{Value, json};

use self::apply::Ledger;
use super::faults::Damage;
use super::registry::Type;
use super::storage::{Stored, remove};
use super::watches::reset;
use super::wire::{Form, failure, failure_with, list, text};
use super::{FakeCluster, State};
use crate::{Request, Verb};

type RawAnswer = dyn Fn(&RawRequest) -> Result<Value, Error> + Send + Sync;

#[derive(Default)]
pub(super) struct Writes {
    ledger: Ledger,
    raw: Option<Arc<RawAnswer>>,
}

impl FakeCluster {
    pub(super) async fn write(
        &self,
        request: Request,
        write: &WriteRequest,
    ) -> Result<Bytes, Error> {
        let damage = self.admit(request).await?;
        let answer = self.0.lock().write(write);
        deliver(answer, damage).await
    }

    pub(super) async fn raw(&self, request: Request, raw: &RawRequest) -> Result<Bytes, Error> {
        let damage = self.admit(request).await?;
        let hint = "the fake cluster answers a raw request only as told by `answer_raw`";
        let answer = self.0.lock().writes.raw.clone();
        let answer = answer.ok_or_else(|| Error::new(ErrorKind::Unsupported, hint))?;
        deliver(answer(raw), damage).await
    }
}

/// A damaged answer is lost after the write has been made. The pause stands for the round trip,
/// without which a loop of writes would never let the test run.
async fn deliver(answer: Result<Value, Error>, damage: Option<Damage>) -> Result<Bytes, Error> {
    tokio::task::yield_now().await;
    match damage {
        None => Ok(answer?.to_string().into()),
        Some(Damage::Cut | Damage::Close) => Err(reset()),
        Some(Damage::Stall) => std::future::pending().await,
    }
}

impl FakeCluster {
    /// Takes the creates, applies, patches and deletes out of the log, oldest first, failed ones
    /// included. Each equals a line such as `patch deployments.apps/status shop/web`.
    pub fn take_writes(&self) -> Vec<Request> {
        let changes = |request: &mut Request| request.write.is_some() && request.verb != Verb::Get;
        self.0.lock().log.extract_if(.., changes).collect()
    }

    /// Sets what answers each [`RawRequest`], which the cluster cannot interpret by itself.
    pub fn answer_raw(
        &self,
        answer: impl Fn(&RawRequest) -> Result<Value, Error> + Send + Sync + 'static,
    ) {
        self.0.lock().writes.raw = Some(Arc::new(answer));
    }
}

impl State {
    fn write(&mut self, write: &WriteRequest) -> Result<Value, Error> {
        let collection = write.collection();
        let of = self.registry.serving(collection)?;
        if of.is_namespaced() && collection.namespace().is_none()
            || write.subresource().is_some() && !of.has_status
        {
            return Err(failure(404, "the server could not find the requested resource"));
        }
        let key = Key::namespaced(collection.namespace().unwrap_or(""), write.name())
            .in_cluster(collection.logical_cluster().unwrap_or(""));
        let body: Value = serde_json::from_slice(write.body()).unwrap_or_default();
        let stored = self.storage.get(&of, &key);
        let form = Form { of: &of, metadata_only: collection.is_metadata_only() };
        let json = match write.operation() {
            Operation::Get => return Ok(form.object(&*stored?)),
            Operation::Create if stored.is_ok() => return Err(already_exists(&of, &key)),
            Operation::Create => {
                check_type(&of, &body, of.is_builtin)?;
                self.create(&of, &key, body)?
            }
            Operation::Apply(on_conflict) => {
                check_type(&of, &body, false)?;
                self.apply(&of, &key, write, &body, on_conflict)?
            }
            Operation::Update => {
                check_type(&of, &body, of.is_builtin)?;
                self.update(&of, &key, write, body)?
            }
            Operation::MergePatch => {
                let mut new = stored?.json.clone();
                json_patch::merge(&mut new, &body);
                self.update(&of, &key, write, new)?
            }
            Operation::JsonPatch => {
                let mut new = stored?.json.clone();
                let patch: json_patch::Patch =
                    serde_json::from_value(body).map_err(|why| failure(400, &why.to_string()))?;
                json_patch::patch(&mut new, &patch)
                    .map_err(|why| failure(422, &why.to_string()))?;
                self.update(&of, &key, write, new)?
            }
            Operation::Delete => {
                let metadata = &stored?.json["metadata"];
                for field in ["uid", "resourceVersion"] {
                    let wanted = &body["preconditions"][field];
                    if !wanted.is_null() && *wanted != metadata[field] {
                        return Err(conflict(&of, &key, &format!("its {field} is not {wanted}")));
                    }
                }
                let Some(held) = self.delete(&of, &key)? else {
                    let details = json!({"name": key.name(), "uid": metadata["uid"]});
                    return Ok(json!({"kind": "Status", "status": "Success", "details": details}));
                };
                held
            }
            _ => return Err(failure(405, "the fake cluster does not know this kind of write")),
        };
        Ok(form.object(&Stored { json, is_corrupt: false }))
    }

    fn create(&mut self, of: &Type, key: &Key, mut new: Value) -> Result<Value, Error> {
        if of.has_status {
            remove(&mut new, "status");
        }
        check_metadata(&new)?;
        if let Some(cluster) = key.cluster() {
            new["metadata"]["annotations"]["kcp.io/cluster"] = cluster.into();
        }
        self.store(of, new)
    }

    /// Stores as much of `new` as the request's URL may change.
    fn update(
        &mut self,
        of: &Type,
        key: &Key,
        write: &WriteRequest,
        new: Value,
    ) -> Result<Value, Error> {
        let old = &self.storage.get(of, key)?.json;
        check_metadata(&new)?;
        let (before, after) = (&old["metadata"], &new["metadata"]);
        let differs = |field| !text(&after[field]).is_empty() && after[field] != before[field];
        if differs("resourceVersion") {
            let why = "the object has been modified; read it again and retry";
            return Err(conflict(of, key, why));
        }
        if differs("uid") {
            return Err(failure(422, "metadata.uid: field is immutable"));
        }
        if after["name"] != before["name"] || differs("namespace") {
            return Err(failure(400, "the object's name does not match the name in the URL"));
        }
        let is_new = |finalizer| !list(&before["finalizers"]).contains(finalizer);
        if before.get("deletionTimestamp").is_some()
            && list(&after["finalizers"]).iter().any(is_new)
        {
            return Err(failure(
                422,
                "no finalizer can be added to an object that is being deleted",
            ));
        }
        let (mut kept, status) = match write.subresource() {
            Some(_) => (old.clone(), new.get("status")),
            None if of.has_status => (new.clone(), old.get("status")),
            None => (new.clone(), new.get("status")),
        };
        match status {
            Some(status) => kept["status"] = status.clone(),
            None => remove(&mut kept, "status"),
        }
        if let Some(namespace) = key.namespace() {
            kept["metadata"]["namespace"] = namespace.into();
        }
        if let Some(cluster) = key.cluster() {
            kept["metadata"]["annotations"]["kcp.io/cluster"] = cluster.into();
        }
        self.store(of, kept)
    }
}

fn check_type(of: &Type, body: &Value, may_omit_kind: bool) -> Result<(), Error> {
    let (api_version, kind) = (of.api.api_version(), of.api.kind());
    let has_kind = body["kind"] == kind || may_omit_kind && body["kind"].is_null();
    if has_kind && body["apiVersion"] == api_version {
        return Ok(());
    }
    Err(failure(400, &format!("the body must have apiVersion {api_version:?} and kind {kind:?}")))
}

/// A server refuses metadata that no informer could read.
fn check_metadata(object: &Value) -> Result<(), Error> {
    let metadata = &object["metadata"];
    let is_map_of_text = |field: &str| match &metadata[field] {
        Value::Object(map) => map.values().all(Value::is_string),
        other => other.is_null(),
    };
    if metadata.is_object() && is_map_of_text("labels") && is_map_of_text("annotations") {
        return Ok(());
    }
    Err(failure(400, "metadata must be an object, whose labels and annotations are text"))
}

fn conflict(of: &Type, key: &Key, why: &str) -> Error {
    failure(409, &format!("cannot change {} {:?}: {why}", of.name, key.name()))
}

fn already_exists(of: &Type, key: &Key) -> Error {
    let message = format!("{} {:?} already exists", of.name, key.name());
    failure_with(409, &message, json!({"reason": "AlreadyExists"}))
}
