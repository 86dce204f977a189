//! Answers that are odd, damaged or refusals.

use informer_http::{Lookup, Resource, Resync, Unknown};
use serde_json::{Value, json};

use super::mock::{Mock, Reply, Then, Verb};
use super::oracle::{CAST, RELISTED, RESUMED};
use super::*;

pub(super) fn expired_event() -> Reply {
    let status = json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"});
    Reply::json(&json!({"type": "ERROR", "object": status}))
}

/// Spoils one request of a resume, while the collection is stirred. Returns the one error that
/// follows, the changes, and the requests with `V` for the version before and `W` for that after.
async fn resume_meets(
    verb: Verb,
    spoil: impl FnOnce(Reply) -> Reply + Send + 'static,
) -> (Error, Vec<String>, String) {
    let mock = Mock::with(CAST).await;
    let (mut oracle, before) = (mock.settle(paged()).await, mock.version());
    mock.once(verb, spoil);
    mock.end_watches();
    mock.stir().await;
    let (after, error) = (mock.version().to_string(), oracle.error().await);
    let changes = oracle.verdict(&mock).await;
    assert!(oracle.errors().is_empty());
    (error, changes, mock.requests().replace(&after, "W").replace(&before.to_string(), "V"))
}

#[tokio::test]
async fn a_410_as_an_event_or_as_the_status_leads_to_one_relist() {
    for reply in [expired_event(), Reply::failure(410, "too old")] {
        let (error, changes, requests) = resume_meets(Verb::Watch, |_| reply).await;
        assert_error(&error, ErrorKind::Expired, "cannot watch things: too old (HTTP 410)");
        assert_eq!(changes, RELISTED);
        assert_eq!(requests, "Check, Watch V, List, Watch W");
    }
}

#[tokio::test]
async fn a_brief_refusal_is_one_error_with_its_code_and_the_watch_resumes() {
    let status = json!({"kind": "Status", "code": 403, "message": "no rights"});
    let page = "<html>\n<h1>Bad Gateway</h1></html>";
    for verb in [Verb::Check, Verb::Watch] {
        for (reply, kind, code) in [
            (Reply::ok([format!("{status:#}")]).code(403), ErrorKind::Refused, 403),
            (Reply::ok([format!("{status:#}")]), ErrorKind::Refused, 403),
            (Reply::ok(["404 page not found\n"]).code(404), ErrorKind::NotFound, 404),
            (Reply::failure(429, "busy").header("retry-after: 0"), ErrorKind::Throttled, 429),
            (Reply::failure(503, "starting"), ErrorKind::Transport, 503),
            (Reply::ok([page]).code(502), ErrorKind::Transport, 502),
            (Reply::ok([page]), ErrorKind::Undecodable, 200),
        ] {
            let (error, changes, requests) = resume_meets(verb, |_| reply).await;
            assert_eq!((error.kind(), error.code()), (kind, Some(code)), "{error}");
            assert_eq!(changes, RESUMED);
            assert!(
                requests.ends_with("Check, Watch V") && !requests.contains("List"),
                "{requests}"
            );
        }
    }
}

#[tokio::test]
async fn a_brief_refusal_of_the_first_list_does_not_fail_the_wait() {
    for code in [403, 404, 429, 503] {
        let mock = Mock::with("a").await;
        mock.once(Verb::List, move |_| Reply::failure(code, "not yet"));
        let mut oracle = mock.start(paged()).await;
        oracle.informer.synced().await.unwrap();
        assert_eq!(oracle.error().await.code(), Some(code));
        assert_eq!(oracle.verdict(&mock).await, ["Added a (initial)"]);
    }
}

#[tokio::test]
async fn an_event_cut_in_half_is_fetched_again() {
    for then in [Then::End, Then::Cut] {
        let spoil = |watch: Reply| watch.halved_after(2).then(then);
        let (error, changes, requests) = resume_meets(Verb::Watch, spoil).await;
        assert_eq!(error.kind(), ErrorKind::Transport, "{error}");
        assert_eq!(changes, RESUMED);
        assert_eq!(requests, "Check, Watch V, Check, Watch 7");
    }
}

#[tokio::test]
async fn a_damaged_event_is_fetched_again_and_one_that_recurs_is_passed_by_a_relist() {
    let damaged = || Reply::ok(["{\"type\":\"ADDED\",\"obj\n"]).then(Then::Hang);
    let (error, changes, _) = resume_meets(Verb::Watch, move |_| damaged()).await;
    assert_error(&error, ErrorKind::Undecodable, "malformed JSON");
    assert_eq!(changes, RESUMED);

    let mock = Mock::with(CAST).await;
    let mut oracle = mock.settle(paged()).await;
    mock.always(move |asked, honest| if asked.from() == Some("5") { damaged() } else { honest });
    mock.end_watches();
    mock.stir().await;
    assert_eq!(oracle.verdict(&mock).await, RELISTED);
    assert_eq!(mock.requests(), "Check, Watch 5, Check, Watch 5, List, Watch 10");
}

#[tokio::test]
async fn events_split_at_every_byte_and_an_event_of_six_megabytes_arrive_whole() {
    let mock = Mock::with("").await;
    let mut oracle = mock.settle(paged()).await;
    mock.once(Verb::Watch, |mut watch| {
        watch.chunks = watch.chunks.concat().into_iter().map(|byte| vec![byte]).collect();
        watch
    });
    mock.end_watches();
    mock.put("split", json!("é\"}\\\n😀")).await;
    assert_eq!(oracle.verdict(&mock).await, ["Added split (watch)"]);
    mock.put("large", json!("\u{1}".repeat(1 << 20))).await;
    assert_eq!(oracle.verdict(&mock).await, ["Added large (watch)"]);
    assert!(oracle.errors().is_empty());
}

#[tokio::test]
async fn a_zero_valued_bookmark_changes_nothing_and_the_next_watch_starts_from_it() {
    let mock = Mock::with("a").await;
    let mut oracle = mock.settle(paged()).await;
    let object =
        json!({"metadata": {"resourceVersion": "77"}, "data": null, "spec": {"containers": null}});
    mock.once(Verb::Watch, move |_| Reply::json(&json!({"type": "BOOKMARK", "object": object})));
    mock.end_watches();
    mock.edit(|collection| collection.version = 77);
    oracle.until("it has the version", |status| status.resource_version() == Some("77")).await;
    assert_eq!(oracle.verdict(&mock).await, NOTHING);
    assert_eq!(mock.requests(), "Check, Watch 2, Check, Watch 77");
}

#[tokio::test]
async fn a_410_on_page_two_of_three_starts_again_and_infers_nothing() {
    let mock = Mock::with("a b c d").await;
    let mut oracle = mock.settle(paged().page_size(2)).await;
    // The token in such an answer leads on at a newer version, so it must not be used.
    let status = json!({"kind": "Status", "code": 410, "metadata": {"continue": "c"}});
    mock.after(1, Verb::List, move |_| Reply::json(&status).code(410));
    mock.once(Verb::Watch, |_| expired_event());
    mock.end_watches();
    assert_eq!(oracle.error().await.verb(), Some("watch"));
    assert_error(&oracle.error().await, ErrorKind::Expired, "cannot list");
    oracle.until("it has relisted", |status| status.relists() == 1).await;
    assert_eq!(oracle.verdict(&mock).await, NOTHING);
    assert_eq!(
        mock.requests(),
        "Check, Watch 5, List, List c, List, List c, List zz-later, Watch 5"
    );
}

#[tokio::test]
async fn an_empty_page_with_a_token_goes_on_and_an_empty_token_ends_the_list() {
    let mock = Mock::with("a").await;
    let page = json!({"items": [], "metadata": {"resourceVersion": "1", "continue": "a"}});
    mock.once(Verb::List, move |_| Reply::json(&page));
    assert_eq!(mock.start(paged()).await.verdict(&mock).await, ["Added a (initial)"]);
    assert_eq!(mock.requests(), "List, List a, Watch 1");
}

#[tokio::test]
async fn null_or_missing_items_are_an_empty_list() {
    for items in [r#""items":null,"#, ""] {
        let mock = Mock::with("a").await;
        let list = format!(r#"{{"kind":"ThingList",{items}"metadata":{{"resourceVersion":"0"}}}}"#);
        mock.once(Verb::List, |_| Reply::ok([list]));
        let mut oracle = mock.start(paged()).await;
        assert_eq!(oracle.verdict(&mock).await, ["Added a (watch)"]);
        assert!(oracle.errors().is_empty());
    }
}

#[tokio::test]
async fn items_that_lack_a_kind_get_their_lists() {
    let mock = Mock::with("").await;
    let list = r#"{"kind":"ThingList","apiVersion":"v1","items":[{"metadata":{"name":"a"}}],
        "metadata":{"resourceVersion":"0"}}"#;
    mock.once(Verb::List, move |_| Reply::ok([list]));
    let factory = mock.config().connect().await.unwrap().settings(paged());
    let informer = factory.informer(Resource::<Value>::new("v1", "things"));
    informer.synced().await.unwrap();
    let expected = json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}});
    assert_eq!(*informer.store().get("a").unwrap(), expected);
}

#[tokio::test]
async fn a_504_for_too_large_a_version_leads_to_a_list_with_lower_numbers() {
    let typed =
        json!({"kind": "Status", "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
    let worded = Reply::failure(504, "Timeout: Too large resource version: 10, current: 5");
    for reply in [Reply::json(&typed).code(504), worded] {
        let mock = Mock::with(CAST).await;
        let mut oracle = mock.settle(paged()).await;
        let backup = mock.edit(|collection| collection.clone());
        mock.put("new", json!("first")).await;
        oracle.verdict(&mock).await;
        // A server that cannot be checked leaves it to the watch to find out.
        mock.once(Verb::Check, |_| Reply::failure(406, "no"));
        mock.once(Verb::Watch, |_| reply);
        mock.end_watches();
        mock.edit(|collection| *collection = backup);
        assert_eq!(oracle.error().await.kind(), ErrorKind::VersionTooNew);
        assert_eq!(oracle.verdict(&mock).await, ["Deleted new (relist)"]);
        assert_eq!(mock.requests(), "Check, Watch 7, List, Watch 5");
    }
}

#[tokio::test]
async fn a_version_that_every_watch_is_rejected_at_is_passed_by_a_relist() {
    let event: fn() -> Reply = || {
        let status = json!({"kind": "Status", "code": 500, "message": "corrupt object"});
        Reply::json(&json!({"type": "ERROR", "object": status}))
    };
    for reject in [event, || Reply::failure(500, "corrupt"), || Reply::failure(400, "bad version")]
    {
        let mock = Mock::with(CAST).await;
        let mut oracle = mock.settle(paged()).await;
        mock.always(move |asked, honest| if asked.from() == Some("5") { reject() } else { honest });
        mock.end_watches();
        mock.stir().await;
        assert_eq!(oracle.verdict(&mock).await, RELISTED);
        assert_eq!(mock.requests(), format!("{}List, Watch 10", "Check, Watch 5, ".repeat(3)));
    }
}

#[tokio::test]
async fn watches_that_are_throttled_unavailable_or_cut_resume_however_often_they_fail() {
    let faults: [fn() -> Reply; 3] = [
        || Reply::failure(429, "busy"),
        || Reply::failure(503, "starting"),
        || Reply::ok([""]).then(Then::Cut),
    ];
    for fault in faults {
        let mock = Mock::with(CAST).await;
        let mut oracle = mock.settle(paged()).await;
        (0..5).for_each(|honest| mock.after(honest, Verb::Watch, move |_| fault()));
        mock.end_watches();
        mock.stir().await;
        assert_eq!(oracle.verdict(&mock).await, RESUMED);
        assert_eq!(mock.requests(), ["Check, Watch 5"; 6].join(", "));
    }
}

#[tokio::test]
async fn one_object_in_a_hundred_that_does_not_fit_is_one_error_and_is_still_deleted() {
    for mode in [ListMode::Paged, ListMode::Streaming] {
        let mock = Mock::with(&(0..100).map(|n| format!("o{n} ")).collect::<String>()).await;
        mock.put("o7", json!(7)).await;
        let mut oracle = mock.start(brisk().list_mode(mode)).await;
        let keys = |errors: Vec<Error>| {
            errors.iter().map(|e| e.key().unwrap().to_string()).collect::<Vec<_>>()
        };
        assert_eq!(oracle.verdict(&mock).await.len(), 99);
        assert_eq!(keys(oracle.errors()), ["o7"]);

        mock.put("o8", json!(8)).await;
        assert_eq!(oracle.verdict(&mock).await, NOTHING);
        assert_eq!(keys(oracle.errors()), ["o8"]);
        let store = oracle.informer.store();
        assert!(store.get("o8").is_some());
        assert!(matches!(store.lookup("o7"), Lookup::Unknown(Unknown::Undecodable(_))));
        oracle.informer.resync(Resync::FromServer).await.unwrap();
        assert!(oracle.verdict(&mock).await.iter().all(|change| change.ends_with("(resync)")));

        mock.delete("o7").await;
        mock.delete("o8").await;
        assert_eq!(oracle.verdict(&mock).await, ["Deleted o8 (watch)"]);
        assert!(oracle.errors().is_empty());

        mock.once(Verb::Watch, |mut watch| {
            watch.chunks[0] =
                String::from_utf8_lossy(&watch.chunks[0]).replace("\"first\"", "9").into();
            watch
        });
        mock.end_watches();
        mock.delete("o9").await;
        assert_eq!(oracle.verdict(&mock).await, ["Deleted o9 (watch)"]);
        assert_eq!(keys(oracle.errors()), ["o9"]);
    }
}
