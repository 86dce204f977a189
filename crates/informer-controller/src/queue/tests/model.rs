//! The state against a naive model that scans flat lists and counts every millisecond.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::queue::state::{Outcome, State};

const KEYS: usize = 8;
const FIRST_BACKOFF: u64 = 2;
const LONGEST_BACKOFF: u64 = 20;

#[derive(Clone, Copy, Debug)]
enum Step {
    Add(usize, Priority),
    AddAfter(usize, Priority, u64),
    Take,
    Release(usize, Outcome),
    Forget(usize),
    Wait(u64),
    ShutDown,
}

#[derive(Clone, Copy, PartialEq)]
enum Why {
    Timer,
    Debounce,
    Retry,
}

#[derive(Default)]
struct Model {
    now: u64,
    debounce: u64,
    /// A token bucket that gains one a millisecond.
    credit: u64,
    retry_cost: u64,
    capacity: u64,
    /// Every request for a later run, unmerged: due, key, reason.
    requests: Vec<(u64, usize, Why)>,
    /// Due keys and since when, in order, those in work included.
    due: Vec<(usize, u64)>,
    working: Vec<usize>,
    live: [bool; KEYS],
    failures: [u32; KEYS],
    /// For each turn, whether it passed over a background key.
    passed_over: Vec<bool>,
    retries: u64,
    closed: bool,
}

impl Model {
    fn request(&mut self, key: usize, priority: Priority, delay: u64, why: Why) {
        if !self.closed {
            self.live[key] |= priority == Live;
            if self.due.iter().all(|due| due.0 != key) {
                self.requests.push((self.now + delay, key, why));
            }
            self.fire();
        }
    }

    fn grant(&mut self, key: usize) {
        self.requests.retain(|request| request.1 != key);
        self.due.push((key, self.now));
    }

    fn fire(&mut self) {
        self.requests.sort_by_key(|request| (request.2 == Why::Retry, request.0));
        while let Some(&(_, key, why)) = self.requests.iter().find(|request| {
            request.0 <= self.now && (request.2 != Why::Retry || self.credit >= self.retry_cost)
        }) {
            self.credit -= if why == Why::Retry { self.retry_cost } else { 0 };
            self.grant(key);
        }
    }

    fn ready(&self) -> Vec<(usize, u64)> {
        self.due.iter().copied().filter(|due| !self.working.contains(&due.0)).collect()
    }

    fn take(&mut self) -> Option<(usize, Priority, u32, Duration)> {
        let first = |live| self.ready().into_iter().find(|due| self.live[due.0] == live);
        let (live, background) = (first(true), first(false));
        let owed = self.passed_over.ends_with(&[true; 4]);
        let (key, since) = if owed { background.or(live) } else { live.or(background) }?;
        self.passed_over.push(self.live[key] && background.is_some());
        self.due.retain(|due| due.0 != key);
        self.working.push(key);
        let priority = if std::mem::take(&mut self.live[key]) { Live } else { Background };
        Some((key, priority, self.failures[key], ms(self.now - since)))
    }

    fn release(&mut self, key: usize, outcome: Outcome) {
        self.working.retain(|&working| working != key);
        if let Some(at) = self.due.iter().position(|due| due.0 == key) {
            self.due.remove(at);
            self.grant(key);
        }
        match outcome {
            Outcome::Done => self.failures[key] = 0,
            Outcome::Dropped => {}
            Outcome::Retry(priority, _) => {
                let delay = (FIRST_BACKOFF << self.failures[key].min(10)).min(LONGEST_BACKOFF);
                self.failures[key] += 1;
                self.retries += 1;
                self.request(key, priority, delay, Why::Retry);
            }
        }
    }

    fn close(&mut self) {
        self.closed = true;
        let requests = std::mem::take(&mut self.requests);
        for &(_, key, _) in &requests {
            let debounced =
                requests.iter().any(|request| request.1 == key && request.2 == Why::Debounce);
            if debounced && self.due.iter().all(|due| due.0 != key) {
                self.grant(key);
            }
        }
    }

    fn is_delayed(&self, key: usize) -> bool {
        self.requests.iter().any(|request| request.1 == key)
    }

    fn status(&self) -> QueueStatus {
        let refill = self.retry_cost.saturating_sub(self.credit);
        let waits = self.requests.iter().map(|&(due, _, why)| {
            due.saturating_sub(self.now).max(if why == Why::Retry { refill } else { 0 })
        });
        QueueStatus {
            depth: self.ready().len(),
            oldest_age: self.ready().iter().map(|due| ms(self.now - due.1)).max(),
            in_work: self.working.len(),
            delayed: (0..KEYS).filter(|&key| self.is_delayed(key)).count(),
            next_due_in: waits.min().map(ms),
            retries: self.retries,
            closed: self.closed,
        }
    }

    fn remembered(&self) -> usize {
        let active = |key| self.working.contains(&key) || self.due.iter().any(|due| due.0 == key);
        (0..KEYS).filter(|&k| active(k) || self.is_delayed(k) || self.failures[k] > 0).count()
    }
}

fn step() -> impl Strategy<Value = Step> {
    let priority = || prop_oneof![3 => Just(Live), 1 => Just(Background)];
    let outcome = prop_oneof![
        1 => Just(Outcome::Done), 1 => Just(Outcome::Dropped), 4 => priority().prop_map(|it| Outcome::Retry(it, None))
    ];
    prop_oneof![
        50 => (0..KEYS, priority()).prop_map(|(key, priority)| Step::Add(key, priority)),
        20 => (0..KEYS, priority(), 0..30_u64).prop_map(|(k, p, delay)| Step::AddAfter(k, p, delay)),
        70 => Just(Step::Take),
        70 => (0..KEYS, outcome).prop_map(|(which, outcome)| Step::Release(which, outcome)),
        5 => (0..KEYS).prop_map(Step::Forget),
        40 => (0..12_u64).prop_map(Step::Wait),
        1 => Just(Step::ShutDown),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_queue_does_what_the_model_does(
        steps in vec(step(), 0..300),
        debounce in prop_oneof![Just(0), 1..8_u64], retry_cost in 0..25_u64, burst in 1..4_u32
    ) {
        let options = QueueOptions::default()
            .backoff(ms(FIRST_BACKOFF), ms(LONGEST_BACKOFF))
            .retry_rate(ms(retry_cost), burst)
            .debounce(ms(debounce));
        let mut state = State::new(options);
        let capacity = retry_cost * u64::from(burst);
        let mut model = Model { debounce, retry_cost, capacity, credit: capacity, ..Model::default() };
        for step in steps {
            match step {
                Step::Add(key, priority) => {
                    state.add(key, priority);
                    let delay = if priority == Live { model.debounce } else { 0 };
                    model.request(key, priority, delay, Why::Debounce);
                }
                Step::AddAfter(key, priority, delay) => {
                    state.add_after(key, priority, ms(delay));
                    model.request(key, priority, delay, Why::Timer);
                }
                Step::Take => {
                    let taken = state.take().map(|t| (t.key, t.priority, t.failures, t.waited));
                    prop_assert_eq!(taken, model.take());
                }
                Step::Release(_, _) if model.working.is_empty() => {}
                Step::Release(which, outcome) => {
                    let key = model.working[which % model.working.len()];
                    state.release(&key, outcome);
                    model.release(key, outcome);
                }
                Step::Forget(key) => {
                    state.forget(&key);
                    model.failures[key] = 0;
                }
                Step::Wait(time) => {
                    for _ in 0..time {
                        model.now += 1;
                        model.credit = (model.credit + 1).min(model.capacity);
                        model.fire();
                    }
                    state.advance(ms(model.now));
                }
                Step::ShutDown => {
                    state.close();
                    model.close();
                }
            }
            prop_assert_eq!(state.status(), model.status());
            prop_assert_eq!(state.is_exhausted(), model.closed && model.due.is_empty());
            prop_assert_eq!(state.remembered(), model.remembered());
        }
    }

    /// 100 initial keys and one worker, with two to five live adds for each key that is done.
    #[test]
    fn every_key_runs_within_a_bound_under_overload(arrivals in vec(vec(0..2000_usize, 2..6), 500)) {
        let mut state = State::new(QueueOptions::default());
        (0..100).for_each(|key| state.add(key, Background));
        // The last turn on which each waiting key may run: five for each key up to itself.
        let mut deadlines: HashMap<usize, usize> = (0..100).map(|key| (key, 5 * (key + 1))).collect();
        for (turn, keys) in (1..).zip(arrivals) {
            let key = state.take().unwrap().key;
            prop_assert!(deadlines.remove(&key).is_some_and(|deadline| turn <= deadline));
            for key in keys {
                state.add(key, Live);
                let ahead = deadlines.len();
                deadlines.entry(key).or_insert(turn + 5 * (ahead + 1));
            }
            state.release(&key, Outcome::Done);
        }
        prop_assert!(deadlines.values().all(|&deadline| deadline > 500));
    }
}
