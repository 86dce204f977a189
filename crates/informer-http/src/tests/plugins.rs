//! Exec credential plugins, played by shell scripts.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::try_join_all;
use informer_core::ErrorKind;
use informer_core::internal::with_deadline;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::server::Server;
use super::{get, skip, until};
use crate::Kubeconfig;
use crate::config::environment::Environment;
use crate::credentials::exec::V1;
use crate::credentials::tls;
use crate::transport::client::Client;

/// A plugin that counts its runs, runs `before`, and prints the file `answer` with `@RUN` replaced
/// by the count.
struct Setup {
    server: Arc<Server>,
    dir: TempDir,
    client: Client,
}

impl Setup {
    async fn new(before: &str) -> Self {
        Self::with(before, json!({})).await
    }

    async fn with(before: &str, more: Value) -> Self {
        let (server, dir) = (Server::https().await, tempfile::tempdir().unwrap());
        let script =
            format!("cd \"$DIR\"; echo >>runs; {before}\nsed s/@RUN/$(grep -c '' runs)/ answer");
        let mut exec = json!({
            "apiVersion": V1, "interactiveMode": "Never", "command": "sh", "args": ["-c", script],
            "env": [{"name": "DIR", "value": dir.path()}],
        });
        exec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let cluster = json!({
            "server": server.url,
            "certificate-authority-data": STANDARD.encode(server.authority.pem()),
            "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"a": 1}}],
        });
        let file = json!({
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"exec": exec}}],
        });
        let path = dir.path().join("config");
        fs::write(&path, file.to_string()).unwrap();
        let config = Kubeconfig::new().path(path).load_in(&Environment::default()).unwrap();
        let setup = Self { server, dir, client: Client::new(config).unwrap() };
        setup.issue(json!({"token": "t@RUN"}));
        setup
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap_or_default()
    }

    fn issue(&self, status: Value) {
        let answer = json!({"apiVersion": V1, "kind": "ExecCredential", "status": status});
        self.write("answer", &answer.to_string());
    }

    fn runs(&self) -> usize {
        self.read("runs").len()
    }
}

const WAIT_FOR_GO: &str = "echo $$ >pid; until [ -e go ] || [ ! -e runs ]; do sleep 0.02; done";

fn from_now(seconds: i64) -> String {
    Timestamp::now().checked_add(SignedDuration::from_secs(seconds)).unwrap().to_string()
}

#[tokio::test]
async fn one_run_serves_all_requests_and_one_more_renews_a_refused_token() {
    let setup = Setup::new("").await;
    for (token, runs) in [("t1", 1), ("t1", 1), ("t2", 2), ("t3", 3)] {
        setup.server.demand(token);
        try_join_all((0..30).map(|_| get(&setup.client))).await.unwrap();
        assert_eq!(setup.runs(), runs);
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_its_stated_expiry() {
    let setup = Setup::new("").await;
    let expiry = from_now(8);
    setup.issue(json!({"token": "t@RUN", "expirationTimestamp": expiry}));
    get(&setup.client).await.unwrap();
    setup.issue(json!({"token": "t@RUN", "expirationTimestamp": from_now(3600)}));
    let almost = expiry.parse::<Timestamp>().unwrap().duration_since(Timestamp::now()) * 3 / 4;
    tokio::time::sleep(almost.try_into().unwrap_or_default()).await;
    get(&setup.client).await.unwrap();
    get(&setup.client).await.unwrap();
    assert_eq!(setup.server.logins(), ["Bearer t1", "Bearer t2", "Bearer t2"]);
}

#[tokio::test]
async fn a_renewed_certificate_gets_a_new_connection() {
    let setup = Setup::new("").await;
    setup.server.demand_certificates();
    for name in ["first", "second"] {
        let identity = setup.server.authority.issue(name);
        let [chain, key] = [&identity.chain, &identity.key].map(|pem| String::from_utf8_lossy(pem));
        setup.issue(json!({
            "clientCertificateData": chain, "clientKeyData": key,
            "expirationTimestamp": "0001-01-01T00:00:00Z",
        }));
        get(&setup.client).await.unwrap();
        let expected = tls::certificates(&identity.chain).unwrap().pop();
        assert_eq!(setup.server.seen()[0].peer.certificate, expected);
    }
}

#[tokio::test]
async fn runs_back_off_while_the_plugin_fails_or_its_tokens_are_refused() {
    for (before, message) in
        [("[ -e go ] || exit 3", "failed (exit status: 3)"), ("", "Unauthorized")]
    {
        let setup = Setup::new(before).await;
        setup.server.demand("good");
        let fail = async || {
            let error = get(&setup.client).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Refused);
            assert!(error.message().contains(message), "{error}");
        };
        // Enough failures for the longest pause, which no slowness of the machine will outlast.
        for _ in 0..8 {
            skip(Duration::from_secs(30)).await;
            fail().await;
        }
        let runs = setup.runs();
        assert!(runs >= 8);
        for _ in 0..10 {
            fail().await;
        }
        assert_eq!(setup.runs(), runs);

        setup.write("go", "");
        setup.issue(json!({"token": "good"}));
        skip(Duration::from_secs(30)).await;
        get(&setup.client).await.unwrap();
        // Success ends the backoff.
        setup.issue(json!({"token": "next"}));
        setup.server.demand("next");
        get(&setup.client).await.unwrap();
    }
}

#[tokio::test]
async fn a_login_outlasts_the_requests_deadline() {
    let setup = Setup::new(WAIT_FOR_GO).await;
    let request = with_deadline(Duration::from_secs(60), get(&setup.client));
    let person = async {
        until("the plugin runs", || setup.runs() == 1).await;
        skip(Duration::from_secs(600)).await;
        setup.write("go", "");
    };
    assert_eq!(tokio::join!(request, person).0.unwrap(), "ok");
}

#[tokio::test]
async fn a_plugin_that_hangs_with_no_terminal_is_given_up() {
    let setup = Setup::new(WAIT_FOR_GO).await;
    let nobody = async {
        until("the plugin runs", || setup.runs() == 1).await;
        skip(Duration::from_secs(901)).await;
    };
    let error = tokio::join!(get(&setup.client), nobody).0.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(error.message().ends_with("exec plugin sh: gave no answer in 900s"), "{error}");
}

#[tokio::test]
async fn the_plugin_is_killed_with_its_last_waiter_and_not_before() {
    let setup = Setup::new(WAIT_FOR_GO).await;
    let wait = || {
        let client = setup.client.clone();
        tokio::spawn(async move { get(&client).await })
    };
    let started = || until("the plugin runs", || setup.read("pid").ends_with('\n'));
    let only = wait();
    started().await;
    let probe = format!("kill -0 {} 2>/dev/null", setup.read("pid").trim());
    let alive =
        || std::process::Command::new("sh").args(["-c", &probe]).status().unwrap().success();
    assert!(alive());
    only.abort();
    until("the plugin is gone", || !alive()).await;

    setup.write("pid", "");
    let (first, second) = (wait(), wait());
    started().await;
    first.abort();
    assert!(first.await.unwrap_err().is_cancelled());
    setup.write("go", "");
    second.await.unwrap().unwrap();
    assert_eq!(setup.server.logins(), ["Bearer t2"]);
}

#[tokio::test]
async fn the_plugin_is_told_of_the_cluster_only_if_it_asks() {
    for asks in [false, true] {
        let record = r#"printf %s "$KUBERNETES_EXEC_INFO" >info"#;
        let setup = Setup::with(record, json!({"provideClusterInfo": asks})).await;
        get(&setup.client).await.unwrap();
        let mut expected =
            json!({"kind": "ExecCredential", "apiVersion": V1, "spec": {"interactive": false}});
        if asks {
            expected["spec"]["cluster"] = json!({
                "server": setup.server.url,
                "certificate-authority-data": STANDARD.encode(setup.server.authority.pem()),
                "config": {"a": 1},
            });
        }
        assert_eq!(serde_json::from_str::<Value>(&setup.read("info")).unwrap(), expected);
    }
}

#[tokio::test]
async fn a_missing_plugin_shows_its_install_hint() {
    let exec = json!({"command": "./absent", "installHint": "Get it\n  from us."});
    let error = get(&Setup::with("", exec).await.client).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(error.message().ends_with("absent: is not installed: Get it from us."), "{error}");
}

#[tokio::test]
async fn bad_output_is_named_and_never_repeated() {
    let status = |status| json!({"apiVersion": V1, "status": status}).to_string();
    for (output, why) in [
        ("secret".to_owned(), "holds text, not a mapping"),
        (r#"{"status": {"token": "secret"#.to_owned(), "is not valid YAML or JSON"),
        (String::new(), "apiVersion: is missing"),
        (status(json!({"token": "secret"})).replace("/v1", "/v1beta1"), "apiVersion: must be"),
        (status(json!({})), "status: has neither"),
        (status(json!({"token": ["secret"]})), "status.token: must be text"),
        (status(json!({"token": "secret\r\nx: y"})), "status.token: holds a line break"),
        (status(json!({"clientKeyData": "secret"})), "status.clientCertificateData: is missing"),
        (status(json!({"token": "secret", "expirationTimestamp": "soon"})), "RFC 3339"),
    ] {
        let setup = Setup::new(": secret").await;
        setup.write("answer", &output);
        let error = get(&setup.client).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        let text = format!("{error:?}");
        assert!(text.contains(r#"user "u": exec plugin sh: its output: "#), "{text}");
        assert!(text.contains(why) && !text.contains("secret"), "{text}");
    }
}
