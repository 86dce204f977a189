//! Three processes of `website-controller --shard-group` on a real server.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::rig::{Client, Options, PrivateServer, Program, User, eventually, example};

const TEAMS: usize = 30;
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";

fn website(team: usize) -> String {
    format!("/apis/example.com/v1/namespaces/team-{team}/websites")
}

/// Waits until this many replicas have a Lease and an even share of all the slots.
async fn balanced(admin: &Client, count: usize) {
    eventually(&format!("{count} replicas share the slots"), async || {
        let leases = admin.list(LEASES).await;
        let table = |lease: &Value| {
            lease["metadata"]["annotations"]["informer-shard-slots"].as_str().map(str::to_owned)
        };
        let holders: BTreeMap<String, String> =
            serde_json::from_str(&leases.iter().find_map(table).unwrap_or("{}".into())).unwrap();
        let sizes =
            holders.values().map(|it| u128::from_str_radix(it, 16).unwrap().count_ones() as usize);
        (leases.len(), holders.len(), sizes.clone().sum()) == (count + 1, count, 128)
            && sizes.min() == Some(128 / count)
    })
    .await;
}

#[tokio::test]
async fn three_processes_share_the_websites_through_a_scale_up_a_scale_down_and_a_kill() {
    let server = PrivateServer::start(Options::default()).await;
    let (admin, users) = (server.admin(), [(); 3].map(|()| server.fresh_admin()));
    let start = |user: &User| {
        let arguments = ["--shard-group", "default/sites", "--lease-seconds", "9"];
        Program::start(example("website-controller"), &arguments, &server.kubeconfig(user))
    };
    let first = start(&users[0]);
    balanced(&admin, 1).await;
    for team in 0..TEAMS {
        admin
            .create("/api/v1/namespaces", json!({"metadata": {"name": format!("team-{team}")}}))
            .await;
        let site = json!({"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "web"}, "spec": {"image": "i"}});
        admin.create(&website(team), site).await;
    }
    // Changes every website, and returns how many of their statuses each replica then wrote.
    let mut generation = 1;
    let mut change_all = async || {
        let reach = async |generation: usize| {
            eventually("every website is reconciled", async || {
                let sites = admin.list("/apis/example.com/v1/websites").await;
                sites.iter().all(|site| site["status"]["observedGeneration"] == generation)
            })
            .await;
        };
        reach(generation).await;
        let before = users.each_ref().map(|user| server.requests(user).len());
        generation += 1;
        let patch = json!({"spec": {"replicas": generation}});
        join_all(
            (0..TEAMS).map(async |team| {
                admin.patch(&format!("{}/web", website(team)), patch.clone()).await
            }),
        )
        .await;
        reach(generation).await;
        let written = |(user, before): (&User, usize)| {
            let uris = server.requests(user).into_iter().skip(before).map(|request| request.uri);
            uris.filter(|uri| uri.contains("/web/status")).collect::<BTreeSet<_>>().len()
        };
        let counts = || users.iter().zip(before).map(written).collect::<Vec<_>>();
        eventually("each has one writer", async || counts().iter().sum::<usize>() == TEAMS).await;
        counts()
    };
    assert_eq!(change_all().await, [TEAMS, 0, 0]);

    let (second, third) = (start(&users[1]), start(&users[2]));
    balanced(&admin, 3).await;
    let counts = change_all().await;
    assert!(counts.iter().all(|count| *count > 0), "{counts:?}");

    first.signal("TERM").await;
    assert_eq!(first.finish().await.code, Some(0));
    assert_eq!(admin.list(LEASES).await.len(), 3);
    balanced(&admin, 2).await;
    assert_eq!(change_all().await[0], 0);

    second.signal("KILL").await;
    assert_eq!(change_all().await, [0, 0, TEAMS]);
    balanced(&admin, 1).await;
    third.signal("TERM").await;
    assert_eq!((third.finish().await.code, admin.list(LEASES).await.len()), (Some(0), 1));
}
