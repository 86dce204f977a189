//! The script gives its answers in order, and rejects any other request.

use super::*;
use crate::{Error, ErrorKind, Header, Item, Script};

fn item(name: &str, version: &str) -> Item<()> {
    Item::new(Header::new(name).with_resource_version(version), ())
}

fn error(kind: ErrorKind) -> Error {
    Error::new(kind, kind.as_str())
}

#[tokio::test(start_paused = true)]
async fn pages_events_bookmarks_errors_closes_and_hangs_come_in_order() {
    let script = Script::new();
    script.on_list().items([item("lost", "1")]).hang();
    script.on_list().items([item("lost", "1")]).close();
    script.on_list().items([item("a", "1")]).end_page("2", "more");
    script.on_list().items([item("b", "2")]).end("2");
    script.on_watch().modified(item("a", "3")).deleted(item("b", "4")).bookmark("5").close();
    script.on_watch().hang();
    script.on_probe(Ok(()));
    script.on_watch().reject(error(ErrorKind::Expired));
    script.on_list().fail(error(ErrorKind::Throttled));
    script.on_list().end("9");
    script.on_watch().stay_open();
    let mut events = Informer::builder(script.source()).spawn().events();
    script.played().await;

    let watches = ["watch from 2", "watch from 5", "probe 5", "watch from 5"];
    let requests = [
        &["list", "list", "list", "list from more"][..],
        &watches,
        &["list", "list", "watch from 9"],
    ];
    assert_eq!(script.requests(), requests.concat());
    let show = |event: Event<()>| match event {
        Event::Error(error) => error.kind().as_str().to_owned(),
        other => other.to_string(),
    };
    assert_eq!(
        events.drain().into_iter().map(show).collect::<Vec<_>>().join(", "),
        "timed_out, transport, Added a (initial), Added b (initial), Synced, Modified a (watch), \
         Deleted b (watch), Bookmark 5, timed_out, expired, throttled, Deleted a (relist)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_is_served_where_one_is_next() {
    let script = Script::new();
    script.on_stream().added(item("a", "1")).list_end("1").added(item("b", "2")).stay_open();
    let mut events = Informer::builder(script.source()).spawn().events();
    script.played().await;
    assert_eq!(changes(events.drain()), ["Added a (initial)", "Added b (watch)"]);
    assert_eq!(script.requests(), ["stream"]);
}

#[tokio::test(start_paused = true)]
#[should_panic = r#"the script expected a list request, but got `watch from 1` after ["list"]"#]
async fn a_request_out_of_turn_fails_the_test() {
    let script = Script::<()>::new();
    script.on_list().end("1");
    script.on_list().end("2");
    let _informer = Informer::builder(script.source()).spawn();
    script.played().await;
}

#[tokio::test(start_paused = true)]
#[should_panic = "the script expected no more, but got `list` after []"]
async fn a_surprise_that_nobody_asked_about_fails_the_test_at_its_end() {
    let script = Script::<()>::new();
    let refusal = Informer::builder(script.source()).spawn().synced().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
}

#[tokio::test(start_paused = true)]
#[should_panic = "the script still waits for a list request, after []"]
async fn an_answer_that_is_never_asked_for_fails_the_test() {
    let script = Script::<()>::new();
    script.on_list().end("1");
    script.played().await;
}
