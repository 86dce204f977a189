//! The HTTP requests that list and watch a collection. `Reader` adds their `Accept` header.

use informer_core::{ListRequest, WatchRequest};

use crate::{Collection, RawRequest};

/// One page of the collection.
pub(super) fn list(collection: &Collection, list: &ListRequest) -> RawRequest {
    let limit = list.limit().map(|limit| limit.to_string()).unwrap_or_default();
    let from_cache = list.accepts_stale() && list.page_token().is_none();
    select(collection)
        .with_nonempty_query("limit", &limit)
        .with_nonempty_query("continue", list.page_token().unwrap_or(""))
        .with_nonempty_query("resourceVersion", if from_cache { "0" } else { "" })
}

/// The whole collection as of `version` or later, which a watch cache may serve.
pub(super) fn list_not_older_than(collection: &Collection, version: &str) -> RawRequest {
    select(collection)
        .with_query("resourceVersion", version)
        .with_query("resourceVersionMatch", "NotOlderThan")
}

/// A consistent list of at most one object, which shows the current version or whether any object
/// matches. No other list sets a timeout, so a server's log and the fake can recognize a probe by
/// it.
pub(super) fn probe(collection: &Collection) -> RawRequest {
    list(collection, &ListRequest::new().with_limit(1)).with_query("timeoutSeconds", "60")
}

/// The changes after a version, with bookmarks.
pub(super) fn watch(collection: &Collection, watch: &WatchRequest) -> RawRequest {
    select(collection)
        .with_query("watch", "true")
        .with_query("allowWatchBookmarks", "true")
        .with_query("timeoutSeconds", &watch.timeout().as_secs().to_string())
        .with_nonempty_query("resourceVersion", watch.resource_version())
}

/// A watch that starts with the current objects, followed by a bookmark that marks their end.
pub(super) fn stream_list(collection: &Collection, request: &WatchRequest) -> RawRequest {
    // Old servers ignore the first parameter but refuse the second, so the request fails at once
    // instead of waiting for a bookmark that never comes.
    watch(collection, request)
        .with_query("sendInitialEvents", "true")
        .with_query("resourceVersionMatch", "NotOlderThan")
}

fn select(collection: &Collection) -> RawRequest {
    RawRequest::new("GET", collection.segments())
        .with_nonempty_query("labelSelector", collection.label_selector())
        .with_nonempty_query("fieldSelector", collection.field_selector())
}
