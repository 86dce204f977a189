//! How often a failing server is asked, with the default backoff.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::answers::expired_event;
use super::mock::{Mock, Reply, Verb};
use super::oracle::{CAST, RELISTED, RESUMED};
use super::*;

fn defaults() -> Settings {
    paged().backoff(800 * MILLI, 30 * SECOND)
}

/// Waits for an error, then skips the wait that follows and returns what was left of it.
async fn skip_backoff(oracle: &mut Oracle) -> Duration {
    oracle.error().await;
    let wait = oracle.informer.status().sources()[0].retry_in().unwrap_or_default();
    skip(wait).await;
    wait
}

/// Has `verbs` answered by `fault` for a minute. Returns the gaps between the tries.
async fn outage(
    mock: &Mock,
    oracle: &mut Oracle,
    verbs: &'static [Verb],
    fault: fn() -> Reply,
) -> Vec<Duration> {
    mock.always(move |asked, honest| if verbs.contains(&asked.verb) { fault() } else { honest });
    mock.end_watches();
    mock.stir().await;
    let start = Instant::now();
    while start.elapsed() < 60 * SECOND {
        skip_backoff(oracle).await;
    }
    oracle.error().await;
    mock.heal();
    let tries: Vec<_> =
        mock.asked().into_iter().filter(|asked| verbs.contains(&asked.verb)).collect();
    tries.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

#[tokio::test]
async fn a_minute_of_failures_costs_a_few_requests_and_ends_in_recovery() {
    const BOTH: &[Verb] = &[Verb::Check, Verb::Watch];
    type Case = (&'static [Verb], fn() -> Reply, Duration);
    let cases: [Case; 5] = [
        (BOTH, || Reply::failure(500, "broken"), 400 * MILLI),
        // One try comes early, just when a refusal has lasted long enough to count.
        (BOTH, || Reply::failure(403, "no rights"), Duration::ZERO),
        (BOTH, || Reply::failure(429, "busy").header("retry-after: 7"), 7 * SECOND),
        (&[Verb::Watch], || Reply::ok([""]), 400 * MILLI),
        (&[Verb::Watch], expired_event, 400 * MILLI),
    ];
    for (number, (verbs, fault, least)) in cases.into_iter().enumerate() {
        let mock = Mock::with(CAST).await;
        let mut oracle = mock.settle(defaults()).await;
        let gaps = outage(&mock, &mut oracle, verbs, fault).await;
        assert!(gaps.len() <= 9 && gaps.iter().all(|gap| *gap >= least), "{number}: {gaps:?}");
        assert!(oracle.informer.status().stale_for().is_some());
        skip(30 * SECOND).await;
        assert_eq!(oracle.verdict(&mock).await, if number == 4 { RELISTED } else { RESUMED });
        assert_eq!(oracle.informer.status().stale_for(), None);
    }
}

/// Each wait is so long that the time it takes to look does not matter.
fn slow() -> Settings {
    paged().backoff(HOUR, 100 * HOUR)
}

#[tokio::test]
async fn after_twenty_failures_with_healthy_spells_between_the_last_retry_is_as_quick_as_the_first()
{
    let mock = Mock::with("a").await;
    let mut oracle = mock.settle(slow()).await;
    let mut waits = BTreeSet::new();
    for round in 1..=20 {
        skip(10 * SECOND).await;
        mock.break_watches();
        waits.insert(skip_backoff(&mut oracle).await.as_secs() / 60);
        assert_eq!(oracle.verdict(&mock).await, NOTHING);
        assert_eq!(oracle.informer.status().reconnects(), round);
    }
    assert!(waits.len() > 5 && waits.iter().all(|minutes| *minutes < 60), "{waits:?}");
}

#[tokio::test]
async fn a_server_that_returns_restored_is_followed_on_the_first_retry() {
    let mock = Mock::with("a").await;
    let mut oracle = mock.settle(slow()).await;
    let backup = mock.edit(|collection| collection.clone());
    mock.delete("a").await;
    oracle.verdict(&mock).await;
    mock.always(|_, _| Reply::failure(503, "down"));
    mock.break_watches();
    for _ in 0..5 {
        skip_backoff(&mut oracle).await;
    }
    mock.heal();
    mock.edit(|collection| *collection = backup);
    assert!(skip_backoff(&mut oracle).await < HOUR);
    assert_eq!(oracle.verdict(&mock).await, ["Added a (relist)"]);
    assert_eq!(mock.requests(), "Check, Check, Check, Check, Check, List, Watch 2");
}
