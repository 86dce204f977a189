//! Ordered indexes.

use std::cmp::Ordering;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::*;

/// An index key that calls a closure with the two numbers of each comparison.
#[derive(Clone)]
struct Spy(u32, Arc<dyn Fn(u32, u32) + Send + Sync>);

impl Ord for Spy {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.1)(self.0, other.0);
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Spy {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Spy {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Spy {}

fn spied(
    informer: &Informer<u32>,
    spy: impl Fn(u32, u32) + Send + Sync + 'static,
) -> OrderedIndex<u32, Spy> {
    let spy = Arc::new(spy);
    informer.ordered_index(move |object| [Spy(**object, spy.clone())])
}

fn in_cluster(name: &str) -> Scope {
    Scope::all().in_cluster(name)
}

#[tokio::test(start_paused = true)]
async fn a_cursor_stays_valid_when_its_object_and_others_change() {
    let (server, informer) = started("a=5 b=3 c=3 d=9 e=1").await;
    let index = informer.ordered_index(|object| [**object]);
    let first = index.all().page(None, 2);
    assert_eq!((values(first.objects), first.total), ("e=1, b=3".into(), 5));
    server.delete("b e").put("aa=3 f=4 g=0");
    settle().await;
    let second = index.all().page(first.next.as_ref(), 2);
    assert_eq!(values(second.objects), "c=3, f=4");
    let last = index.all().page(second.next.as_ref(), 2);
    assert_eq!((values(last.objects), last.next), ("a=5, d=9".into(), None));
    assert_eq!(values(index.range(3..=5).descending().list()), "a=5, f=4, c=3, aa=3");
    assert_eq!(values(index.all().page(None, 0).objects), "g=0");
    assert_eq!(index.all().page(first.next.as_ref(), usize::MAX).objects.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_comparison_is_that_objects_error_and_leaves_the_index_whole() {
    let (server, informer) = started("a=13 b=1 c=2").await;
    let mut events = live(&informer);
    let index = spied(&informer, |a, b| assert!(a != 13 && b != 13 && a + b != 9, "no order"));
    let nan = "Error: a: an index closure or key panicked: no order";
    assert_eq!(heard(&mut events).await, nan);
    server.put("d=7");
    let pair = "Added d (watch), Error: d: the `Ord` of an index key panicked: no order";
    assert_eq!(heard(&mut events).await, pair);
    assert_eq!((values(index.all().list()), informer.store().len()), ("b=1, c=2".into(), 4));
    server.put("d=3 a=0").delete("c");
    settle().await;
    assert_eq!(values(index.all().list()), "a=0, b=1, d=3");
}

#[tokio::test(start_paused = true)]
async fn an_object_leaves_the_index_even_if_every_comparison_panics() {
    let (server, informer) = started("a=1 b=2 c=3").await;
    let broken = Arc::new(AtomicUsize::new(0));
    let is_broken = broken.clone();
    let index = spied(&informer, move |_, _| assert_eq!(is_broken.load(Relaxed), 0));
    broken.store(1, Relaxed);
    server.delete("b");
    settle().await;
    assert_eq!((values(index.all().list()), index.all().len()), ("a=1, c=3".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn the_ord_of_an_index_key_can_call_the_informer_and_change_the_index() {
    let (informer, sources) = Informer::empty("pods", Settings::default());
    let servers = [("x", "a=1 b=5"), ("y", "a=2 b=6"), ("z", "a=3")].map(|(name, objects)| {
        let server = Server::new(objects);
        sources.add([server.source().scope(in_cluster(name))]).unwrap();
        server
    });
    settle().await;
    let in_spy = sources.clone();
    // Removing a source takes the writer's lock, whether or not there is one.
    let index = spied(&informer, move |a, b| {
        in_spy.remove(&in_cluster(if a != b && [a, b].contains(&4) { "y" } else { "none" }));
    });
    servers[0].put("c=4");
    settle().await;
    assert_eq!(values(index.all().list()), "x|a=1, z|a=3, x|c=4, x|b=5");
    assert_eq!((index.all().len(), index.cluster("y").all().len()), (4, 0));
    assert!(sources.remove(&in_cluster("x")));
    assert_eq!(values(index.all().list()), "z|a=3");
}

#[tokio::test(start_paused = true)]
async fn a_change_a_count_and_a_page_make_few_comparisons_in_a_fleet_and_in_a_view() {
    let (informer, sources) = Informer::empty("pods", Settings::default());
    let large = Server::new(&(0..4000).map(|n| format!("o{n}={n} ")).collect::<String>());
    let small = Server::new("a=1 b=3999");
    let both = [(&large, "large"), (&small, "small")];
    sources.add(both.map(|(server, name)| server.source().scope(in_cluster(name)))).unwrap();
    settle().await;
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let index = spied(&informer, move |_, _| _ = counter.fetch_add(1, Relaxed));
    let from = index.all().page(None, 2000).next.unwrap();
    count.store(0, Relaxed);
    large.put("o7=3000");
    settle().await;
    assert_eq!(index.range(from.index_key()..).len(), 2004);
    assert_eq!(index.all().page(Some(&from), 50).objects.len(), 50);
    assert_eq!(values(index.cluster("small").all().page(Some(&from), 50).objects), "small|b=3999");
    assert!(count.load(Relaxed) < 150, "{count:?} comparisons");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_ordered_index_agrees_with_every_snapshot_while_sources_commit_on_two_threads() {
    let (informer, sources) = Informer::empty("pods", Settings::default());
    let servers = ["x", "y", "z"].map(|name| {
        let server = Server::new("");
        sources.add([server.source().scope(in_cluster(name))]).unwrap();
        server
    });
    let (mut rng, mut indexes) = (fastrand::Rng::with_seed(1), Vec::new());
    let check = |indexes: &[OrderedIndex<u32, u32>]| {
        let snapshot = informer.store().snapshot();
        let mut expected = snapshot.list();
        expected.sort_by_key(|object| **object);
        indexes.iter().for_each(|it| assert_eq!(snapshot.range::<_, u32>(it, ..).list(), expected));
    };
    for round in 0..300 {
        for server in servers.iter().cycle().take(30) {
            let object = format!("o{}={}", rng.u8(..30), rng.u8(..20));
            _ = if rng.u8(..4) == 0 { server.delete(&object) } else { server.put(&object) };
        }
        if round % 100 == 0 {
            indexes.push(informer.ordered_index(|object| [**object]));
        }
        check(&indexes);
    }
    informer.resync(Resync::FromServer).await.unwrap();
    check(&indexes);
}
