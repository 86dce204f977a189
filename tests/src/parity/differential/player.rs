//! Makes writes on one cluster, and describes the results in terms that hold for any cluster.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::TryStreamExt;
use informer_fake::{
    DeleteOptions, Error, Event, Events, Factory, Key, RawRequest, RawResponse, Resource,
    Transport, async_trait,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::generate::{Action, Kind, STALE_VERSION, UID, VERSION, Write};
use crate::rig::{PATIENCE, Server};

/// A transport to the real server. That of `informer-http` is private, so it cannot be wrapped.
pub(super) struct Https {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Https {
    pub(super) fn new(server: &Server) -> Self {
        let access = server.access();
        let http = reqwest::Client::builder().tls_backend_preconfigured(access.tls().unwrap());
        Self {
            http: http.no_proxy().build().unwrap(),
            url: access.url(),
            token: access.admin().token,
        }
    }
}

#[async_trait]
impl Transport for Https {
    async fn send(&self, raw: RawRequest) -> Result<RawResponse, Error> {
        let url = format!("{}{}", self.url, raw.path_and_query());
        let mut request = self.http.request(raw.method().parse().unwrap(), url);
        if let Some((content_type, body)) = raw.body() {
            request = request.header("content-type", content_type).body(body.to_vec());
        }
        let request = request.bearer_auth(&self.token).header("accept", raw.accept());
        let response = request.send().await.unwrap();
        Ok(RawResponse::new(response.status().as_u16(), response.bytes().await.unwrap()))
    }
}

/// Keeps the body of each answer, since an `Error` does not show the details of a `Status`.
struct Recorder {
    inner: Box<dyn Transport>,
    answers: Mutex<Vec<Value>>,
}

#[async_trait]
impl Transport for Recorder {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let response = self.inner.send(request).await?;
        let status = response.status();
        let body = response.try_collect::<Vec<_>>().await?.concat();
        self.answers.lock().push(serde_json::from_slice(&body).unwrap_or_default());
        Ok(RawResponse::new(status, body))
    }
}

/// Writes objects of one kind on one cluster, and watches them.
pub(super) struct Player {
    recorder: Arc<Recorder>,
    writers: Factory,
    resource: Resource<Value>,
    events: Events<Value>,
    namespace: String,
    /// The uid, the version and the version before that, of each name.
    latest: HashMap<String, [String; 3]>,
    /// Uids, versions and generated names, numbered in the order in which they were first seen.
    numbers: HashMap<String, usize>,
}

impl Player {
    pub(super) async fn new(
        transport: impl Transport,
        informers: &Factory,
        kind: Kind,
        (group, namespace): (&str, &str),
    ) -> Self {
        let api_version = match kind {
            Kind::ConfigMap | Kind::Secret => "v1".to_owned(),
            Kind::Lease => "coordination.k8s.io/v1".to_owned(),
            Kind::Gadget => format!("{group}/v1"),
        };
        let (kind, plural) = (format!("{kind:?}"), format!("{kind:?}s").to_lowercase());
        let resource = Resource::new(&api_version, &plural).kind(&kind).namespace(namespace);
        let mut events = informers.informer(resource.clone()).events();
        assert_eq!(events.recv().await.unwrap(), "Synced");
        let recorder = Arc::new(Recorder { inner: Box::new(transport), answers: Mutex::default() });
        let (writers, namespace) =
            (Factory::from_transport(recorder.clone()), namespace.to_owned());
        Self {
            recorder,
            writers,
            resource,
            events,
            namespace,
            latest: [].into(),
            numbers: [].into(),
        }
    }

    /// Makes a write. Returns what must be the same on both clusters, and the answer as it came.
    pub(super) async fn play(&mut self, write: &Write) -> (Value, Value) {
        let unknown = || ["none", "1", "1"].map(String::from);
        let [uid, version, stale] = self.latest.get(&write.name).cloned().unwrap_or_else(unknown);
        let body = write.body.to_string();
        let body =
            body.replace(UID, &uid).replace(VERSION, &version).replace(STALE_VERSION, &stale);
        let result = self.send(write, serde_json::from_str(&body).unwrap()).await;
        let answer = self.recorder.answers.lock().drain(..).next().unwrap_or_default();
        if let Some(new) =
            answer["metadata"]["resourceVersion"].as_str().filter(|new| *new != version)
        {
            let uid = answer["metadata"]["uid"].as_str().unwrap();
            self.latest.insert(write.name.clone(), [uid.to_owned(), new.to_owned(), version]);
        }
        let outcome = match result {
            Ok(exists) if answer["kind"] == "Status" => {
                json!({"exists": exists, "status": self.status(&answer, write, &uid)})
            }
            Ok(exists) => json!({"exists": exists, "object": self.object(answer.clone())}),
            Err(error) => {
                let (kind, status) =
                    (format!("{:?}", error.kind()), self.status(&answer, write, &uid));
                json!({"error": kind, "code": error.code(), "status": status})
            }
        };
        (outcome, answer)
    }

    /// Returns whether the object exists afterwards.
    async fn send(&self, write: &Write, body: Value) -> Result<bool, Error> {
        let writer = self.writers.writer(self.resource.clone(), write.manager);
        let key = Key::namespaced(&self.namespace, &write.name);
        let written = match (write.action, write.is_status) {
            (Action::Get, _) => return writer.get(key).await.map(|_| true),
            (Action::Create, _) => writer.create(key, &body).await,
            (Action::Update, _) => writer.update(key, &body).await,
            (Action::Apply(on_conflict), false) => writer.apply(key, &body, on_conflict).await,
            (Action::Apply(on_conflict), true) => {
                writer.apply_status(key, &body, on_conflict).await
            }
            (Action::MergePatch, false) => writer.merge_patch(key, &body).await,
            (Action::MergePatch, true) => writer.merge_patch_status(key, &body).await,
            (Action::JsonPatch, false) => writer.json_patch(key, &body).await,
            (Action::JsonPatch, true) => writer.json_patch_status(key, &body).await,
            (Action::Delete, _) => {
                let (uid, version) = (body["uid"].as_str(), body["resourceVersion"].as_str());
                let options = uid.into_iter().fold(DeleteOptions::new(), DeleteOptions::if_uid);
                let options = version.into_iter().fold(options, DeleteOptions::if_resource_version);
                writer.delete(key, options).await
            }
        };
        Ok(written?.resource_version().is_some())
    }

    /// The informer's events since the last call. It creates the object `marker` to find their end.
    pub(super) async fn take_events(&mut self, marker: &str) -> Vec<Value> {
        let writer = self.writers.writer(self.resource.clone(), "marker");
        writer.create(Key::namespaced(&self.namespace, marker), &json!({})).await.unwrap();
        self.recorder.answers.lock().clear();
        let mut events = Vec::new();
        loop {
            let event = tokio::time::timeout(PATIENCE, self.events.recv()).await.unwrap().unwrap();
            let (change, object) = match &event {
                Event::Added { object, .. } if object.key().name() == marker => break,
                Event::Added { object, .. } => ("added", object),
                Event::Modified { new, .. } => ("modified", new),
                Event::Deleted { last, .. } => ("deleted", last),
                _ => continue,
            };
            events.push(json!([change, self.object((**object).clone())]));
        }
        self.numbers.clear();
        self.latest.clear();
        events
    }

    fn number(&mut self, value: &mut Value) {
        if let Some(text) = value.as_str() {
            let next = self.numbers.len();
            *value = json!(*self.numbers.entry(text.to_owned()).or_insert(next));
        }
    }

    fn object(&mut self, mut object: Value) -> Value {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.remove("managedFields");
        for (name, value) in metadata {
            match name.as_str() {
                "uid" | "resourceVersion" => self.number(value),
                "creationTimestamp" | "deletionTimestamp" => *value = json!(value.is_string()),
                "name" if value.as_str().unwrap().starts_with('g') => *value = mask_suffix(value),
                _ => {}
            }
        }
        object
    }

    /// The typed parts of a `Status`, and its message where only that tells failures apart.
    fn status(&mut self, status: &Value, write: &Write, uid: &str) -> Value {
        let mut details = status["details"].clone();
        let causes = details.as_object_mut().and_then(|details| details.remove("causes"));
        let causes = causes.iter().flat_map(|causes| causes.as_array().unwrap());
        let causes: BTreeSet<_> =
            causes.map(|cause| format!("{} {}", cause["reason"], cause["field"])).collect();
        if let Some(uid) = details.get_mut("uid") {
            self.number(uid);
        }
        if let Some(name) = details.get_mut("name").filter(|_| write.name.is_empty()) {
            *name = mask_suffix(name);
        }
        let is_compared = matches!(status["code"].as_u64(), Some(404 | 409)) && causes.is_empty();
        let message = status["message"].as_str().filter(|_| is_compared);
        // What follows is a key in etcd.
        let message = message.and_then(|text| text.split(", Key: ").next());
        let message = message.map(|text| text.replace(uid, UID).replace(char::is_numeric, ""));
        json!({"reason": status["reason"], "details": details, "causes": causes, "message": message})
    }
}

/// Hides the five random characters of a generated name.
fn mask_suffix(name: &Value) -> Value {
    let name = name.as_str().unwrap();
    json!(format!("{}?????", &name[..name.len() - 5]))
}
