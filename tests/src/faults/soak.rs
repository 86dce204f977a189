//! Churn and random faults on a real server, for as long as `cargo xtask soak --real` says.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use fastrand::Rng;
use informer_http::{HttpVersion, Resync};
use serde_json::json;
use xtask::vars;

use super::served::{Served, config};
use super::*;
use crate::rig::{Grant, Options, PrivateServer, Proxy, User, unique};

const NAMES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Reset,
    Outage,
    BlackHole,
    Stall,
    LostHistory,
    Revocation,
    Resync,
    ApiserverKill,
    EtcdKill,
    Restore,
}

impl Fault {
    /// Those that start a server are costly, and so are rare.
    fn choose(rng: &mut Rng) -> Self {
        use Fault::*;
        match rng.u8(..10) {
            0 => rng.choice([ApiserverKill, EtcdKill, Restore]),
            _ => rng.choice([Reset, Outage, BlackHole, Stall, LostHistory, Revocation, Resync]),
        }
        .unwrap()
    }
}

struct Soak {
    rng: Rng,
    server: PrivateServer,
    proxy: Proxy,
    user: User,
    rights: Option<Grant>,
    /// ConfigMaps without a watch cache and custom resources with one, each with its informers.
    subjects: [(Served, Vec<Oracle>); 2],
    writes: usize,
}

impl Soak {
    async fn start(seed: u64) -> Self {
        let options = Options::default().flag("--watch-cache-sizes=configmaps#0");
        let server = PrivateServer::start(options).await;
        let (proxy, user) = (Proxy::start(&server).await, server.fresh_user());
        let rights = Some(server.admin().grant(&user, None, &["list", "watch"], "*.*").await);
        let mut subjects = [Served::config_maps(&server).await, Served::widgets(&server).await]
            .map(|s| (s, vec![]));
        let settings = brisk().seed(seed).page_size(7).backoff(100 * MILLI, 2 * SECOND);
        let settings = settings.watch_timeout(10 * SECOND).request_timeout(5 * SECOND);
        for version in [HttpVersion::Negotiated, HttpVersion::Http1Only] {
            for mode in [ListMode::Streaming, ListMode::Paged] {
                let config = config(&server, proxy.url(), &user).with_http_version(version);
                let factory = config.with_pings(2 * SECOND, 3 * SECOND).connect().await.unwrap();
                let factory = factory.settings(settings.clone().list_mode(mode));
                for (served, oracles) in &mut subjects {
                    oracles
                        .push(Oracle::settled(factory.informer(served.resource()), served).await);
                }
            }
        }
        Self { rng: Rng::with_seed(seed), server, proxy, user, rights, subjects, writes: 0 }
    }

    async fn churn(&mut self) {
        for _ in 0..self.rng.usize(1..20) {
            let served = &self.subjects[self.rng.usize(..2)].0;
            let name = format!("o{}", self.rng.usize(..NAMES));
            match self.rng.u8(..10) {
                0..3 => {
                    _ = served.admin.send("DELETE", &format!("{}/{name}", served.path), None).await
                }
                3 if served.crd.is_some() => served.put(&name, json!(self.writes)).await,
                _ => served.put(&name, json!(noise(self.rng.usize(..5000)))).await,
            }
            self.writes += 1;
            tokio::time::sleep(100 * MILLI).await;
        }
    }

    async fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Reset => self.proxy.reset_after(self.rng.usize(..20_000)),
            Fault::BlackHole => self.proxy.black_hole(),
            Fault::Stall => {
                self.proxy.stall_after(self.rng.usize(..20_000));
                self.churn().await;
                self.proxy.flow();
            }
            Fault::Outage | Fault::LostHistory => {
                self.proxy.disconnect().await;
                self.churn().await;
                if fault == Fault::LostHistory {
                    self.server.compact().await;
                    self.server.admin().expire(self.subjects[1].0.crd.as_ref().unwrap()).await;
                    // The relists that follow are cut too.
                    self.proxy.reset_after(self.rng.usize(..200_000));
                }
                self.proxy.resume();
            }
            Fault::Revocation => {
                let admin = self.server.admin();
                admin.revoke(self.rights.take().unwrap()).await;
                self.proxy.cut().await;
                self.churn().await;
                self.rights = Some(admin.grant(&self.user, None, &["list", "watch"], "*.*").await);
            }
            Fault::Resync => {
                let oracles = self.subjects.iter().flat_map(|(_, oracles)| oracles);
                oracles.for_each(|oracle| drop(oracle.informer.resync(Resync::FromServer)));
            }
            Fault::ApiserverKill => self.server.restart_apiserver().await,
            Fault::EtcdKill => self.server.restart_etcd().await,
            Fault::Restore => {
                let snapshot = self.server.snapshot().await;
                self.churn().await;
                // The server must still be behind the informers when they reach it.
                for _ in 0..100 {
                    self.subjects[0].0.put("tick", json!(unique("tick"))).await;
                }
                self.judge().await;
                self.server.restore(&snapshot).await;
                self.judge().await;
            }
        }
    }

    /// Returns the number of changes and of errors that the informers reported.
    async fn judge(&mut self) -> (usize, usize) {
        let (mut changes, mut errors) = (0, 0);
        for (served, oracles) in &mut self.subjects {
            for oracle in oracles {
                changes += oracle.verdict(served).await.len();
                errors += oracle.errors().len();
            }
        }
        (changes, errors)
    }
}

/// The KiB of heap and stacks, the tasks and the file descriptors of this process, proxy included.
fn usage() -> [usize; 3] {
    let status = fs::read_to_string("/proc/self/status").expect("Linux's /proc");
    let resident =
        status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next());
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    [resident.unwrap().parse().unwrap(), tasks, fs::read_dir("/proc/self/fd").unwrap().count()]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "run by `cargo xtask soak --real`"]
async fn churn_and_random_faults_cause_no_divergence_and_no_growth() {
    let number = |name| std::env::var(name).expect(name).parse::<u64>().expect(name);
    let time = Duration::from_secs(number(vars::SOAK_SECONDS));
    let mut soak = Soak::start(number(vars::SOAK_SEED)).await;
    let (start, mut faults, mut samples) = (Instant::now(), BTreeMap::new(), Vec::new());
    while start.elapsed() < time || samples.len() < 3 {
        let fault = Fault::choose(&mut soak.rng);
        *faults.entry(fault).or_insert(0) += 1;
        soak.inflict(fault).await;
        soak.churn().await;
        let ((changes, errors), used @ [memory, tasks, files]) = (soak.judge().await, usage());
        println!(
            "{:5} s  {fault:?}: converged after {changes} changes and {errors} errors; \
             {memory} KiB, {tasks} tasks, {files} files",
            start.elapsed().as_secs()
        );
        samples.push(used);
    }
    println!("No divergence in {} writes and {} faults: {faults:?}", soak.writes, samples.len());
    let third = samples.len() / 3;
    for (column, name) in ["KiB", "tasks", "files"].into_iter().enumerate() {
        let range = |from: usize| {
            let values = || samples[from..][..third].iter().map(|sample| sample[column]);
            values().min().unwrap()..=values().max().unwrap()
        };
        let [first, middle, last] = [0, third, samples.len() - third].map(range);
        println!("{name}, in each third of the run: {first:?}, {middle:?}, {last:?}");
        // A short run never gets past filling its stores.
        assert!(third < 20 || *last.start() <= first.end() + first.end() / 10, "the {name} grow");
    }
}
