//! The `website-controller` example, as several replicas. It watches every namespace, so this is
//! the only test that may run it on the shared server.

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{Client, Program, Proxy, Server, User, eventually, example};

struct Site {
    server: Server,
    admin: Client,
    namespace: String,
}

impl Site {
    fn start(&self, kubeconfig: &Path) -> Program {
        let args = ["--lease", &format!("{}/lease", self.namespace), "--lease-seconds", "6"];
        Program::start(example("website-controller"), &args, kubeconfig)
    }

    fn path(&self, api_version: &str, rest: &str) -> String {
        format!("/apis/{api_version}/namespaces/{}/{rest}", self.namespace)
    }

    async fn read(&self, api_version: &str, rest: &str) -> Value {
        self.admin.send("GET", &self.path(api_version, rest), None).await.unwrap().1
    }

    async fn lease(&self) -> Value {
        self.read("coordination.k8s.io/v1", "leases/lease").await["spec"].clone()
    }

    async fn scale(&self, replicas: u32) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.admin.patch(&self.path("example.com/v1", "websites/web"), patch).await;
    }

    /// The tests scale by one each time, so the replicas are also the generation.
    async fn reaches(&self, replicas: u32) {
        eventually(&format!("there are {replicas} replicas"), async || {
            let spec = &self.read("apps/v1", "deployments/web").await["spec"];
            let status = &self.read("example.com/v1", "websites/web").await["status"];
            spec["template"]["spec"]["containers"][0]["image"] == "nginx"
                && spec["replicas"] == replicas
                && status["observedGeneration"] == replicas
        })
        .await;
    }

    fn count(&self, user: &User, verb: &str, part: &str) -> usize {
        let requests = self.server.requests(user);
        requests.iter().filter(|each| each.verb == verb && each.uri.contains(part)).count()
    }

    fn has_reconciled(&self, user: &User) -> bool {
        self.count(user, "patch", "/deployments/") > 0
    }

    /// A replica stands for election only once its caches are warm.
    async fn stands_by(&self, user: &User) {
        eventually("it stands by", async || self.count(user, "get", "/leases/") > 1).await;
    }
}

#[tokio::test]
async fn only_the_leader_reconciles_and_a_standby_takes_over() {
    let server = Server::cached();
    let (admin, proxy) = (server.admin(), Proxy::start(&server).await);
    let site = Site { namespace: admin.namespace().await.name, admin, server: server.clone() };
    let [a, b, c] = [(); 3].map(|()| server.fresh_admin());

    let first = site.start(&server.kubeconfig(&a));
    eventually("the first leads", async || site.lease().await["holderIdentity"].is_string()).await;
    let second = site.start(&proxy.kubeconfig(&b));
    site.stands_by(&b).await;
    let spec = json!({"image": "nginx", "replicas": 1});
    let website = json!({"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "web"}, "spec": spec});
    site.admin.create(&site.path("example.com/v1", "websites"), website).await;
    site.reaches(1).await;
    let deployment = site.path("apps/v1", "deployments/web");
    site.admin.patch(&deployment, json!({"spec": {"replicas": 9}})).await;
    site.reaches(1).await;
    site.admin.delete(&deployment).await;
    site.reaches(1).await;
    assert!(site.has_reconciled(&a) && !site.has_reconciled(&b));

    first.signal("KILL").await;
    first.finish().await;
    site.scale(2).await;
    site.reaches(2).await;
    assert!(site.has_reconciled(&b));

    let third = site.start(&server.kubeconfig(&c));
    site.stands_by(&c).await;
    assert!(!site.has_reconciled(&c));
    proxy.disconnect().await;
    site.scale(3).await;
    site.reaches(3).await;
    assert!(site.has_reconciled(&c));

    // Back in touch, the former leader stands by again.
    let (writes, looks) =
        (site.count(&b, "patch", "/deployments/"), site.count(&b, "get", "/leases/"));
    proxy.resume();
    eventually("it is back", async || site.count(&b, "get", "/leases/") > looks + 1).await;
    site.scale(4).await;
    site.reaches(4).await;
    assert_eq!(site.count(&b, "patch", "/deployments/"), writes);

    for replica in [second, third] {
        replica.signal("TERM").await;
        let outcome = replica.finish().await;
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    }
    let lease = site.lease().await;
    assert_eq!((&lease["holderIdentity"], &lease["leaseTransitions"]), (&json!(""), &json!(2)));
}
