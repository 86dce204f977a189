//! Answers that stop coming, against the default deadlines.

use super::mock::{Mock, Reply, Then, Verb};
use super::oracle::{CAST, RESUMED};
use super::*;

const INITIAL: [&str; 3] = ["Added a (initial)", "Added b (initial)", "Added c (initial)"];

#[tokio::test]
async fn a_watch_that_is_accepted_and_then_silent_is_given_up_and_resumed() {
    let mock = Mock::with(CAST).await;
    let (mut oracle, version) = (mock.settle(default_deadlines()).await, mock.version());
    mock.once(Verb::Watch, |watch| watch.first(0).then(Then::Hang));
    mock.end_watches();
    mock.stir().await;
    mock.until_asked(Verb::Watch).await;
    oracle.until("it is accepted", |status| status.phase() == informer_http::Phase::Watching).await;
    skip(200 * SECOND).await;
    assert_error(&oracle.error().await, ErrorKind::TimedOut, "the watch stalled");
    assert_eq!(oracle.verdict(&mock).await, RESUMED);
    assert_eq!(mock.requests(), format!("Check, Watch {version}, Check, Watch {version}"));
    mock.until_open(1).await;
}

#[tokio::test]
async fn a_resume_that_gets_no_headers_is_given_up_and_repeated() {
    for verb in [Verb::Check, Verb::Watch] {
        let mock = Mock::with(CAST).await;
        let mut oracle = mock.settle(default_deadlines()).await;
        mock.once(verb, |_| Reply::silence());
        mock.end_watches();
        mock.stir().await;
        mock.until_asked(verb).await;
        skip(20 * SECOND).await;
        assert_error(&oracle.error().await, ErrorKind::TimedOut, "sent nothing for 20s");
        assert_eq!(oracle.verdict(&mock).await, RESUMED);
        mock.until_open(1).await;
    }
}

#[tokio::test]
async fn a_first_list_that_gets_no_headers_is_given_up_and_repeated() {
    for (mode, verb) in [(ListMode::Paged, Verb::List), (ListMode::Streaming, Verb::Stream)] {
        let mock = Mock::with("a b c").await;
        mock.once(verb, |_| Reply::silence());
        let mut oracle = mock.start(default_deadlines().list_mode(mode)).await;
        mock.until_asked(verb).await;
        skip(20 * SECOND).await;
        assert_error(&oracle.error().await, ErrorKind::TimedOut, "sent nothing for 20s");
        assert_eq!(oracle.verdict(&mock).await, INITIAL);
        assert_eq!(mock.requests(), format!("{verb:?}, List, Watch 3"));
    }
}

#[tokio::test]
async fn a_list_that_stalls_half_way_is_given_up_and_leaves_no_trace() {
    let mock = Mock::with("a a-ghost b c").await;
    mock.after(1, Verb::List, |page| page.halved_after(0).then(Then::Hang));
    let mut oracle = mock.start(default_deadlines().list_mode(ListMode::Paged).page_size(2)).await;
    oracle.until("part of page 2 is in", |status| status.sources()[0].listed() == 3).await;
    mock.delete("a-ghost").await;
    skip(20 * SECOND).await;
    assert_error(&oracle.error().await, ErrorKind::TimedOut, "sent nothing for 20s");
    assert_eq!(oracle.verdict(&mock).await, INITIAL);
    assert_eq!(mock.requests(), "List, List b, List, List c, Watch 5");
    mock.until_open(1).await;
}

#[tokio::test]
async fn a_streaming_list_that_stays_open_without_its_end_marker_gives_way_to_pages() {
    let mock = Mock::with("a a-ghost b c").await;
    mock.once(Verb::Stream, |stream| stream.first(4).then(Then::Hang));
    let mut oracle = mock.start(default_deadlines()).await;
    oracle.until("the objects are in", |status| status.sources()[0].listed() == 4).await;
    mock.delete("a-ghost").await;
    skip(10 * SECOND).await;
    assert_error(&oracle.error().await, ErrorKind::TimedOut, "never came to its end");
    assert_eq!(oracle.verdict(&mock).await, INITIAL);
    assert_eq!(mock.requests(), "Stream, List, Watch 5");
    mock.until_open(1).await;
}

#[tokio::test]
async fn a_streaming_list_that_closes_part_way_gives_way_to_pages() {
    for then in [Then::End, Then::Cut] {
        let mock = Mock::with("a a-ghost b c").await;
        let cut_short = mock.edit(|now| now.clone());
        mock.delete("a-ghost").await;
        mock.always(move |asked, honest| match asked.verb {
            Verb::Stream => cut_short.reply(asked).first(2),
            _ => honest,
        });
        mock.once(Verb::Stream, |stream| stream.then(then));
        let mut oracle = mock.start(default_deadlines()).await;
        assert_eq!(oracle.error().await.kind(), ErrorKind::Transport);
        assert_eq!(oracle.verdict(&mock).await, INITIAL);
        assert_eq!(mock.requests(), "Stream, List, Watch 5");
    }
}
