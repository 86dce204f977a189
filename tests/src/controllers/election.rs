//! The rights that an election needs.

use std::time::Duration;

use informer_controller::Election;

use crate::informers::connect;
use crate::rig::{Server, eventually};

#[tokio::test]
async fn a_lease_is_renewed_and_released_with_the_right_to_update_or_to_patch() {
    let server = Server::cached();
    for (verb, refusals) in [("update", 0), ("patch", 1)] {
        let (admin, user) = (server.admin(), server.fresh_user());
        let namespace = admin.namespace().await;
        let leases = "leases.coordination.k8s.io";
        admin.grant(&user, Some(&namespace), &["get", "create", verb], leases).await;
        let factory = connect(&server.kubeconfig(&user)).await;
        let builder = Election::builder(&factory, format!("{}/lease", namespace.name));
        let election = builder.retry_period(Duration::from_millis(50)).spawn().unwrap();
        let term = election.term().await;
        let count = |verb: &str, code| {
            let requests = server.requests(&user).into_iter();
            requests.filter(|each| each.verb == verb && each.code == Some(code)).count()
        };
        eventually("it has been renewed", async || count(verb, 200) >= 3).await;
        drop(term);
        assert!(election.close().await);
        assert_eq!((count("update", 403), count("patch", 403)), (refusals, 0));
        let path =
            format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/lease", namespace.name);
        assert_eq!(admin.get(&path).await["spec"]["holderIdentity"], "");
    }
}
