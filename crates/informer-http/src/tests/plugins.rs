//! Exec credential plugins, implemented as shell scripts.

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
use crate::config::exec::V1;
use crate::credentials::pem;
use crate::input::environment::Environment;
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
        Self::in_environment(before, more, &[]).await
    }

    /// The home folder is `dir`, for which `@DIR` stands in `more` and in our own `variables`.
    async fn in_environment(before: &str, more: Value, variables: &[(&'static str, &str)]) -> Self {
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
        let fill = |text: &str| text.replace("@DIR", dir.path().to_str().unwrap());
        fs::write(&path, fill(&file.to_string())).unwrap();
        let mut environment = Environment { home: Some(dir.path().into()), ..Default::default() };
        environment.variables.extend(std::env::var_os("PATH").map(|path| ("PATH", path)));
        environment
            .variables
            .extend(variables.iter().map(|(name, text)| (*name, fill(text).into())));
        let config = Kubeconfig::new().path(path).load_in(&environment).unwrap();
        let setup = Self { server, dir, client: Client::new(config).unwrap() };
        setup.issue(json!({"token": "t@RUN"}));
        setup
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Makes `name` a link to the system's shell.
    fn link_shell(&self, name: &str) {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink("/bin/sh", path).unwrap();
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
            "expirationTimestamp": "1970-01-01T00:00:00Z",
        }));
        get(&setup.client).await.unwrap();
        let expected = pem::certificates(&identity.chain).unwrap().pop();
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

#[tokio::test]
async fn every_time_that_go_can_write_is_an_expiry() {
    for (time, runs) in [
        ("9999-12-31T23:59:59Z", 1),
        ("9999-12-31T23:59:59.999999999999Z", 1),
        ("9999-12-31T23:59:59-23:59", 1),
        ("2262-04-12T00:00:00+01:00", 1),
        // This is Go's zero time, which means that there is no expiry.
        ("0001-01-01T00:00:00Z", 1),
        ("0000-01-01T00:00:00+23:59", 2),
        ("1969-12-31T23:59:59.5Z", 2),
        // These are an hour ago and in an hour, but only if their offsets are applied.
        (&from_now(3600).replace('Z', "+02:00"), 2),
        (&from_now(-3600).replace('Z', "-02:00"), 1),
    ] {
        let setup = Setup::new("").await;
        setup.issue(json!({"token": "t@RUN", "expirationTimestamp": time}));
        get(&setup.client).await.unwrap_or_else(|error| panic!("{time}: {error}"));
        get(&setup.client).await.unwrap();
        assert_eq!(setup.runs(), runs, "{time}");
    }
    for time in ["9999-12-31", "9999-12-31T23:59:59", "9999-02-30T00:00:00Z"] {
        let setup = Setup::new("").await;
        setup.issue(json!({"token": "t", "expirationTimestamp": time}));
        assert!(get(&setup.client).await.unwrap_err().message().contains("RFC 3339"), "{time}");
    }
}

#[tokio::test]
async fn the_plugin_is_found_on_our_path_and_gets_its_own() {
    let theirs = format!("@DIR/theirs:{}", std::env::var("PATH").unwrap());
    let exec =
        json!({"env": [{"name": "DIR", "value": "@DIR"}, {"name": "PATH", "value": theirs}]});
    let ours = [("PATH", "@DIR/folder:@DIR/plain:@DIR/ours")];
    let setup = Setup::in_environment(r#"echo "$0 $PATH" >seen"#, exec, &ours).await;
    // Neither a folder nor a file that is not executable ends the search.
    setup.write("folder/sh/file", "");
    setup.write("plain/sh", "");
    setup.link_shell("theirs/sh");
    let error = get(&setup.client).await.unwrap_err();
    assert!(error.message().ends_with("sh: is not installed, or not in PATH"), "{error}");

    setup.link_shell("ours/sh");
    skip(Duration::from_secs(30)).await;
    get(&setup.client).await.unwrap();
    let seen = setup.read("seen").replace(setup.dir.path().to_str().unwrap(), "@DIR");
    assert_eq!(seen, format!("@DIR/ours/sh {theirs}\n"));
}

#[tokio::test]
async fn a_plugin_that_path_finds_only_from_the_current_directory_is_not_run() {
    let to_root = "../".repeat(std::env::current_dir().unwrap().components().count());
    let setup = Setup::in_environment("", json!({}), &[("PATH", &format!("{to_root}bin"))]).await;
    let error = get(&setup.client).await.unwrap_err();
    assert!(error.message().ends_with("relative to the current directory"), "{error}");
}

const PREFERENCE: &str = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n";

/// Why the plugin `command` did not run under this `~/.kube/kuberc`, or "" if it ran.
async fn denial(command: &str, kuberc: &str, variables: &[(&'static str, &str)]) -> String {
    let variables = [&[("PATH", "@DIR/bin")], variables].concat();
    let setup = Setup::in_environment("", json!({"command": command}), &variables).await;
    let dir = setup.dir.path().to_str().unwrap();
    setup.link_shell("bin/sh");
    setup.link_shell("other/sh");
    setup.write(".kube/kuberc", &kuberc.replace("@DIR", dir));
    setup.write("permissive", PREFERENCE);
    let Err(error) = get(&setup.client).await else { return String::new() };
    assert_eq!((error.kind(), setup.runs(), setup.server.seen().len()), (ErrorKind::Refused, 0, 0));
    error.message().split_once("may not run: kuberc ").unwrap().1.replace(dir, "@DIR")
}

#[tokio::test]
async fn the_allowlist_matches_a_plugin_by_its_name_or_by_the_file_that_would_run() {
    for (command, entry, runs) in [
        ("sh", "command: sh", true),
        ("sh", "name: sh", true),
        ("sh", "name: sh, command: sh", true),
        ("sh", "command: '@DIR/bin/sh'", true),
        ("@DIR/bin/sh", "command: sh", true),
        ("./other/../bin//sh", "command: '@DIR/bin/sh'", true),
        ("sh", "command: '@DIR/other/sh'", false),
        ("other/sh", "command: sh", false),
        ("bin/sh", "command: bin/sh", false),
        ("bin/../other/sh", "command: '@DIR/bin/sh'", false),
        // Links are not followed, and there are no wildcards.
        ("sh", "command: /bin/sh", false),
        ("sh", "command: 's*'", false),
    ] {
        let kuberc = format!(
            "{PREFERENCE}credentialPluginPolicy: Allowlist\n\
             credentialPluginAllowlist: [{{command: absent}}, {{{entry}}}]"
        );
        let why = denial(command, &kuberc, &[]).await;
        let right = if runs { why.is_empty() } else { why.contains("does not list @DIR/") };
        assert!(right, "{command} with {entry}: {why}");
    }
}

#[tokio::test]
async fn a_policy_that_denies_or_is_broken_runs_no_plugin_and_names_its_field() {
    let policy = |rest: &str| format!("{PREFERENCE}credentialPluginPolicy: {rest}\n");
    let list =
        |entry| policy(&format!("Allowlist\ncredentialPluginAllowlist: [{{name: sh}}, {entry}]"));
    let (deny, denied) = (policy("DenyAll"), "credentialPluginPolicy: is DenyAll");
    for (kuberc, start) in [
        (deny.clone(), denied),
        (format!("---\n---\nkind: Other\n---\n{deny}---\n{PREFERENCE}"), denied),
        (format!("{}---\n{deny}", PREFERENCE.replace("v1beta1", "v9")), denied),
        (deny.replace("v1beta1", "v1alpha1"), denied),
        (deny.replace("v1beta1", "v9"), denied),
        (deny.replace("kind: Preference\n", ""), "kind: must be Preference"),
        (deny.replace("PluginPolicy", "pluginPolicy"), "credentialpluginPolicy: is neither"),
        (policy("allowall"), "credentialPluginPolicy: must be AllowAll, DenyAll or Allowlist"),
        (policy("[AllowAll]"), "credentialPluginPolicy: must be text"),
        (policy("'AllowAll"), "is not valid YAML or JSON"),
        (
            policy("AllowAll\ncredentialPluginAllowlist: []"),
            "credentialPluginPolicy: must be Allowlist",
        ),
        (
            policy("\ncredentialPluginAllowlist: [{name: sh}]"),
            "credentialPluginPolicy: must be Allowlist",
        ),
        (policy("Allowlist"), "credentialPluginAllowlist: is missing or empty"),
        (list("{}"), "credentialPluginAllowlist[1].command: is missing"),
        (list("sh"), "credentialPluginAllowlist[1]: must be a mapping"),
        (list("{name: a, command: b}"), "credentialPluginAllowlist[1].name: differs"),
        (list("{command: ./a}"), "credentialPluginAllowlist[1].command: must have no"),
        (list("{command: /a//b}"), "credentialPluginAllowlist[1].command: must have no"),
    ] {
        let why = denial("sh", &kuberc, &[]).await;
        assert!(why.starts_with(&format!("@DIR/.kube/kuberc: {start}")), "{why}\nfor {kuberc}");
    }
    let unrelated = format!("{PREFERENCE}aliases: [{{name: g, command: get}}]\nlater: 1");
    for kuberc in ["", "# nothing yet\n", &policy("AllowAll"), &policy("''"), &unrelated] {
        assert_eq!(denial("sh", kuberc, &[]).await, "", "{kuberc}");
    }
}

#[tokio::test]
async fn kubectls_variables_choose_the_kuberc_or_turn_it_off() {
    let deny = format!("{PREFERENCE}credentialPluginPolicy: DenyAll");
    for (name, value, file) in [
        ("KUBERC", "off", ""),
        ("KUBECTL_KUBERC", "False", ""),
        ("KUBERC", "@DIR/permissive", ""),
        ("KUBERC", "@DIR/absent", "@DIR/absent"),
        ("KUBERC", "", "@DIR/.kube/kuberc"),
        ("KUBECTL_KUBERC", "0", "@DIR/.kube/kuberc"),
    ] {
        let why = denial("sh", &deny, &[(name, value)]).await;
        assert_eq!(why.split(": ").next(), Some(file), "{name}={value}");
    }
    // The kubeconfig cannot turn the policy off.
    let setup = Setup::with("", json!({"env": [{"name": "KUBERC", "value": "off"}]})).await;
    setup.write(".kube/kuberc", &deny);
    assert!(get(&setup.client).await.unwrap_err().message().ends_with("is DenyAll"));
}

#[tokio::test]
async fn a_failed_login_marks_the_request_unsent_unless_it_was_sent_before() {
    let error = get(&Setup::new("exit 1").await.client).await.unwrap_err();
    assert!(error.is_unsent(), "{error}");

    let setup = Setup::new("[ -e used ] && exit 1; : >used").await;
    setup.server.demand("another");
    let error = get(&setup.client).await.unwrap_err();
    assert!(error.message().contains("failed (exit status: 1)") && !error.is_unsent(), "{error}");
}
