//! The machines of several replicas against a model of the server, with crashes, pauses,
//! partitions, late requests, lagging watches and clocks that drift. It needs no runtime.

use std::time::Duration;

use fastrand::Rng;
use informer_core::internal::{SLOTS, Slots};
use informer_core::{Error, ErrorKind};
use tokio::time::Instant;

use crate::election::Timing;
use crate::shard_group::leases::{MemberLease, Table, View};
use crate::shard_group::machine::{Machine, Options, Request};

/// The simulation's unit of time.
const TICK: Duration = Duration::from_millis(100);
const SECOND: u32 = 10;
const REQUEST_TIMEOUT: u32 = 33;

#[derive(Default)]
struct Server {
    /// Every state so far.
    history: Vec<View>,
    /// Requests that their clients have given up on, and when each arrives.
    late: Vec<(u32, Request)>,
}

impl Server {
    fn current(&self) -> View {
        self.history.last().cloned().unwrap_or_default()
    }

    fn apply(&mut self, request: Request) -> Result<(), ErrorKind> {
        let (mut view, version) = (self.current(), self.history.len().to_string());
        match request {
            Request::Join(name) => {
                let (settings, duration) = (String::new(), Timing::DEFAULT.lease_duration);
                assert!(
                    view.members
                        .insert(name, MemberLease { version, settings, duration })
                        .is_none()
                );
            }
            Request::Renew(name) => {
                view.members.get_mut(&name).ok_or(ErrorKind::NotFound)?.version = version
            }
            Request::Delete(name, expected) => {
                let lease = view.members.remove(&name).ok_or(ErrorKind::NotFound)?;
                expected
                    .is_none_or(|it| it == lease.version)
                    .then_some(())
                    .ok_or(ErrorKind::Conflict)?;
            }
            Request::Write(table)
                if table.version == view.table.take().and_then(|it| it.version) =>
            {
                view.table = Some(Table { version: Some(version), ..table });
            }
            Request::Write(_) => return Err(ErrorKind::Conflict),
        }
        self.history.push(view);
        Ok(())
    }
}

struct Replica {
    machine: Machine,
    /// How fast its clock runs.
    rate: f64,
    /// How many of the server's states it has seen.
    seen: usize,
    answer: Option<(u32, Result<(), ErrorKind>)>,
    /// The slots on which reconciles run.
    busy: Slots,
    paused_until: u32,
    cut_off_until: u32,
    lags_until: u32,
}

struct World {
    rng: Rng,
    start: Instant,
    now: u32,
    server: Server,
    replicas: Vec<Replica>,
    /// The most that a clock is fast or slow by.
    drift: f64,
    is_faulty: bool,
}

impl World {
    fn new(seed: u64, drift: f64) -> Self {
        let server = Server { history: vec![View::default()], ..Server::default() };
        Self {
            rng: Rng::with_seed(seed),
            start: Instant::now(),
            now: 0,
            server,
            replicas: vec![],
            drift,
            is_faulty: false,
        }
    }

    fn clock(&self, rate: f64) -> Instant {
        self.start + (TICK * self.now).mul_f64(rate)
    }

    fn add(&mut self) {
        let rate = 1.0 + self.drift * (2.0 * self.rng.f64() - 1.0);
        let (group, settings, drain_timeout) = ("g".into(), String::new(), Duration::from_secs(20));
        let options = Options { group, settings, timing: Timing::DEFAULT, drain_timeout };
        let machine = Machine::new(options, self.rng.fork(), self.clock(rate));
        let (seen, answer, busy, paused_until, cut_off_until, lags_until) = Default::default();
        self.replicas.push(Replica {
            machine,
            rate,
            seen,
            answer,
            busy,
            paused_until,
            cut_off_until,
            lags_until,
        });
    }

    fn stop(&mut self, index: usize) {
        let now = self.clock(self.replicas[index].rate);
        self.replicas[index].machine.handle_stop(now);
    }

    fn cause_a_fault(&mut self) {
        if self.replicas.is_empty() {
            return self.add();
        }
        let (index, until) =
            (self.rng.usize(..self.replicas.len()), self.now + self.rng.u32(..40 * SECOND));
        match self.rng.u8(..9) {
            0..=2 if self.replicas.len() < 8 => self.add(),
            0..=3 => _ = self.replicas.swap_remove(index),
            4 => self.stop(index),
            5 => self.replicas[index].machine.handle_step_aside(),
            6 => self.replicas[index].paused_until = until,
            7 => self.replicas[index].cut_off_until = until,
            _ => self.replicas[index].lags_until = until,
        }
    }

    fn step(&mut self, index: usize) {
        let (tick, clock) = (self.now, self.clock(self.replicas[index].rate));
        let Self { rng, server, replicas, is_faulty, .. } = self;
        let replica = &mut replicas[index];
        if tick < replica.paused_until {
            return;
        }
        if let Some((_, answer)) = replica.answer.take_if(|(due, _)| *due <= tick) {
            replica.machine.handle_answer(answer.map_err(|kind| Error::new(kind, "")), clock);
        }
        if replica.seen < server.history.len()
            && tick >= replica.cut_off_until.max(replica.lags_until)
        {
            replica.seen = if *is_faulty {
                rng.usize(replica.seen + 1..=server.history.len())
            } else {
                server.history.len()
            };
            replica.machine.handle_view(server.history[replica.seen - 1].clone(), clock);
        }
        // Reconciles start on the slots that are kept, and end by themselves or when they are cancelled.
        let (started, going_on) =
            (rng.u128(..) & rng.u128(..) & replica.machine.kept(), rng.u128(..));
        replica.busy = (replica.busy & going_on | started) & replica.machine.usable(clock);
        let Some(request) = replica.machine.poll_request(clock, replica.busy) else { return };
        let lost = (tick + REQUEST_TIMEOUT, Err(ErrorKind::TimedOut));
        replica.answer = Some(match rng.u8(..20) {
            _ if tick < replica.cut_off_until => lost,
            0 if *is_faulty => {
                server.late.push((tick + rng.u32(..60 * SECOND), request));
                lost
            }
            _ => (tick + 1, server.apply(request)),
        });
    }

    /// The slots on which each replica would go on working, even one that is paused.
    fn usable(&self) -> Vec<Slots> {
        self.replicas.iter().map(|it| it.machine.usable(self.clock(it.rate))).collect()
    }

    /// Returns false as soon as two replicas may work on one slot.
    fn run(&mut self, ticks: u32) -> bool {
        (0..ticks).all(|_| {
            self.now += 1;
            if self.is_faulty && self.rng.u32(..4 * SECOND) == 0 {
                self.cause_a_fault();
            }
            let arrived: Vec<_> = self.server.late.extract_if(.., |it| it.0 <= self.now).collect();
            arrived.into_iter().for_each(|(_, request)| _ = self.server.apply(request));
            (0..self.replicas.len()).for_each(|index| self.step(index));
            self.replicas.retain(|replica| !replica.machine.has_stopped());
            let (usable, busy) =
                (self.usable(), self.replicas.iter().filter(|it| it.paused_until <= self.now));
            let is_disjoint = |sets: &[Slots]| {
                sets.iter().map(|it| it.count_ones()).sum::<u32>()
                    == sets.iter().fold(0, |a, b| a | b).count_ones()
            };
            is_disjoint(&usable) && is_disjoint(&busy.map(|it| it.busy).collect::<Vec<_>>())
        })
    }

    fn is_balanced(&self) -> bool {
        let counts: Vec<u32> = self.usable().iter().map(|it| it.count_ones()).collect();
        let least = (SLOTS / counts.len()) as u32;
        counts.iter().sum::<u32>() == SLOTS as u32
            && counts.iter().all(|it| (least..=least + 1).contains(it))
    }

    /// Runs until every slot has a holder and the shares are even. Returns the seconds that it took,
    /// and how many slots have a new holder.
    fn rebalance(&mut self, change: impl FnOnce(&mut Self)) -> (u32, u32) {
        let (before, start) = (self.server.current().table.unwrap_or_default().holders, self.now);
        change(self);
        while !(self.run(SECOND)
            && self.is_balanced()
            && self.server.current().members.len() == self.replicas.len())
        {
            assert!(self.now - start < 100 * SECOND, "it does not settle");
        }
        let after = self.server.current().table.unwrap().holders;
        let moved = after
            .iter()
            .map(|(name, slots)| (slots & !before.get(name).unwrap_or(&0)).count_ones());
        ((self.now - start) / SECOND, moved.sum())
    }
}

/// `PROPTEST_CASES` sets the number of seeds, as it does for the other generated tests.
#[test]
fn no_two_replicas_hold_one_slot_and_every_slot_gets_a_holder_once_faults_stop() {
    let seeds = std::env::var("PROPTEST_CASES").map_or(60, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let mut world = World::new(seed, 0.15);
        world.is_faulty = true;
        assert!(world.run(300 * SECOND), "seed {seed}");
        world.is_faulty = false;
        world.add();
        assert!(world.run(120 * SECOND) && world.is_balanced(), "seed {seed}");
        assert_eq!(world.server.current().members.len(), world.replicas.len(), "seed {seed}");
    }
}

#[test]
fn the_simulation_finds_an_overlap_if_clocks_drift_by_more_than_the_margin() {
    let overlaps = |seed| {
        let mut world = World::new(seed, 0.6);
        world.is_faulty = true;
        !world.run(300 * SECOND)
    };
    assert!((0..60).any(overlaps));
}

#[test]
fn a_join_or_a_leave_moves_little_and_is_quick_and_a_crash_is_covered_in_twenty_seconds() {
    for seed in 0..5 {
        let mut world = World::new(seed, 0.0);
        for count in 1..=8 {
            let (seconds, moved) = world.rebalance(World::add);
            assert!(
                seconds <= 3 && moved <= 128_u32.div_ceil(count) + 2,
                "{count}: {seconds} s, {moved}"
            );
        }
        let (seconds, moved) = world.rebalance(|world| world.stop(3));
        assert!(seconds <= 3 && moved <= 16 + 2, "{seconds} s, {moved}");
        let (seconds, moved) = world.rebalance(|world| _ = world.replicas.remove(0));
        assert!((13..=20).contains(&seconds) && moved <= 19 + 2, "{seconds} s, {moved}");
    }
}

#[test]
fn a_settled_group_sends_one_request_for_each_replica_every_two_seconds() {
    for count in [3, 30] {
        let mut world = World::new(1, 0.0);
        world.rebalance(|world| (0..count).for_each(|_| world.add()));
        let before = world.server.history.len();
        assert!(world.run(20 * SECOND) && world.is_balanced());
        assert_eq!(world.server.history.len() - before, 10 * count);
    }
}
