//! Finding, merging and checking kubeconfig files, and the in-cluster fallback.

use std::fs;
use std::path::PathBuf;

use informer_core::{Error, ErrorKind};
use tempfile::TempDir;

use super::get;
use super::server::{Authority, Server};
use crate::input::environment::Environment;
use crate::transport::client::Client;
use crate::{Config, Impersonation, Kubeconfig};

/// A made-up machine with nothing on it.
struct Machine {
    dir: TempDir,
    environment: Environment,
}

impl Machine {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (home, service_account) = (Some(dir.path().into()), dir.path().join("pod"));
        Self { dir, environment: Environment { home, service_account, ..Default::default() } }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn set(&mut self, name: &'static str, value: impl Into<std::ffi::OsString>) {
        self.environment.variables.insert(name, value.into());
    }

    fn enter_pod(&mut self, host: &str, port: u16) {
        self.set("KUBERNETES_SERVICE_HOST", host);
        self.set("KUBERNETES_SERVICE_PORT", port.to_string());
        self.write("pod/token", "of-pod");
        self.write("pod/namespace", "pods-own\n");
    }

    fn load(&self, loader: Kubeconfig) -> Result<Config, Error> {
        loader.load_in(&self.environment)
    }

    fn infer(&self) -> Result<Config, Error> {
        self.load(Kubeconfig::new())
    }

    /// The error for a default file with this content, with the folder's name taken out.
    fn refusal(&self, content: impl AsRef<[u8]>) -> String {
        let path = self.write(".kube/config", content);
        let error = self.infer().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        let named = error.message().strip_prefix(&format!("kubeconfig {}: ", path.display()));
        named.unwrap_or_else(|| panic!("names no file: {error}")).to_owned()
    }
}

fn file(cluster: &str, user: &str) -> String {
    format!(
        "current-context: x\ncontexts:\n- name: x\n  context: {{cluster: c, user: u}}\n\
         clusters:\n- name: c\n  cluster: {{{cluster}}}\nusers:\n- name: u\n  user: {{{user}}}\n"
    )
}

fn at(host: &str) -> String {
    file(&format!("server: 'https://{host}'"), "")
}

#[test]
fn a_path_beats_the_variable_which_beats_the_home_file_which_beats_the_pod() {
    let mut machine = Machine::new();
    let error = machine.infer().unwrap_err();
    assert!(error.message().starts_with("no cluster is configured: "), "{error}");
    machine.enter_pod("2001:db8::1", 443);
    assert_eq!(machine.infer().unwrap().server(), "https://[2001:db8::1]:443");
    machine.write(".kube/config", "# nothing yet\n");
    assert_eq!(machine.infer().unwrap().context(), None);
    machine.write(".kube/config", at("home.test"));
    machine.set("KUBECONFIG", "");
    assert_eq!(machine.infer().unwrap().server(), "https://home.test");
    machine.set("KUBECONFIG", machine.write("listed", at("listed.test")));
    assert_eq!(machine.infer().unwrap().server(), "https://listed.test");
    let given = Kubeconfig::new().path(machine.write("given", at("given.test")));
    assert_eq!(machine.load(given).unwrap().server(), "https://given.test");
    let absent = machine.load(Kubeconfig::new().path(machine.dir.path().join("absent")));
    assert!(absent.unwrap_err().message().contains("absent: cannot be read: "));
}

#[test]
fn the_first_file_to_define_a_name_supplies_the_whole_entry_and_its_folder() {
    let mut machine = Machine::new();
    let first = machine.write("a/config", "users: [{name: u, user: {tokenFile: token}}]");
    let second = machine.write("b/config", file("server: 'https://b.test'", "as: other"));
    let third = machine.write("c/config", at("c.test").replace("context: x", "context: unknown"));
    let token = machine.write("a/token", "t");
    let absent = machine.dir.path().join("absent");
    let list = [&first, &PathBuf::new(), &absent, &second, &first, &third];
    machine.set("KUBECONFIG", std::env::join_paths(list).unwrap());
    let config = machine.infer().unwrap();
    assert_eq!((config.server(), config.context()), ("https://b.test", Some("x")));
    assert_eq!((config.token_file, config.impersonation.is_none()), (Some(token), true));
}

#[test]
fn the_namespace_is_the_override_then_the_contexts_then_the_pods_then_default() {
    let mut machine = Machine::new();
    machine.write(".kube/config", at("k.test"));
    assert_eq!(machine.infer().unwrap().namespace(), "default");
    machine.enter_pod("192.0.2.1", 443);
    assert_eq!(machine.infer().unwrap().namespace(), "pods-own");
    machine.set("POD_NAMESPACE", "from-variable");
    assert_eq!(machine.infer().unwrap().namespace(), "from-variable");
    machine.write(".kube/config", at("k.test").replace("user: u", "namespace: shop"));
    assert_eq!(machine.infer().unwrap().namespace(), "shop");
    assert_eq!(machine.load(Kubeconfig::new().namespace("given")).unwrap().namespace(), "given");
}

#[tokio::test]
async fn a_pod_logs_in_with_its_service_account_and_follows_its_token() {
    let (mut machine, server) = (Machine::new(), Server::https().await);
    machine.enter_pod("127.0.0.1", server.port);
    machine.write("pod/ca.crt", server.authority.pem());
    let client = Client::new(machine.infer().unwrap()).unwrap();
    server.demand("rotated");
    machine.write("pod/token", "rotated");
    get(&client).await.unwrap();
    assert_eq!(server.logins(), ["Bearer of-pod", "Bearer rotated"]);
}

#[test]
fn a_file_loads_however_it_was_saved() {
    let machine = Machine::new();
    let yaml = file("server: 'https://k.test'", "token: é");
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{yaml}").encode_utf16().flat_map(unit).collect()
    };
    let json = r#"{"current-context":"x","contexts":[{"name":"x","context":{"cluster":"c","user":"u"}}],
        "clusters":[{"name":"c","cluster":{"server":"https:\/\/k.test"}}],"note":"\ud83d\ude00",
        "users":[{"name":"u","user":{"token":"\u00e9"}}]}"#;
    let forms: [Vec<u8>; 12] = [
        format!("\u{feff}{yaml}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        yaml.replace('\n', "\r\n").into(),
        format!("%YAML 1.1\n---\n{yaml}...\n").into(),
        format!("{yaml}---\n").into(),
        format!("{yaml}---\ncurrent-context: other\n").into(),
        format!("current-context: other\n{yaml}").into(),
        format!("base: &b {{token: é}}\n{}", yaml.replace("token: é", "<<: *b")).into(),
        format!("{yaml}preferences: {{1: 0123, true: 2001-01-01}}").into(),
        json.into(),
        json.replace(',', ",\r\n\t").replace("\":", "\":\t").into(),
    ];
    for form in forms {
        machine.write(".kube/config", &form);
        let shown = String::from_utf8_lossy(&form);
        let config = machine.infer().unwrap_or_else(|error| panic!("{error} for {shown}"));
        assert_eq!((config.server(), config.token.as_deref()), ("https://k.test", Some("é")));
    }
}

#[test]
fn a_name_that_only_looks_like_a_number_keeps_its_spelling() {
    let machine = Machine::new();
    let content = at("k.test").replace("user: u", "namespace: 12e4567").replace(": x", ": 1e999");
    machine.write(".kube/config", format!("# é\n{content}"));
    let config = machine.infer().unwrap();
    assert_eq!((config.context(), config.namespace()), (Some("1e999"), "12e4567"));
}

#[test]
fn a_huge_deep_or_self_expanding_file_is_refused() {
    let machine = Machine::new();
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb = format!("a0: &a0 [x]\n{}", (1..30).map(level).collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(40_000));
    for content in [bomb, wide, format!("a: {}{}", "[".repeat(100), "]".repeat(100))] {
        let why = machine.refusal(content);
        assert!(why.starts_with("is too large or too deep"), "{why}");
    }
    assert!(machine.refusal("[".repeat(1 << 20)).contains("(line 1, column "));
    assert_eq!(machine.refusal(vec![b'#'; 17 << 20]), "cannot be read: it is larger than 16 MiB");
}

#[test]
fn nested_anchors_and_merge_keys_are_refused_at_the_stated_limit() {
    // The parser keeps a copy of the innermost list for each level around it.
    let list = format!("{{k: [{}]}}", "x,".repeat(20_000));
    let anchors: String = (0..60).map(|n| format!("&a{n} {{k: ")).collect();
    for levels in [anchors, "{<<: ".repeat(60)] {
        let why = Machine::new().refusal(format!("a: {levels}{list}{}", "}".repeat(60)));
        assert!(why.contains("merge keys would add more than 16 MiB of memory"), "{why}");
    }
}

#[test]
fn a_file_with_very_many_values_comments_or_uses_of_an_anchor_loads() {
    let machine = Machine::new();
    let aliases: String = (0..2000).map(|n| format!("- {{name: u{n}, user: *b}}\n")).collect();
    for more in [
        // This is beyond the parser's default limit of 250,000 values.
        format!("- {{name: b, user: {{as-groups: [{}]}}}}", "g,".repeat(250_000)),
        format!("- {{name: b, user: &b {{token: t}}}}\n{aliases}"),
        format!("-\n{}  name: commented\n", "  # a comment\n".repeat(100)),
    ] {
        machine.write(".kube/config", at("k.test") + &more);
        assert_eq!(machine.infer().unwrap().server(), "https://k.test");
    }
}

#[test]
fn a_file_with_too_many_values_is_refused_for_that_and_not_for_aliases() {
    let why = Machine::new().refusal(format!("a:\n{}", "- {}\n".repeat(420_000)));
    assert!(why.contains("values would take more than 256 MiB") && !why.contains("alias"), "{why}");
}

#[test]
fn a_refusal_names_the_entry_and_the_field_but_no_secret() {
    let machine = Machine::new();
    let (one, two) = (Authority::new("a").issue("one"), Authority::new("a").issue("two"));
    machine.write(".kube/crt", one.chain);
    machine.write(".kube/key", two.key);
    let user = |user: &str| file("server: 'https://k.test'", user);
    let exec = "apiVersion: client.authentication.k8s.io/v1, command: a";
    for (content, start) in [
        (file("", ""), r#"cluster "c": server: is missing"#),
        (
            file("server: 'https://me:secret@k.test:x'", ""),
            r#"cluster "c": server: "https://k.test:x""#,
        ),
        (file("server: 'ftp://k.test'", ""), r#"cluster "c": server: "#),
        (file("server: k.test, proxy-url: 'me:secret@p'", ""), r#"cluster "c": proxy-url: "p" is"#),
        (
            file("server: 'https://k', tls-server-name: a/b", ""),
            r#"cluster "c": tls-server-name: "#,
        ),
        (user("token: [secret]"), r#"user "u": token: must be text"#),
        (user(r#"token: "secret\nx""#), r#"user "u": token: holds a line break"#),
        (user("token: *secret"), "is not valid YAML or JSON"),
        (user("token: !!int secret"), ""),
        (user("token: 'secret"), "is not valid YAML or JSON"),
        (
            user("client-certificate: crt, client-key-data: secret!"),
            r#"user "u": client-key-data: "#,
        ),
        (
            user("client-certificate: crt, client-key: LS0tLS1CRUdJTsecret"),
            r#"user "u": client-key: must be a path"#,
        ),
        (user("client-certificate: crt, client-key: key"), r#"user "u": client-key: "#),
        (user(r#"as: "a\nb""#), r#"user "u": as: holds a line break"#),
        (
            user(&format!("exec: {{{exec}, args: secret, interactiveMode: Never}}")),
            r#"user "u": exec.args: "#,
        ),
        (user("auth-provider: {name: oidc}"), r#"user "u": auth-provider.config.id-token: "#),
        (
            at("k").replace("cluster: c,", "cluster: d,"),
            r#"context "x": cluster: there is no cluster "d""#,
        ),
        (
            at("k").replace("current-context: x", ""),
            r#"current-context: is not set (the contexts are "x")"#,
        ),
        ("secret".to_owned(), "holds text, not a mapping"),
    ] {
        let why = machine.refusal(&content);
        assert!(why.starts_with(start) && !why.contains("secret"), "{why}\nfor {content}");
    }
}

#[test]
fn debug_shows_no_secret() {
    let config = Config::in_environment("https://me:secret@k.test".into(), &Environment::default())
        .with_proxy("http://me:secret@p.test")
        .with_client_certificate_pem("chain", "secret");
    for config in [config.clone().with_token("secret"), config.with_basic_auth("me", "secret")] {
        let text = format!("{config:?}");
        assert!(text.contains("https://k.test") && !text.contains("secret"), "{text}");
    }
}

#[test]
fn impersonating_nobody_is_refused_rather_than_ignored() {
    let config = Config::in_environment("http://k.test".into(), &Environment::default());
    let error = config.with_impersonation(Impersonation::new("")).checked().unwrap_err();
    assert_eq!(error.message(), "as: is empty");
}

#[test]
fn a_token_in_place_of_its_files_path_is_not_repeated() {
    let refusal = |path| {
        let config = Config::new("https://a.test").with_token_file(path);
        Client::new(config).err().unwrap().to_string()
    };
    for token in ["eyJhbGciOiJSUzI1NiJ9.e30.c2ln", "abcdef.0123456789abcdef"] {
        let error = refusal(token);
        assert!(error.ends_with("a token itself goes in `token`"), "{error}");
        assert!(!error.contains(token), "{error}");
    }
    assert!(refusal("/no/such/token-2").contains("tokenFile: /no/such/token-2: "));
}
