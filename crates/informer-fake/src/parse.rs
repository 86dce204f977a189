//! Reads what an HTTP request asks for, as an API server's router does.

use std::time::Duration;

use informer_api::for_fake::VERSION_CHECK_NAME;
use informer_api::{Collection, OnConflict, Operation, RawRequest, WriteRequest};
use informer_core::{ListRequest, WatchRequest};
use serde_json::Value;

use crate::{Request, Verb};

/// A request that the fake cannot answer by itself has the verb [`Verb::Raw`].
pub(crate) fn parse(raw: &RawRequest) -> Request {
    // Only `Factory::raw` sends `Accept: */*`, and all of its requests must go to `answer_raw`.
    let known = (!raw.accept().contains("*/*")).then(|| parse_known(raw));
    known.flatten().unwrap_or_else(|| Request::new(Verb::Raw, &raw.to_string()))
}

fn parse_known(raw: &RawRequest) -> Option<Request> {
    let path: Vec<&str> = raw.path().iter().map(String::as_str).collect();
    let (cluster, path) = match &path[..] {
        ["clusters", name, rest @ ..] => (Some(*name), rest),
        path => (None, path),
    };
    let (api_version, rest) = match path {
        ["api" | "apis"] | ["api", _] | ["apis", _, _] => {
            return Some(Request::new(Verb::Discover, &format!("/{}", path.join("/"))));
        }
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        ["namespaces", _, "status" | "finalize"] => (None, rest),
        ["namespaces", name, rest @ ..] if !rest.is_empty() => (Some(*name), rest),
        _ => (None, rest),
    };
    // A version check is logged, and hit by faults, as a request for the informer's own collection.
    let namespace = namespace.filter(|name| *name != VERSION_CHECK_NAME);
    let fields = parameter(raw, "fieldSelector");
    let own_fields = fields.strip_suffix(&format!("metadata.name={VERSION_CHECK_NAME}"));
    let mut collection = Collection::new(&api_version, rest.first()?)
        .with_label_selector(parameter(raw, "labelSelector"))
        .with_field_selector(own_fields.map_or(fields, |own| own.trim_end_matches(',')));
    collection = cluster.into_iter().fold(collection, Collection::with_logical_cluster);
    collection = namespace.into_iter().fold(collection, Collection::with_namespace);
    if raw.accept().contains("as=PartialObjectMetadata") {
        collection = collection.with_metadata_only();
    }
    match (raw.method(), &rest[1..]) {
        ("GET", []) => Some(parse_read(raw, &collection)),
        (_, object) => parse_write(raw, collection, object),
    }
}

fn parse_read(raw: &RawRequest, collection: &Collection) -> Request {
    let (version, timeout) = (parameter(raw, "resourceVersion"), parameter(raw, "timeoutSeconds"));
    if raw.is_watch() {
        let is_stream = parameter(raw, "sendInitialEvents") == "true";
        let timeout = Duration::from_secs(timeout.parse().unwrap_or(1800));
        let request =
            Request::about(if is_stream { Verb::Stream } else { Verb::Watch }, collection);
        return request.with_watch(&WatchRequest::new(version, timeout));
    }
    let list = ListRequest::new().with_limit(parameter(raw, "limit").parse().unwrap_or(0));
    let is_probe = list.limit() == Some(1) && !timeout.is_empty();
    let mut request = Request::about(if is_probe { Verb::Probe } else { Verb::List }, collection);
    match parameter(raw, "continue") {
        "" if version == "0" => request.with_list(&list.accepting_stale()),
        "" => request.with_list(&list),
        token => {
            request.line.push_str(" (next page)");
            request.with_list(&list.with_page_token(token))
        }
    }
}

/// `object` is the rest of the path: the name, and then any subresource.
fn parse_write(raw: &RawRequest, collection: Collection, object: &[&str]) -> Option<Request> {
    let (content_type, body) = raw.body().unwrap_or_default();
    let is_forced = parameter(raw, "force") == "true";
    let operation = match (raw.method(), content_type, object.len()) {
        ("POST", _, 0) => Operation::Create,
        ("DELETE", _, 0) => Operation::DeleteCollection,
        ("POST", _, 2) if object[1] == "eviction" => Operation::Create,
        (_, _, 2) if !matches!(object[1], "status" | "scale") => return None,
        (_, _, 0 | 3..) => return None,
        ("GET", ..) => Operation::Get,
        ("PUT", ..) => Operation::Update,
        ("DELETE", ..) => Operation::Delete,
        ("PATCH", "application/merge-patch+json", _) => Operation::MergePatch,
        ("PATCH", "application/json-patch+json", _) => Operation::JsonPatch,
        ("PATCH", "application/strategic-merge-patch+json", _) => Operation::StrategicMergePatch,
        ("PATCH", "application/apply-patch+yaml", _) => {
            Operation::Apply(if is_forced { OnConflict::Force } else { OnConflict::Fail })
        }
        _ => return None,
    };
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let name = object.first().copied().or(json["metadata"]["name"].as_str()).unwrap_or("");
    let (part, manager) = (object.get(1).copied(), parameter(raw, "fieldManager"));
    let write = WriteRequest::new(operation, collection, name, part, manager, body.to_vec().into());
    let is_dry_run = match operation {
        // The options in the body replace those in the query.
        Operation::Delete | Operation::DeleteCollection if !body.is_empty() => {
            json["dryRun"][0] == "All"
        }
        _ => parameter(raw, "dryRun") == "All" || json["deleteOptions"]["dryRun"][0] == "All",
    };
    Some(Request::of_write(&write.with_dry_run(is_dry_run)))
}

/// The value of a query parameter, empty if it is missing.
fn parameter<'a>(raw: &'a RawRequest, name: &str) -> &'a str {
    raw.query().iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
}
