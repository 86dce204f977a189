//! Plays the same random writes on the fake cluster and on the real server, and compares every
//! answer and every event.
//!
//! `INFORMER_TEST_SEEDS=0..5000` plays other seeds than the default ones.

mod generate;
mod player;

use std::collections::BTreeSet;
use std::ops::Range;

use informer_fake::FakeCluster;
use serde_json::{Value, json};

use self::generate::{Generator, Kind, gadget_schema};
use self::player::{Https, Player};
use super::Side;
use crate::rig::{Server, unique};

const DEFAULT_SEEDS: Range<u64> = 0..40;
/// These meet validation that 1.25 lacks and 1.29 has: of duplicates in the lists of a status, and
/// of two controllers among owners that are invalid anyway.
const SEEDS_FOR_NEWER_SERVERS: [u64; 3] = [12, 16, 38];
const WRITES_PER_SEED: usize = 30;
const MOST_REPORTED: usize = 12;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("INFORMER_TEST_SEEDS") else { return DEFAULT_SEEDS };
    let range = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    range
        .filter(|range| !range.is_empty())
        .expect("INFORMER_TEST_SEEDS is a range, such as 0..5000")
}

fn definition(group: &str) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("gadgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": gadget_schema()}, "subresources": {"status": {}},
            }],
        },
    })
}

#[tokio::test]
async fn generated_writes_get_the_same_answers_and_events() {
    let (server, cluster) = (Server::uncached(), FakeCluster::new());
    let group = format!("{}.informer.test", unique("group"));
    server.admin().install_crd(definition(&group)).await;
    cluster.put(definition(&group));
    let real = Side::real(Server::uncached()).await;
    let (place, mut players) = ((&*group, &*real.namespace), Vec::new());
    for kind in [Kind::ConfigMap, Kind::Secret, Kind::Lease, Kind::Gadget] {
        players.push([
            Player::new(cluster.clone(), &cluster.factory(), kind, place).await,
            Player::new(Https::new(&server), &real.factory, kind, place).await,
        ]);
    }

    let (mut differences, mut codes) = (Vec::new(), BTreeSet::new());
    let applies = |seed: &u64| real.minor_version >= 29 || !SEEDS_FOR_NEWER_SERVERS.contains(seed);
    for seed in seeds().filter(applies) {
        let mut generator = Generator::new(seed);
        let [fake, real] = &mut players[generator.kind as usize];
        let (mut history, mut difference) = (String::new(), None);
        let mut stored = Value::Null;
        for _ in 0..WRITES_PER_SEED {
            let write = generator.write();
            let ((ours, our_answer), (theirs, answer)) =
                (fake.play(&write).await, real.play(&write).await);
            let code = theirs["code"].as_u64().unwrap_or(200);
            codes.insert(code);
            let (action, manager, name, body) =
                (write.action, write.manager, &write.name, &write.body);
            let part = if write.is_status { "/status" } else { "" };
            history += &format!("  {code} {action:?} {name:.20}{part} by {manager}: {body}\n");
            if ours != theirs {
                let [our_message, message] = [&our_answer, &answer].map(|each| &each["message"]);
                difference = Some(format!(
                    "before: {stored}\nfake: {ours} {our_message}\nreal: {theirs} {message}"
                ));
                break;
            }
            stored = if code == 200 { answer } else { stored };
        }
        let marker = format!("marker-{seed}");
        let (ours, theirs) = (fake.take_events(&marker).await, real.take_events(&marker).await);
        let unequal = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at));
        let events = unequal.map(|at| {
            format!("event {at}\nfake: {}\nreal: {}", json!(ours.get(at)), json!(theirs.get(at)))
        });
        let kind = generator.kind;
        differences.extend(
            difference.or(events).map(|what| format!("seed {seed}, {kind:?}:\n{history}{what}")),
        );
        if differences.len() == MOST_REPORTED {
            break;
        }
    }
    assert!(differences.is_empty(), "the fake differs:\n\n{}", differences.join("\n\n"));
    if seeds() == DEFAULT_SEEDS {
        assert_eq!(Vec::from_iter(codes), [200, 400, 404, 409, 422, 500]);
    }
}
