//! The decisions of one machine, and their exact times. Times are in milliseconds.

use std::time::Duration;

use fastrand::Rng;
use informer_core::{Error, ErrorKind};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::election::lease::Lease;
use crate::election::machine::{Machine, Request};
use crate::election::timing::Timing;

struct Replica {
    machine: Machine,
    start: Instant,
    /// The Lease on the server.
    stored: Option<Lease>,
}

impl Replica {
    fn new() -> Self {
        let start = Instant::now();
        let machine = Machine::new("me".into(), Timing::DEFAULT, Rng::with_seed(1), start);
        Self { machine, start, stored: None }
    }

    /// It has taken the Lease at time 0, so its first renewal is due at 2000.
    fn leading() -> Self {
        let mut replica = Self::new();
        assert_eq!(replica.requests(0, &[]), ["get", "create"]);
        replica
    }

    fn at(&self, time: u64) -> Instant {
        self.start + Duration::from_millis(time)
    }

    /// Answers every request that is due. The first writes fail with `failures`.
    fn requests(&mut self, time: u64, failures: &[ErrorKind]) -> Vec<&'static str> {
        let (now, mut failures, mut sent) = (self.at(time), failures.iter(), Vec::new());
        self.machine.handle_time(now);
        while let Some(request) = self.machine.poll_request(now, Timestamp::UNIX_EPOCH) {
            let (name, written) = match request {
                Request::Get => ("get", None),
                Request::Create(lease) => ("create", Some(lease)),
                Request::Update(lease) if lease.holder().is_none() => ("release", Some(lease)),
                Request::Update(lease) => ("update", Some(lease)),
            };
            sent.push(name);
            let answer = match written.as_ref().and_then(|_| failures.next()) {
                Some(kind) => Err(Error::new(*kind, "failed")),
                None => {
                    self.stored = written.or(self.stored.take());
                    Ok(self.stored.clone())
                }
            };
            self.machine.handle_answer(answer, now);
        }
        sent
    }

    fn leads(&self, time: u64) -> bool {
        self.machine.term(self.at(time)).is_some()
    }
}

#[test]
fn a_replica_that_steps_aside_releases_after_one_retry_period_and_returns_after_three_more() {
    let mut replica = Replica::leading();
    replica.machine.handle_step_aside(2, replica.at(500));
    assert!(replica.leads(500), "that was another term's number");
    replica.machine.handle_step_aside(1, replica.at(500));
    assert!(replica.requests(2000, &[]).is_empty() && !replica.leads(2000));
    assert_eq!(replica.requests(2500, &[]), ["get", "release"]);
    assert!(replica.requests(8499, &[]).is_empty());
    assert_eq!(replica.requests(8500, &[]), ["get", "update"]);
    assert_eq!(replica.machine.term(replica.at(8500)), Some((2, replica.at(18_500))));
}

#[test]
fn a_renewal_that_is_answered_after_stepping_aside_starts_no_term() {
    let mut replica = Replica::leading();
    let now = replica.at(2000);
    replica.machine.handle_time(now);
    let renewal = replica.machine.poll_request(now, Timestamp::UNIX_EPOCH);
    let Some(Request::Update(lease)) = renewal else { panic!("it does not renew") };
    replica.machine.handle_step_aside(1, now);
    replica.machine.handle_answer(Ok(Some(lease)), now);
    assert!(!replica.leads(2000));
}

#[test]
fn a_replica_that_loses_a_race_reads_who_has_won_and_reports_no_error() {
    let mut replica = Replica::new();
    assert_eq!(replica.requests(0, &[ErrorKind::AlreadyExists]), ["get", "create", "get"]);
    assert!(replica.machine.error.is_none() && !replica.leads(0));
}

#[test]
fn a_release_is_tried_again_after_one_conflict_but_not_after_two() {
    for conflicts in [1, 2] {
        let mut replica = Replica::leading();
        replica.machine.handle_stop();
        let sent = replica.requests(0, &vec![ErrorKind::Conflict; conflicts]);
        assert_eq!(sent, ["get", "release", "get", "release"]);
        assert_eq!(replica.machine.error.is_some(), conflicts == 2);
    }
}
