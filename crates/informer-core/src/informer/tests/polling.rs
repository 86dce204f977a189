//! A source that is polled.

use std::collections::BTreeMap;

use super::*;

/// A collection that can only be listed.
#[derive(Clone, Default)]
struct Folder(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    files: BTreeMap<String, u32>,
    failure: Option<ErrorKind>,
    delay: Duration,
    calls: u32,
}

impl Folder {
    fn put(&self, name: &str, value: u32) {
        self.0.lock().files.insert(name.to_owned(), value);
    }

    fn polling(&self, period: Duration) -> Polling<u32> {
        let contents = self.0.clone();
        Polling::new(period, move || {
            let mut contents = contents.lock();
            contents.calls += 1;
            let (files, failure, delay) =
                (contents.files.clone(), contents.failure, contents.delay);
            async move {
                sleep(delay).await;
                assert_ne!(failure, Some(ErrorKind::Panicked), "broken");
                failure.map_or(Ok(files), |kind| Err(error(kind)))
            }
        })
    }
}

async fn follow(polling: Polling<u32>, settings: Settings) -> (Informer<u32>, Events<u32>) {
    let informer = Informer::builder(polling).name("files").settings(settings.seed(1)).spawn();
    informer.synced().await.unwrap();
    let events = live(&informer);
    (informer, events)
}

#[tokio::test(start_paused = true)]
async fn a_polled_source_reports_only_differences_and_is_live_in_between() {
    let folder = Folder::default();
    ["a", "b", "c"].iter().for_each(|name| folder.put(name, 1));
    let (informer, mut events) = follow(folder.polling(10 * MINUTE), Settings::default()).await;
    folder.put("a", 2);
    folder.put("d", 1);
    folder.0.lock().files.remove("b");
    for _ in 0..3650 {
        sleep(SECOND).await;
        assert_eq!(
            (informer.status().stale_for(), informer.status().phase()),
            (None, Phase::Watching)
        );
    }
    let changes = "Deleted b (watch), Modified a (watch), Added d (watch)";
    assert_eq!((heard(&mut events).await, folder.0.lock().calls), (changes.into(), 7));
    let status = informer.status();
    assert!(status.last_error().is_none() && status.relists() + status.reconnects() == 0);

    folder.put("c", 3);
    informer.resync(Resync::FromServer).await.unwrap();
    assert_eq!(values(informer.store().list()), "a=2, c=3, d=1");
    let resync = "Modified a (resync), Modified c (relist), Modified d (resync)";
    assert_eq!(heard(&mut events).await, resync);
}

#[tokio::test(start_paused = true)]
async fn a_polled_source_is_stale_from_a_call_that_fails_hangs_or_panics_until_one_succeeds() {
    use ErrorKind::{NotFound, Panicked, TimedOut, Transport};
    for kind in [Transport, NotFound, Panicked, TimedOut] {
        let folder = Folder::default();
        folder.put("a", 1);
        let (informer, mut events) = follow(folder.polling(MINUTE), Settings::default()).await;
        match kind {
            TimedOut => folder.0.lock().delay = 60 * MINUTE,
            _ => folder.0.lock().failure = Some(kind),
        }
        sleep(MINUTE + 20 * SECOND).await;
        for seconds in 1..300 {
            sleep(SECOND).await;
            assert!(informer.status().stale_for() >= Some(seconds * SECOND), "{kind}");
        }
        assert_eq!(informer.status().last_error().unwrap().kind(), kind);
        assert!(informer.store().len() == 1 && folder.0.lock().calls < 30);
        folder.0.lock().failure = None;
        folder.0.lock().delay = Duration::ZERO;
        folder.put("b", 1);
        informer.wait_for_status(|status| status.stale_for().is_none()).await.unwrap();
        let mut events = events.drain();
        events.retain(|event| !matches!(event, Event::Error(error) if error.kind() == kind));
        assert_eq!(joined(events), "Added b (watch)");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_may_take_longer_than_a_watch_and_than_the_request_timeout() {
    let folder = Folder::default();
    folder.0.lock().delay = MINUTE;
    let settings = Settings::default().watch_timeout(2 * SECOND);
    let (informer, mut events) = follow(folder.polling(SECOND).timeout(2 * MINUTE), settings).await;
    folder.put("a", 1);
    for _ in 0..62 {
        sleep(SECOND).await;
        assert_eq!(informer.status().stale_for(), None);
    }
    assert_eq!(heard(&mut events).await, "Added a (watch)");
}

#[tokio::test(start_paused = true)]
async fn two_informers_share_the_calls_of_one_polled_source_and_both_get_every_change() {
    let folder = Folder::default();
    (0..5000).for_each(|n| folder.put(&n.to_string(), n));
    let polling = folder.polling(MINUTE);
    let (first, _) = follow(polling.clone(), Settings::default()).await;
    let (second, _) = follow(polling, Settings::default()).await;
    folder.0.lock().files.clear();
    folder.put("a", 1);
    sleep(2 * MINUTE + SECOND).await;
    for informer in [first, second] {
        assert_eq!(
            (values(informer.store().list()), informer.status().relists()),
            ("a=1".into(), 0)
        );
    }
    assert_eq!(folder.0.lock().calls, 4);
}

#[tokio::test(start_paused = true)]
async fn a_polled_object_changes_with_its_header_but_not_with_a_version_in_it() {
    let mut headers = ["a@1#1+web", "a@2#1+web", "a@2#1+db", "a@2#2+db"].into_iter();
    let polling = Polling::new(MINUTE, move || {
        std::future::ready(Ok(headers.next().map(|text| (item(text).header().clone(), 0))))
    });
    let (_informer, mut events) = follow(polling, Settings::default()).await;
    for expected in ["", "Modified a (watch)", "Deleted a (watch), Added a (watch)"] {
        sleep(MINUTE).await;
        assert_eq!(heard(&mut events).await, expected);
    }
}
