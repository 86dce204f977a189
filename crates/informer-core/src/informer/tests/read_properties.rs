//! Recently deleted objects and ordered indexes, compared with a plain model after any history.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use proptest::prelude::*;

use super::*;

const CLUSTERS: [&str; 2] = ["east", "west"];

#[derive(Clone, Debug)]
enum Step {
    /// A cluster, a name and a value.
    Put(usize, u8, u32),
    Delete(usize, u8),
    /// The changes up to the next check are found by a relist.
    Expire(usize),
    /// Removes the cluster's source, or adds it again.
    Toggle(usize),
    /// Adds indexes to the view of a cluster, or of all.
    Index(Option<usize>),
    /// Seconds, and a limit.
    Keep(u32, usize),
    /// Lets the steps so far arrive together, waits for some seconds, and compares.
    Check(u32),
}

fn step() -> impl Strategy<Value = Step> {
    let (cluster, name) = (0..2usize, 0..8u8);
    prop_oneof![
        12 => (cluster.clone(), name.clone(), 0..12u32).prop_map(|(c, n, v)| Step::Put(c, n, v)),
        7 => (cluster.clone(), name).prop_map(|(c, n)| Step::Delete(c, n)),
        1 => cluster.clone().prop_map(Step::Expire),
        1 => cluster.clone().prop_map(Step::Toggle),
        1 => proptest::option::of(cluster).prop_map(Step::Index),
        2 => (1..20u32, 1..12usize).prop_map(|(seconds, limit)| Step::Keep(seconds, limit)),
        3 => (0..6u32).prop_map(Step::Check),
    ]
}

/// No, one or two keys, and sometimes the same one twice.
fn keys_of(object: &Object<u32>) -> Vec<u32> {
    [**object % 4, **object / 2].into_iter().take(**object as usize % 3).collect()
}

struct Gone {
    last: Object<u32>,
    cause: Cause,
    at: Instant,
}

/// What the store should hold, worked out from its events.
#[derive(Default)]
struct Model {
    live: Replica,
    /// Oldest first.
    deleted: Vec<Gone>,
    time: Duration,
    limit: usize,
}

/// Each object, with the cause of its deletion.
type Found = Vec<(Object<u32>, Option<Cause>)>;

fn found(objects: impl IntoIterator<Item = Recent<u32>>) -> Found {
    objects.into_iter().map(|each| (each.object().clone(), each.deletion_cause())).collect()
}

impl Model {
    fn apply(&mut self, event: &Event<u32>) {
        self.deleted.retain(|gone| gone.at.elapsed() < self.time);
        self.live.apply(event);
        let uid = event.object().and_then(|object| object.header().uid());
        self.deleted.retain(|gone| uid.is_none() || gone.last.header().uid() != uid);
        if let Event::Deleted { last, cause } = event {
            self.deleted.push(Gone { last: last.clone(), cause: *cause, at: Instant::now() });
            self.deleted.drain(..self.deleted.len().saturating_sub(self.limit));
        }
    }

    fn find(&self, is_wanted: impl Fn(&Object<u32>) -> bool) -> Found {
        let kept = self.deleted.iter().rev().filter(|gone| gone.at.elapsed() < self.time);
        let live = self.live.0.values().map(|object| (object.clone(), None));
        let all = live.chain(kept.map(|gone| (gone.last.clone(), Some(gone.cause))));
        all.filter(|(object, _)| is_wanted(object)).collect()
    }
}

/// Indexes of both kinds, and the cluster that they were made for.
type Indexes = (Index<u32, u32>, OrderedIndex<u32, u32>, Option<&'static str>);

fn is_in(object: &Object<u32>, views: &[Option<&str>]) -> bool {
    views.iter().flatten().all(|view| object.key().cluster() == Some(view))
}

fn check_deleted(model: &Model, snapshot: &Snapshot<u32>, view: Option<&str>, all: &[Indexes]) {
    let visible = model.find(|object| is_in(object, &[view]));
    let deleted: Found = visible.iter().filter(|(_, cause)| cause.is_some()).cloned().collect();
    assert_eq!(found(snapshot.recently_deleted()), deleted);
    for (object, _) in model.find(|_| true) {
        let same_key = model.find(|it| is_in(it, &[view]) && it.key() == object.key());
        assert_eq!(found(snapshot.recent_all(&object)), same_key);
        assert_eq!(found(snapshot.recent(&object)).first(), same_key.first());
        if let Some(uid) = object.header().uid() {
            let same_uid = model.find(|it| is_in(it, &[view]) && it.header().uid() == Some(uid));
            assert_eq!(found(snapshot.recent_by_uid(uid)), same_uid);
        }
    }
    for ((index, _, own), key) in all.iter().flat_map(|it| (0..6).map(move |key| (it, key))) {
        let expected = model.find(|it| is_in(it, &[view, *own]) && keys_of(it).contains(&key));
        assert_eq!(found(snapshot.recent_by_index(index, &key)), expected);
    }
}

fn check_ordered(model: &Model, snapshot: &Snapshot<u32>, view: Option<&str>, all: &[Indexes]) {
    let mut rng = fastrand::Rng::with_seed(model.live.0.values().map(|it| u64::from(**it)).sum());
    for (_, index, own) in all.iter().cycle().take(all.len() * 4) {
        let mut bound = || {
            let key = rng.u32(..7);
            [Bound::Unbounded, Bound::Included(key), Bound::Excluded(key)][rng.usize(..3)]
        };
        let (bounds, is_descending) = ((bound(), bound()), rng.bool());
        let objects = model.live.0.values().filter(|object| is_in(object, &[view, *own]));
        let entries = objects.flat_map(|it| keys_of(it).into_iter().map(move |key| (key, it)));
        let entries = entries.filter(|(key, _)| bounds.contains(key));
        let sorted: BTreeMap<_, _> = entries.map(|(key, it)| (Cursor::new(key, it), it)).collect();
        let (mut expected, mut range) = (Vec::from_iter(sorted), snapshot.range(index, bounds));
        if is_descending {
            expected.reverse();
            range = range.descending();
        }
        assert!(range.iter().eq(expected.iter().map(|(at, object)| (at.index_key(), *object))));

        let (total, size) = (expected.len(), rng.usize(1..4));
        let key = Key::new(&format!("o{}", rng.u8(..8))).in_cluster(CLUSTERS[rng.usize(..2)]);
        let mut cursor = rng.bool().then(|| Cursor::new(rng.u32(..7), key));
        let follows =
            |at: &Cursor<u32>, after: &Cursor<u32>| at != after && (at < after) == is_descending;
        expected.retain(|(at, _)| cursor.as_ref().is_none_or(|after| follows(at, after)));
        for number in 0..expected.len().div_ceil(size).max(1) {
            let page = range.page(cursor.as_ref(), size);
            let objects = expected.iter().skip(number * size).take(size).map(|(_, it)| *it);
            assert!(page.objects.iter().eq(objects) && page.total == total);
            assert_eq!(page.next.is_some(), (number + 1) * size < expected.len());
            cursor = page.next;
        }
    }
}

type Check = fn(&Model, &Snapshot<u32>, Option<&str>, &[Indexes]);

async fn run(steps: Vec<Step>, check: Check) {
    let settings = Settings::default().seed(1).backoff(MILLI, MILLI);
    let (informer, sources) = Informer::empty("pods", settings);
    let (servers, model) =
        (CLUSTERS.map(|_| Server::new("")), Arc::new(Mutex::new(Model::default())));
    let scope = |cluster: usize| Scope::all().in_cluster(CLUSTERS[cluster]);
    let source = |cluster: usize| servers[cluster].source().scope(scope(cluster));
    sources.add([source(0), source(1)]).unwrap();
    let in_handler = model.clone();
    informer.on_event(move |event| in_handler.lock().apply(&event));
    let (mut uids, mut indexes) = (BTreeMap::new(), Vec::new());
    let arrived = async || {
        sleep(10 * MILLI).await;
        // A timer that is due at this very moment has yet to run.
        tokio::task::yield_now().await;
    };
    arrived().await;
    for (number, step) in steps.into_iter().chain([Step::Check(0)]).enumerate() {
        let mut snapshots = Vec::new();
        match step {
            Step::Put(cluster, name, value) => {
                // The first two names have no uid.
                let new = || if name < 2 { String::new() } else { number.to_string() };
                let entry = uids.entry((cluster, name)).or_insert_with(|| (new(), value));
                entry.1 = value;
                servers[cluster].put(&format!("o{name}#{}={value}", entry.0));
            }
            Step::Delete(cluster, name) => {
                if let Some((uid, value)) = uids.remove(&(cluster, name)) {
                    // The last state may differ from the stored one.
                    servers[cluster].delete(&format!("o{name}#{uid}={}", value | 1));
                }
            }
            Step::Expire(cluster) => _ = servers[cluster].cut(ErrorKind::Expired),
            Step::Toggle(cluster) if sources.remove(&scope(cluster)) => {}
            Step::Toggle(cluster) => sources.add([source(cluster)]).unwrap(),
            Step::Index(cluster) => {
                arrived().await;
                let name = cluster.map(|cluster| CLUSTERS[cluster]);
                let view = name.map_or(informer.clone(), |name| informer.cluster(name));
                snapshots.push(informer.store().snapshot());
                indexes.push((view.index(keys_of), view.ordered_index(keys_of), name));
                snapshots.push(informer.store().snapshot());
            }
            Step::Keep(seconds, limit) => {
                arrived().await;
                informer.keep_deleted(seconds * SECOND, limit);
                let mut model = model.lock();
                model.apply(&Event::Synced);
                (model.time, model.limit) =
                    (model.time.max(seconds * SECOND), model.limit.max(limit));
            }
            Step::Check(seconds) => {
                sleep(seconds * SECOND).await;
                arrived().await;
                snapshots.push(informer.store().snapshot());
            }
        }
        for snapshot in snapshots {
            check(&model.lock(), &snapshot, None, &indexes);
            for name in CLUSTERS {
                check(&model.lock(), &snapshot.cluster(name), Some(name), &indexes);
            }
        }
    }
}

fn run_paused(steps: Vec<Step>, check: Check) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(run(steps, check));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn after_any_history_the_deleted_objects_are_those_of_a_plain_model(steps in steps(step())) {
        run_paused(steps.0, check_deleted);
    }

    #[test]
    fn after_any_history_ranges_counts_and_pages_are_those_of_a_plain_sort(steps in steps(step())) {
        run_paused(steps.0, check_ordered);
    }
}
