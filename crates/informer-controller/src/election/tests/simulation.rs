//! Several machines on one Lease, with a network that loses and delays, processes that freeze,
//! crash and stop, and clocks that drift. It needs no runtime.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use informer_core::{Error, ErrorKind};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use crate::election::Timing;
use crate::election::lease::Lease;
use crate::election::machine::{Machine, Request};

const TIMING: Timing = Timing {
    lease_duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry_period: Duration::from_secs(2),
};
/// The simulation's true time is a count of ticks, this many to the second.
const SECOND: u64 = 5;
const REQUEST_TIMEOUT: u64 = 5 * SECOND;
/// The fastest clock may gain on the slowest by less than lease duration / renew deadline.
const SAFE_CLOCK_RATES: Range<f64> = 0.85..1.25;

type Answer = Result<Option<Lease>, Error>;

#[derive(Default)]
struct Server {
    lease: Option<Lease>,
    version: u64,
}

impl Server {
    fn serve(&mut self, request: Request) -> Answer {
        let fail = |kind| Err(Error::new(kind, "simulated"));
        let mut lease = match (request, &self.lease) {
            (Request::Get, stored) => return Ok(stored.clone()),
            (Request::Create(lease), None) => lease,
            (Request::Create(_), Some(_)) => return fail(ErrorKind::AlreadyExists),
            (Request::Update(lease), Some(stored)) if lease.metadata == stored.metadata => lease,
            (_, Some(_)) => return fail(ErrorKind::Conflict),
            (_, None) => return fail(ErrorKind::NotFound),
        };
        self.version += 1;
        lease.metadata = json!({"resourceVersion": self.version.to_string()});
        self.lease = Some(lease.clone());
        Ok(Some(lease))
    }
}

/// A request or an answer on its way.
struct Message<T> {
    call: u64,
    arrives: u64,
    content: T,
}

struct Replica {
    id: u64,
    machine: Machine,
    clock_rate: f64,
    /// How far its wall clock is off, in seconds.
    wall_offset: i64,
    /// The call that it waits for, and when that times out.
    call: Option<(u64, u64)>,
    frozen_until: u64,
    /// Until then, it reaches no server.
    cut_off_until: u64,
    is_stopping: bool,
    /// The highest term number that has been seen to end.
    ended_term: u64,
    last_term: u64,
}

struct Simulation {
    rng: Rng,
    origin: Instant,
    tick: u64,
    next_id: u64,
    clock_rates: Range<f64>,
    has_faults: bool,
    server: Server,
    replicas: Vec<Replica>,
    requests: Vec<Message<Request>>,
    answers: Vec<Message<Answer>>,
}

impl Simulation {
    fn new(seed: u64, clock_rates: Range<f64>) -> Self {
        let (server, replicas, requests, answers) = Default::default();
        let (rng, origin) = (Rng::with_seed(seed), Instant::now());
        let mut simulation = Self {
            rng,
            origin,
            tick: 0,
            next_id: 0,
            clock_rates,
            has_faults: true,
            server,
            replicas,
            requests,
            answers,
        };
        simulation.replicas = (0..2 + seed % 4).map(|_| simulation.start_replica()).collect();
        simulation
    }

    fn start_replica(&mut self) -> Replica {
        self.next_id += 1;
        // The extremes are the cases that matter.
        let Range { start, end } = self.clock_rates;
        let clock_rate = self.rng.choice([start, 1.0, end]).unwrap();
        let (id, now) = (self.next_id, self.clock(clock_rate));
        Replica {
            id,
            machine: Machine::new(format!("replica-{id}"), TIMING, self.rng.fork(), now),
            clock_rate,
            wall_offset: self.rng.i64(-3600..3600),
            call: None,
            frozen_until: 0,
            cut_off_until: 0,
            is_stopping: false,
            ended_term: 0,
            last_term: 0,
        }
    }

    fn clock(&self, rate: f64) -> Instant {
        self.origin + Duration::from_secs_f64(self.tick as f64 * rate / SECOND as f64)
    }

    fn fault_once_in(&mut self, chances: u64) -> bool {
        self.has_faults && self.rng.u64(..chances) == 0
    }

    /// Sends a message, unless it is lost. A delayed one can arrive long after its call timed out.
    fn transmit<T>(&mut self, call: u64, content: T) -> Option<Message<T>> {
        let delay = match () {
            () if self.fault_once_in(12) => return None,
            () if self.fault_once_in(20) => self.rng.u64(..30 * SECOND),
            () if self.fault_once_in(4) => self.rng.u64(..REQUEST_TIMEOUT),
            () => 0,
        };
        Some(Message { call, arrives: self.tick + delay, content })
    }

    /// Runs one tick, and returns the id and the term of each replica that then leads.
    fn step(&mut self) -> Vec<(u64, u64)> {
        self.tick += 1;
        let tick = self.tick;
        let arrived: Vec<_> = self.requests.extract_if(.., |each| each.arrives <= tick).collect();
        for Message { call, content, .. } in arrived {
            let answer = self.server.serve(content);
            let answer = self.transmit(call, answer);
            self.answers.extend(answer);
        }
        let mut leaders = Vec::new();
        for mut replica in std::mem::take(&mut self.replicas) {
            self.inject_faults(&mut replica);
            if replica.frozen_until <= tick {
                self.drive(&mut replica);
            }
            match replica.machine.term(self.clock(replica.clock_rate)) {
                Some((term, _)) => {
                    assert!(term > replica.ended_term, "a term that had ended came back");
                    assert!(!replica.is_stopping, "a replica leads after it was stopped");
                    replica.last_term = term;
                    leaders.push((replica.id, term));
                }
                None => replica.ended_term = replica.last_term,
            }
            self.replicas.push(replica);
        }
        let awaited: Vec<_> = self.replicas.iter().filter_map(|replica| replica.call).collect();
        self.answers.retain(|answer| awaited.iter().any(|(call, _)| *call == answer.call));
        leaders
    }

    fn inject_faults(&mut self, replica: &mut Replica) {
        if self.fault_once_in(100 * SECOND) {
            replica.frozen_until = self.tick + self.rng.u64(..25 * SECOND);
        } else if self.fault_once_in(100 * SECOND) {
            replica.cut_off_until = self.tick + self.rng.u64(..25 * SECOND);
        } else if self.fault_once_in(400 * SECOND) {
            // A crash, and a restart under a new identity.
            *replica = self.start_replica();
        } else if !replica.is_stopping && self.fault_once_in(200 * SECOND) {
            replica.machine.handle_stop();
            (replica.is_stopping, replica.call) = (true, None);
        }
    }

    /// Does what the driver does.
    fn drive(&mut self, replica: &mut Replica) {
        let (tick, now) = (self.tick, self.clock(replica.clock_rate));
        if let Some((call, times_out)) = replica.call {
            let is_here = |each: &mut Message<Answer>| each.call == call && each.arrives <= tick;
            let answer = match self.answers.extract_if(.., is_here).next() {
                Some(answer) => answer.content,
                None if times_out <= tick => Err(Error::new(ErrorKind::TimedOut, "simulated")),
                None => return,
            };
            replica.call = None;
            replica.machine.handle_answer(answer, now);
        }
        replica.machine.handle_time(now);
        let millis = (now - self.origin).as_millis() as i64 + 1000 * replica.wall_offset;
        let wall_time = Timestamp::from_millisecond(millis).unwrap();
        if let Some(request) = replica.machine.poll_request(now, wall_time) {
            assert!(replica.machine.poll_request(now, wall_time).is_none(), "two requests at once");
            self.next_id += 1;
            replica.call = Some((self.next_id, tick + REQUEST_TIMEOUT));
            let request = self.transmit(self.next_id, request);
            self.requests.extend(request.filter(|_| replica.cut_off_until <= tick));
        } else if replica.machine.poll_deadline().is_none() {
            assert!(replica.is_stopping, "a replica gave up");
            *replica = self.start_replica();
        }
    }
}

#[test]
fn two_replicas_never_lead_at_once_and_one_leads_for_good_when_the_faults_end() {
    let mut terms = 0;
    for seed in 0..60 {
        let mut simulation = Simulation::new(seed, SAFE_CLOCK_RATES);
        let mut run = |seconds, has_faults| {
            simulation.has_faults = has_faults;
            let ticks: BTreeSet<_> = (0..seconds * SECOND).map(|_| simulation.step()).collect();
            assert!(ticks.iter().all(|leaders| leaders.len() <= 1), "seed {seed}: {ticks:?}");
            ticks
        };
        terms += run(600, true).len();
        // Time for the last delay or freeze to end, and then for a lease to expire.
        run(60, false);
        let calm = run(60, false);
        assert!(calm.len() == 1 && !calm.contains(&vec![]), "seed {seed}: {calm:?}");
    }
    assert!(terms > 600, "the faults caused only {terms} terms");
}

#[test]
fn clocks_that_drift_more_than_the_timings_allow_give_two_leaders() {
    let finds_two_leaders = |seed| {
        let mut simulation = Simulation::new(seed, 0.6..1.5);
        (0..600 * SECOND).any(|_| simulation.step().len() > 1)
    };
    assert!((0..60).any(finds_two_leaders));
}
