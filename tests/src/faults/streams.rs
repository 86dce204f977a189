//! Streaming lists that are refused, or are empty when they should not be.

use informer_http::{Resource, Resync};
use serde_json::json;

use super::mock::{Mock, Reply, Then, Verb};
use super::*;

/// What a server answers if it has no streaming lists.
pub(super) fn no_streaming() -> Reply {
    let details = json!({"causes": [{"field": "sendInitialEvents"}]});
    Reply::json(&json!({"kind": "Status", "code": 422, "details": details})).code(422)
}

fn marker_alone(mut stream: Reply) -> Reply {
    stream.chunks.drain(..stream.chunks.len() - 1);
    stream
}

#[tokio::test]
async fn an_empty_stream_whose_list_has_objects_gives_way_to_pages_before_the_sync() {
    let mock = Mock::with("a b").await;
    mock.once(Verb::Stream, marker_alone);
    let mut oracle = mock.start_aggregated(brisk()).await;
    oracle.informer.synced().await.unwrap();
    assert_eq!(oracle.informer.store().len(), 2);
    assert_eq!(oracle.verdict(&mock).await, ["Added a (initial)", "Added b (initial)"]);
    assert!(oracle.errors().is_empty());
    assert_eq!(mock.requests(), "Stream, Check, List, Watch 2");
}

#[tokio::test]
async fn only_an_empty_stream_of_a_group_that_may_be_aggregated_is_confirmed() {
    let mock = Mock::with("").await;
    mock.start_aggregated(brisk()).await.informer.synced().await.unwrap();
    let asked = mock.asked();
    assert_eq!(
        asked.iter().map(|asked| asked.verb).collect::<Vec<_>>(),
        [Verb::Stream, Verb::Check]
    );
    assert_eq!((&*asked[1].query["labelSelector"], &*asked[1].query["limit"]), ("app", "1"));

    mock.start(brisk()).await.informer.synced().await.unwrap();
    mock.fill("a").await;
    mock.start_aggregated(brisk()).await.informer.synced().await.unwrap();
    assert_eq!(mock.requests(), "Stream, Stream");
}

#[tokio::test]
async fn an_object_created_before_the_confirmation_arrives_once_and_streaming_stays_on() {
    let mock = Mock::with("").await;
    let empty = mock.edit(|collection| collection.clone());
    mock.fill("a").await;
    let mut is_first = true;
    mock.always(
        move |asked, honest| {
            if std::mem::take(&mut is_first) { empty.reply(asked) } else { honest }
        },
    );
    let mut oracle = mock.start_aggregated(brisk()).await;
    assert_eq!(oracle.verdict(&mock).await, ["Added a (initial)"]);
    oracle.informer.resync(Resync::FromServer).await.unwrap();
    assert!(oracle.errors().is_empty());
    assert_eq!(mock.requests(), "Stream, Check, List, Watch 1, Stream");
}

#[tokio::test]
async fn an_empty_stream_is_believed_if_lists_are_refused_but_not_if_one_fails() {
    for (code, requests) in
        [(403, "Stream, Check"), (405, "Stream, Check"), (503, "Stream, Check, List, Watch 0")]
    {
        let mock = Mock::with("").await;
        mock.once(Verb::Check, move |_| Reply::failure(code, "no"));
        let mut oracle = mock.start_aggregated(brisk()).await;
        oracle.informer.synced().await.unwrap();
        assert_eq!(oracle.verdict(&mock).await, NOTHING);
        assert_eq!(
            (&*mock.requests(), oracle.errors().len()),
            (requests, usize::from(code == 503))
        );
    }
}

#[tokio::test]
async fn one_early_end_or_one_400_leaves_streaming_on_for_the_source_and_the_connection() {
    let faults: [fn(Reply) -> Reply; 2] = [
        |stream| stream.first(1).then(Then::End),
        |_| Reply::failure(400, "bad request: /things?sendInitialEvents=true"),
    ];
    for fault in faults {
        let mock = Mock::with("a b").await;
        mock.once(Verb::Stream, fault);
        let factory = mock.config().connect().await.unwrap().settings(brisk());
        let oracle = Oracle::settled(factory.informer(Resource::new("v1", "things")), &mock).await;
        oracle.informer.resync(Resync::FromServer).await.unwrap();
        factory.informer(Resource::<Thing>::new("apps/v1", "things")).synced().await.unwrap();
        assert_eq!(mock.requests(), "Stream, List, Watch 2, Stream, Stream");
    }
}

#[tokio::test]
async fn a_lack_of_streaming_holds_for_one_aggregated_group_or_for_the_whole_server() {
    let mock = Mock::with("a").await;
    let factory = mock.config().connect().await.unwrap().settings(brisk());
    let streams = async |api_version| {
        factory.informer(Resource::<Thing>::new(api_version, "things")).synced().await.unwrap();
        mock.asked().iter().any(|asked| asked.verb == Verb::Stream)
    };
    mock.always(|asked, honest| if asked.verb == Verb::Stream { no_streaming() } else { honest });
    for (api_version, is_asked) in [
        ("example.com/v1", true),
        ("example.com/v2", false),
        ("apps/v1", true),
        ("v1", false),
        ("example.org/v1", false),
    ] {
        assert_eq!(streams(api_version).await, is_asked, "{api_version}");
    }
}
