//! The `website-controller` example as it is shipped: with its manifest's rights and no others.

use informer_http::Resource;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use xtask::User;

use crate::informers::connect;
use crate::rig::{Options, PrivateServer, Program, eventually, example, kubectl};

const MANIFEST: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../crates/informer-controller/examples/website-controller/deploy.yaml"
);
const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/website-system/leases/website-controller";
const WEBSITES: &str = "/apis/example.com/v1/namespaces/default/websites";

/// The status code and the body.
async fn get(address: &str, path: &str) -> (u16, String) {
    let (mut socket, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()).await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[tokio::test]
async fn the_example_runs_on_its_own_rights_serves_its_probes_and_hands_back_the_lease() {
    let server = PrivateServer::start(Options::default()).await;
    let (admin, admin_file) = (server.admin(), server.kubeconfig(&server.fresh_admin()));
    let cache = format!("--cache-dir={}", server.scratch_dir().display());
    let run_kubectl = async |arguments: &[&str]| {
        let arguments = [&[&*cache], arguments].concat();
        let outcome = Program::start(kubectl(), &arguments, &admin_file).finish().await;
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        outcome.stdout
    };
    run_kubectl(&["apply", "-f", MANIFEST]).await;
    let accounts = Resource::<Value>::new("v1", "serviceaccounts");
    let tokens = connect(&admin_file).await.writer(accounts, "test").subresource::<Value>("token");
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"});
    let token = tokens.create("website-system/website-controller", &request).await.unwrap();
    let user =
        User { name: String::new(), token: token["status"]["token"].as_str().unwrap().into() };

    let start = async || {
        let arguments = ["--lease", "website-system/website-controller", "--admin", "127.0.0.1:0"];
        let mut program =
            Program::start(example("website-controller"), &arguments, &server.kubeconfig(&user));
        let address = program.error_line().await.split_once("http://").unwrap().1.to_owned();
        eventually("it is ready", async || get(&address, "/readyz").await == (200, "ok\n".into()))
            .await;
        (program, address)
    };
    let leads = async |address: &str, value: u8| {
        let line =
            format!("informer_leader{{lease=\"website-system/website-controller\"}} {value}");
        get(address, "/metrics").await.1.lines().any(|other| other == line)
    };
    let (first, address) = start().await;
    eventually("the first leads", async || leads(&address, 1).await).await;
    let (second, standby) = start().await;
    eventually("the second stands by", async || leads(&standby, 0).await).await;

    let site = json!({"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "web"}, "spec": {"image": "nginx"}});
    admin.create(WEBSITES, site).await;
    run_kubectl(&["wait", "--for=condition=Ready", "--timeout=50s", "website/web"]).await;
    eventually("kubectl describe shows the event", async || {
        let text = run_kubectl(&["describe", "website/web"]).await;
        text.lines().any(|line| {
            line.contains("Normal")
                && line.ends_with("website-controller  its Deployment runs nginx")
        })
    })
    .await;
    let metrics = get(&address, "/metrics").await.1;
    for name in
        ["objects{", "queue_depth{", "reconciles_total{", "reconcile_duration_seconds_bucket{"]
    {
        assert!(metrics.contains(&format!("\ninformer_{name}")), "{name}: {metrics}");
    }
    assert_eq!(get(&address, "/other").await.0, 404);

    // Idle connections do not keep a probe waiting.
    let idle = futures_util::future::try_join_all((0..200).map(|_| TcpStream::connect(&address)));
    let _idle = idle.await.unwrap();
    server.kill_apiserver().await;
    eventually("it is not ready", async || {
        get(&address, "/readyz").await.1.contains("has been stale for")
    })
    .await;
    assert_eq!((get(&address, "/readyz").await.0, get(&address, "/healthz").await.0), (503, 200));
    server.restart_apiserver().await;
    eventually("one leads again", async || leads(&address, 1).await || leads(&standby, 1).await)
        .await;

    let mut log = String::new();
    for (program, signal) in [(first, "TERM"), (second, "INT")] {
        program.signal(signal).await;
        let outcome = program.finish().await;
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        log += &outcome.stderr;
    }
    assert!(log.contains("reconciled default/web at generation 1"), "{log}");
    assert_eq!(admin.get(LEASE).await["spec"]["holderIdentity"], "");
}
