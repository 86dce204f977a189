//! A kcp shard on loopback, with the behaviour that kcp's source gives it:
//!
//! - `/clusters/NAME` or `/clusters/*` goes before every path (`pkg/server/filters/filters.go`);
//! - under `*` nothing but list and watch is allowed (`pkg/server/filters/wildcard.go`);
//! - under `*` a custom resource is served as metadata alone (`pkg/server/apiextensions.go`), and
//!   discovery has no workspace's own CRDs;
//! - an object is stored under cluster, namespace and name, and a namespace or a single name in a
//!   request narrows that prefix even under `*` (`registry/store.go` in kcp's Kubernetes);
//! - each object that is read gets the `kcp.io/cluster` annotation.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

const BUILTIN: [(&str, &str, &str, bool); 3] = [
    ("v1", "configmaps", "ConfigMap", true),
    ("v1", "namespaces", "Namespace", false),
    ("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", false),
];

/// The identity hash of the APIExport that every custom type here counts as coming from.
pub(super) const IDENTITY: &str =
    "5fdf7c7aaf407fd1594566869803f565bb84d22156cef5c445d2ee13ac2cfca6";

/// Every change: the storage key `plural/cluster/namespace/name`, and the object unless it went.
/// The version of a change is its place, from 1.
type History = Vec<(String, Option<Value>)>;

/// It serves until the test's runtime ends.
#[derive(Clone)]
pub(super) struct Kcp {
    pub(super) url: String,
    history: watch::Sender<History>,
    requests: Arc<Mutex<Vec<String>>>,
}

struct Request {
    method: String,
    path: Vec<String>,
    query: HashMap<String, String>,
    metadata_only: bool,
}

enum Answer {
    Whole(u16, Value),
    /// The changes after a version to whatever a storage key is a prefix of.
    Watch(String, usize),
}

fn failure(code: u16, message: &str) -> Answer {
    Answer::Whole(
        code,
        json!({"kind": "Status", "status": "Failure", "code": code, "message": message}),
    )
}

fn is_under(key: &str, prefix: &str) -> bool {
    key.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn objects(history: &[(String, Option<Value>)]) -> BTreeMap<&str, &Value> {
    let latest: BTreeMap<_, _> = history.iter().map(|(key, object)| (&**key, object)).collect();
    latest.into_iter().filter_map(|(key, object)| Some((key, object.as_ref()?))).collect()
}

impl Request {
    fn shape(&self, object: &Value) -> Value {
        let (version, kind) = ("meta.k8s.io/v1", "PartialObjectMetadata");
        let partial = json!({"apiVersion": version, "kind": kind, "metadata": object["metadata"]});
        if self.metadata_only { partial } else { object.clone() }
    }

    fn selected(&self, field: &str) -> Option<&str> {
        let mut terms = self.query.get("fieldSelector")?.split(',');
        terms.find_map(|term| term.strip_prefix(field)?.strip_prefix('='))
    }
}

impl Kcp {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let kcp = Self { url, history: watch::Sender::default(), requests: Arc::default() };
        let server = kcp.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(BufReader::new(stream)));
            }
        });
        kcp
    }

    /// Stores an object under `plural/cluster/namespace/name` or `plural/cluster/name`.
    pub(super) fn put(&self, key: &str, mut object: Value) {
        let parts: Vec<&str> = key.split('/').collect();
        self.history.send_modify(|history| {
            let metadata = &mut object["metadata"];
            metadata["name"] = parts[parts.len() - 1].into();
            if parts.len() == 4 {
                metadata["namespace"] = parts[2].into();
            }
            metadata["uid"] = key.into();
            metadata["resourceVersion"] = (history.len() + 1).to_string().into();
            metadata["annotations"]["kcp.io/cluster"] = parts[1].into();
            history.push((key.to_owned(), Some(object)));
        });
    }

    pub(super) fn delete(&self, key: &str) {
        self.history.send_modify(|history| history.push((key.to_owned(), None)));
    }

    /// Each request so far as `VERB /path`, where a watch has the verb `WATCH`.
    pub(super) fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    async fn serve(self, mut stream: BufReader<TcpStream>) -> io::Result<()> {
        let request = read(&mut stream).await?;
        let answer = self.answer(&request);
        let code = if let Answer::Whole(code, _) = answer { code } else { 200 };
        let verb = if matches!(answer, Answer::Watch(..)) { "WATCH" } else { &request.method };
        self.requests.lock().push(format!("{verb} /{}", request.path.join("/")));
        let head = format!(
            "HTTP/1.1 {code} -\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).await?;
        let (prefix, mut seen) = match answer {
            Answer::Whole(_, body) => return stream.write_all(body.to_string().as_bytes()).await,
            Answer::Watch(prefix, seen) => (prefix, seen),
        };
        let mut changes = self.history.subscribe();
        loop {
            let history = changes.wait_for(|history| history.len() > seen).await.unwrap().clone();
            let (key, after) = &history[seen];
            let (kind, mut object) = match (objects(&history[..seen]).get(&**key), after) {
                (None, Some(new)) => ("ADDED", request.shape(new)),
                (Some(_), Some(new)) => ("MODIFIED", request.shape(new)),
                (old, None) => ("DELETED", request.shape(old.unwrap())),
            };
            seen += 1;
            object["metadata"]["resourceVersion"] = seen.to_string().into();
            if is_under(key, &prefix) {
                stream
                    .write_all(format!("{}\n", json!({"type": kind, "object": object})).as_bytes())
                    .await?;
            }
        }
    }

    fn answer(&self, request: &Request) -> Answer {
        let path: Vec<&str> = request.path.iter().map(String::as_str).collect();
        let (cluster, api_version, rest) = match &path[..] {
            ["clusters", _, "api"] => {
                return Answer::Whole(200, json!({"kind": "APIVersions", "versions": ["v1"]}));
            }
            ["clusters", cluster, "apis"] => return self.groups(cluster),
            ["clusters", cluster, "api", version, rest @ ..] => {
                (*cluster, version.to_string(), rest)
            }
            ["clusters", cluster, "apis", group, version, rest @ ..] => {
                (*cluster, format!("{group}/{version}"), rest)
            }
            _ => return failure(403, "no logical cluster is named"),
        };
        let (namespace, plural, name) = match rest {
            [] => return self.resources(cluster, &api_version),
            ["namespaces", namespace, plural, name @ ..] => {
                (Some(*namespace), *plural, name.first())
            }
            [plural, name @ ..] => (None, *plural, name.first()),
        };
        if cluster == "*" && (request.method != "GET" || name.is_some()) {
            return failure(405, "the method is not supported in the `*` logical cluster");
        }
        let (plural, identity) = plural.split_once(':').unwrap_or((plural, ""));
        if !identity.is_empty() && (cluster, identity) != ("*", IDENTITY) {
            return failure(404, "the server could not find the requested resource");
        }
        let is_identified = request.metadata_only || identity == IDENTITY;
        let anywhere = (cluster == "*" && is_identified).then_some(None);
        let types = self.types(anywhere.unwrap_or(Some(cluster)));
        let Some((.., namespaced)) =
            types.iter().find(|each| each.0 == api_version && each.1 == plural)
        else {
            return failure(404, "the server could not find the requested resource");
        };
        let namespace = namespace.or(request.selected("metadata.namespace"));
        let single =
            request.selected("metadata.name").filter(|_| namespace.is_some() || !namespaced);
        let parts = [Some(plural), (cluster != "*").then_some(cluster), namespace, single];
        let key = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
        if request.query.contains_key("sendInitialEvents") {
            return failure(422, "sendInitialEvents is forbidden");
        }
        if request.query.contains_key("watch") {
            return Answer::Watch(key, request.query["resourceVersion"].parse().unwrap());
        }
        let history = self.history.borrow();
        let found = objects(&history).into_iter().filter(|(stored, _)| is_under(stored, &key));
        let items: Vec<_> = found.map(|(_, object)| request.shape(object)).collect();
        let metadata = json!({"resourceVersion": history.len().to_string()});
        Answer::Whole(200, json!({"metadata": metadata, "items": items}))
    }

    /// The API version, plural, kind and whether it is namespaced, in one cluster or in any.
    fn types(&self, cluster: Option<&str>) -> Vec<(String, String, String, bool)> {
        let history = self.history.borrow();
        let prefix = [Some("customresourcedefinitions"), cluster]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("/");
        let crds = objects(&history).into_iter().filter(|(key, _)| is_under(key, &prefix));
        let custom = crds.map(|(_, crd)| {
            let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
            let api_version = format!("{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
            (api_version, text("/spec/names/plural"), text("/spec/names/kind"), false)
        });
        let builtin = BUILTIN.map(|(version, plural, kind, namespaced)| {
            (version.into(), plural.into(), kind.into(), namespaced)
        });
        builtin.into_iter().chain(custom).collect()
    }

    fn groups(&self, cluster: &str) -> Answer {
        let groups = self.types(Some(cluster)).into_iter().filter_map(|(api_version, ..)| {
            let (name, version) = api_version.split_once('/')?;
            let version = json!({"groupVersion": api_version, "version": version});
            Some(json!({"name": name, "versions": [version], "preferredVersion": version}))
        });
        Answer::Whole(200, json!({"kind": "APIGroupList", "groups": groups.collect::<Vec<_>>()}))
    }

    fn resources(&self, cluster: &str, api_version: &str) -> Answer {
        let types = self.types(Some(cluster)).into_iter().filter(|each| each.0 == api_version);
        let resources = types.map(|(_, plural, kind, namespaced)| {
            json!({"name": plural, "kind": kind, "namespaced": namespaced, "verbs": ["list", "watch"]})
        });
        let resources: Vec<_> = resources.collect();
        Answer::Whole(
            200,
            json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
        )
    }
}

async fn read(stream: &mut BufReader<TcpStream>) -> io::Result<Request> {
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    let mut words = head.split(' ');
    let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::UnexpectedEof)?;
    let url = reqwest::Url::parse(&format!("http://127.0.0.1{target}")).unwrap();
    Ok(Request {
        method: method.to_owned(),
        path: url.path_segments().unwrap().map(str::to_owned).collect(),
        query: url.query_pairs().into_owned().collect(),
        metadata_only: head.contains("as=PartialObjectMetadata"),
    })
}
