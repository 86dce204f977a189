//! The work queue as its users see it.

#[cfg(feature = "metrics")]
mod meters;
mod model;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use tokio::time::sleep;

use super::Priority::{Background, Live};
use super::*;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Finishes all that comes due within an hour, and tells at which millisecond each key ran.
async fn run<K: Clone + Eq + Hash>(queue: &WorkQueue<K>) -> Vec<(K, u128)> {
    let (start, mut seen) = (Instant::now(), Vec::new());
    while let Ok(Some(work)) = timeout(Duration::from_secs(3600), queue.recv()).await {
        seen.push((work.key().clone(), start.elapsed().as_millis()));
        work.done();
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn a_key_added_in_work_runs_once_more_afterwards() {
    let queue = WorkQueue::new();
    queue.add("a", Live);
    let work = queue.recv().await.unwrap();
    queue.add("a", Live);
    queue.add("a", Background);
    let release = async {
        sleep(ms(70)).await;
        work.done();
    };
    assert_eq!(tokio::join!(run(&queue), release).0, [("a", 70)]);
}

#[tokio::test(start_paused = true)]
async fn the_earliest_deadline_wins_and_wakes_a_sleeping_worker() {
    let queue = WorkQueue::new();
    queue.add_after("a", Background, ms(900));
    queue.add_after("never", Background, Duration::MAX);
    let add = async {
        sleep(ms(10)).await;
        queue.add_after("a", Background, ms(20));
        queue.add_after("a", Background, ms(500));
    };
    assert_eq!(tokio::join!(run(&queue), add).0, [("a", 30)]);
    assert_eq!((queue.status().is_idle(), queue.status().delayed()), (true, 1));
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_from_5_ms_to_1000_s_and_resets_on_success() {
    let queue = WorkQueue::new();
    for _ in 0..2 {
        queue.add("a", Live);
        let mut work = queue.recv().await.unwrap();
        for failures in 0..120 {
            assert_eq!((work.failures(), work.priority()), (failures, Live));
            let start = Instant::now();
            work.retry();
            work = queue.recv().await.unwrap();
            assert_eq!(start.elapsed(), ms((5 << failures.min(20)).min(1_000_000)));
        }
        work.done();
    }
    assert_eq!(queue.status().retries(), 240);
}

#[tokio::test(start_paused = true)]
async fn retries_are_limited_to_ten_a_second_after_a_hundred() {
    let queue = WorkQueue::new();
    // Retries that an add overtakes must not use up the budget.
    for key in std::iter::repeat_n(0, 1000).chain(1..=103) {
        queue.add(key, Live);
        queue.recv().await.unwrap().retry();
    }
    queue.add(0, Live);
    let later = [(101, 105), (102, 205), (103, 305)];
    let expected = [(0, 0)].into_iter().chain((1..=100).map(|key| (key, 5))).chain(later);
    assert_eq!(run(&queue).await, expected.collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_debounced_key_that_keeps_changing_still_runs() {
    let queue = WorkQueue::with_options(QueueOptions::default().debounce(ms(100)));
    queue.add("listed", Background);
    let change = async {
        for _ in 0..8 {
            queue.add("a", Live);
            sleep(ms(30)).await;
        }
    };
    assert_eq!(tokio::join!(run(&queue), change).0, [("listed", 0), ("a", 100), ("a", 220)]);
}

#[tokio::test(start_paused = true)]
async fn every_fifth_turn_is_for_a_background_key() {
    let queue = WorkQueue::new();
    "abc".chars().for_each(|key| queue.add(key, Background));
    "123456789".chars().for_each(|key| queue.add(key, Live));
    let order: String = run(&queue).await.into_iter().map(|(key, _)| key).collect();
    assert_eq!(order, "1234a5678b9c");
}

#[tokio::test(start_paused = true)]
async fn a_panic_or_a_cancellation_releases_the_key() {
    let queue = WorkQueue::new();
    for panics in [true, false] {
        queue.add("a", Live);
        let work = queue.recv().await.unwrap();
        queue.add("a", Live);
        let task = tokio::spawn(async move {
            let _work = work;
            assert!(!panics, "on purpose");
            std::future::pending::<()>().await;
        });
        sleep(ms(1)).await;
        task.abort();
        assert_eq!(task.await.unwrap_err().is_panic(), panics);
        assert_eq!(run(&queue).await, [("a", 0)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drains_what_is_due_and_then_ends_the_workers() {
    let queue = WorkQueue::with_options(QueueOptions::default().debounce(ms(1000)));
    queue.add("again", Background);
    let work = queue.recv().await.unwrap();
    queue.add("again", Background);
    queue.add("ready", Background);
    queue.add("debounced", Live);
    queue.add_after("timer", Live, ms(1));
    queue.close();
    queue.add("late", Background);
    let start = Instant::now();
    let release = async {
        sleep(ms(50)).await;
        work.retry();
    };
    let drained = async {
        queue.idle().await;
        start.elapsed()
    };
    let (seen, (), drained) = tokio::join!(run(&queue), release, drained);
    assert_eq!(seen, [("debounced", 0), ("ready", 0), ("again", 50)]);
    assert_eq!((drained, start.elapsed()), (ms(50), ms(50)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn parallel_workers_never_share_a_key_or_miss_its_last_change() {
    #[derive(Default)]
    struct Cell {
        busy: AtomicBool,
        wanted: AtomicU32,
        seen: AtomicU32,
    }
    let cells: Arc<[Cell; 3]> = Arc::default();
    let queue = WorkQueue::<usize>::new();
    let workers = [(); 6].map(|()| {
        let (queue, cells) = (queue.clone(), cells.clone());
        tokio::spawn(async move {
            while let Some(work) = queue.recv().await {
                let cell = &cells[*work.key()];
                assert!(!cell.busy.swap(true, SeqCst));
                cell.seen.store(cell.wanted.load(SeqCst), SeqCst);
                tokio::task::yield_now().await;
                cell.busy.store(false, SeqCst);
                work.done();
            }
        })
    });
    let drive = async {
        for round in 1..=200 {
            for key in (0..3).cycle().take(30) {
                cells[key].wanted.fetch_add(1, SeqCst);
                queue.add(key, Live);
            }
            queue.idle().await;
            assert_eq!(cells.each_ref().map(|cell| cell.seen.load(SeqCst)), [round * 10; 3]);
        }
        queue.close();
        for worker in workers {
            worker.await.unwrap();
        }
    };
    timeout(Duration::from_secs(120), drive).await.unwrap();
}
