//! Kubeconfigs that kubectl accepts. Where two settings compete, the loser would not work.

use serde_json::{Value, json};

use super::case::{Case, check};
use super::certificates::{self, Pair, wrapped};
use super::front::{self, Admit, Role};
use super::world::{V1, World, base64, plugin};

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

#[tokio::test]
async fn files_are_found_merged_and_read_as_kubectl_does() {
    let world = &World::new().await;
    let case = |name| Case::new(name, world);
    let World { token, namespace, other_namespace, .. } = world;
    let (url, ca) = (world.url(), base64(&world.ca));
    let yaml = format!(
        "apiVersion: v1\nclusters:\n- cluster:\n    certificate-authority-data: {ca}\n    \
         server: {url}\n  name: c\ncontexts:\n- context:\n    cluster: c\n    \
         namespace: {namespace}\n    user: u\n  name: arn:aws:eks:eu/é\n\
         current-context: arn:aws:eks:eu/é\nkind: Config\npreferences: {{}}\n\
         users:\n- name: u\n  user:\n    token: {token}\n"
    );
    let utf16 = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let block = format!("|\n      {}", wrapped(&ca).trim_end().replace('\n', "\n      "));
    let merged = yaml.replace(&format!("token: {token}"), "<<: *login");
    let yes = format!("certificate-authority-data: {ca}");
    let second = json!({"cluster": "c", "user": "u", "namespace": other_namespace});
    let two = |name| {
        case(name).edit(|d| push(&mut d["contexts"], json!({"name": "y", "context": second})))
    };
    let bad = || json!({"token": "bad"});
    let cases = vec![
        case("JSON"),
        case("YAML").file("config", yaml.clone()),
        case("byte order mark").file("config", format!("\u{feff}{yaml}")),
        case("UTF-16 with CRLF").file("config", utf16),
        case("comments and markers").file("config", format!("# mine\n---\n{yaml}---\n")),
        case("a second document").file("config", format!("{yaml}---\ncurrent-context: no\n")),
        case("a repeated key").file("config", format!("current-context: no\n{yaml}")),
        case("a commit for a name").file("config", yaml.replace("arn:aws:eks:eu/é", "12e4567")),
        case("wrapped base64").file("config", yaml.replace(&ca, &block)),
        case("a merge key").file("config", format!("login: &login {{token: {token}}}\n{merged}")),
        case("yes for true").file("config", yaml.replace(&yes, "insecure-skip-tls-verify: yes")),
        case("no kind")
            .file("config", yaml.replace("kind: Config\n", "").replace("apiVersion: v1\n", "")),
        case("unknown fields, nulls and empty text")
            .cluster_field("colour", "red")
            .cluster_field("extensions", Value::Null)
            .cluster_field("certificate-authority", "")
            .user_field("exec", Value::Null),
        case("broken entries that are not chosen").edit(|d| {
            push(&mut d["contexts"], json!({"name": "y", "context": {"cluster": "gone"}}));
            push(&mut d["users"], json!({"name": "v", "user": {"client-certificate": "gone"}}));
        }),
        case("the home folder").saved_as(".kube/config").user(bad()).variable("KUBECONFIG", ""),
        case("an explicit path").saved_as("given").user(bad()).flags("../given", "", ""),
        case("the first file wins")
            .saved_as("first")
            .user(bad())
            .edit(|d| d["current-context"] = "no".into())
            .file("empty", "")
            .variable("KUBECONFIG", "@/absent::@/empty:@/first:@/config:@/first"),
        case("paths start from the file that has the entry")
            .edit(|d| d["users"] = Value::Null)
            .file("sub/users", "users: [{name: u, user: {tokenFile: token}}]")
            .file("sub/token", token.clone())
            .variable("KUBECONFIG", "../config:../sub/users"),
        two("another context").flags("", "y", "").sees("there"),
        two("no current context").edit(|d| d["current-context"] = "".into()).flags("", "x", ""),
        case("another namespace").flags("", "", other_namespace).sees("there"),
    ];
    check(world, cases).await;
}

#[tokio::test]
async fn every_kind_of_credential_logs_in_as_with_kubectl() {
    let world = &World::new().await;
    let case = |name| Case::new(name, world);
    let token = &world.token;
    let pair = certificates::client(world, &rcgen::PKCS_ECDSA_P256_SHA256);
    let [rsa8, rsa1] = certificates::rsa_clients(world);
    let [sec1, with_parameters] = certificates::sec1_clients(world);
    let deputy = world.server.fresh_user();
    for resource in ["users", "groups", "uids.authentication.k8s.io"] {
        world.server.admin().grant(&deputy, None, &["impersonate"], resource).await;
    }
    let good =
        || plugin(V1, json!({"token": token, "expirationTimestamp": "2999-01-01T00:00:00+01:00"}));
    let mut with_own_path = good();
    with_own_path["env"] = json!([{"name": "PATH", "value": "/no/such/folder"}]);
    let bad = || plugin(V1, json!({"token": "bad"}));
    let script = r#"#!/bin/sh
        case $KUBERNETES_EXEC_INFO in *"$WANTED"*) ;; *) exit 1 ;; esac
        echo logging in >&2
        printf '{"apiVersion":"%s","kind":"ExecCredential","status":{"token":"%s"}}' $API $TOKEN"#;
    let scripted = |name, api: &str, wanted: &str, cluster_info: bool| {
        let variables = [("API", api), ("TOKEN", token), ("WANTED", wanted)];
        let variables = variables.map(|(name, value)| json!({"name": name, "value": value}));
        case(name).file("bin/login", script).user(json!({"exec": {
            "apiVersion": api, "command": "bin/login", "args": null, "env": variables,
            "interactiveMode": (api == V1).then_some("IfAvailable"),
            "provideClusterInfo": cluster_info,
        }}))
    };
    let server = format!(r#""server":"{}""#, world.url());
    let oidc = json!({"id-token": id_token(), "client-id": "a", "idp-issuer-url": world.url()});
    let (_proxy, plain) = world.kubectl_proxy("/").await;
    let serving = certificates::serving(world, "127.0.0.1", 3000);
    let gateway = async |admit: Admit| {
        format!("https://{}", front::start(Role::Gateway(admit), Some(&serving), plain).await)
    };
    let basic = gateway(|_, head| head.contains(&format!("Basic {}", base64("me:p w")))).await;
    let cases = vec![
        case("a token file").user(json!({"tokenFile": "t"})).file("t", format!("{token}\r\n")),
        case("a token file beats a token").user(json!({"tokenFile": "t", "token": "bad"})).file("t", token.clone()),
        case("a password").cluster_field("server", &*basic).user(json!({"username": "me", "password": "p w"})),
        case("a stored id-token")
            .cluster_field("server", gateway(|_, head| head.contains(&id_token())).await)
            .user(json!({"auth-provider": {"name": "oidc", "config": oidc}})),
        case("P-256 as PKCS#8").user(pair.user()),
        case("P-384").user(certificates::client(world, &rcgen::PKCS_ECDSA_P384_SHA384).user()),
        case("Ed25519").user(certificates::client(world, &rcgen::PKCS_ED25519).user()),
        case("RSA as PKCS#8").user(rsa8.user()),
        case("RSA as PKCS#1").user(rsa1.user()),
        case("SEC1").user(sec1.user()),
        case("SEC1 after EC PARAMETERS").user(with_parameters.user()),
        case("X.509 version 1").user(certificates::v1_client(world).user()),
        case("a chain").user(certificates::chained_client(world).user()),
        case("an empty token beside a certificate").user(pair.user()).user_field("token", ""),
        case("a certificate beats a token").user(pair.user()).user_field("token", &*deputy.token),
        case("certificate and key in one file with CRLF")
            .user(json!({"client-certificate": "pki/both", "client-key": "./pki/both"}))
            .file("pki/both", format!("Bag Attributes\n{}{}", pair.key, pair.chain).replace('\n', "\r\n")),
        case("a key with no certificate").user_field("client-key-data", base64(&pair.key)),
        case("impersonation").user(
            json!({"token": deputy.token, "as": "zoë", "as-uid": "7", "as-groups": ["a", "system:masters"]}),
        ),
        case("impersonation with extras")
            .user_field("as", "zoë")
            .user_field("as-groups", json!(["system:masters"]))
            .user_field("as-user-extra", json!({"a.test/scope": ["x", "y"]})),
        case("a plugin in PATH").user(json!({"exec": good()})),
        case("a plugin that is not in its own PATH").user(json!({"exec": with_own_path})),
        case("a token that never expires").user(json!({"exec": plugin(V1, json!({
            "token": token, "expirationTimestamp": "9999-12-31T23:59:59Z",
        }))})),
        case("a plugin's certificate").user(json!({"exec": plugin(V1, json!({
            "clientCertificateData": sec1.chain, "clientKeyData": sec1.key,
        }))})),
        scripted("a v1beta1 plugin beside the file", &V1.replace("v1", "v1beta1"), r#""interactive":false"#, false),
        scripted("a plugin that needs the cluster", V1, &server, true),
        case("a token turns the plugin off").user_field("exec", bad()),
        case("a certificate turns the plugin off").user(pair.user()).user_field("exec", json!({
            "apiVersion": V1, "command": "false", "interactiveMode": "Never",
        })),
    ];
    check(world, cases).await;
}

/// Unsigned, and far from its expiry, so that kubectl does not try to refresh it.
fn id_token() -> String {
    format!("e30.{}.c2ln", base64(r#"{"exp":32000000000}"#).trim_end_matches('='))
}

#[tokio::test]
async fn every_way_to_the_server_leads_there_as_with_kubectl() {
    let world = &World::new().await;
    let case = |name| Case::new(name, world);
    let (url, port) = (world.url(), world.server.access().port());
    let (_plain, plain) = world.kubectl_proxy("/").await;
    let (_prefixed, prefixed) = world.kubectl_proxy("/k8s/clusters/c-1/").await;
    let any: Admit = |_, _| true;
    let serving = certificates::serving(world, "127.0.0.1", 3000);
    let stranger = certificates::self_signed();
    let gateway = async |admit, pair: &Pair, to| {
        format!("https://{}", front::start(Role::Gateway(admit), Some(pair), to).await)
    };
    let rancher = gateway(any, &serving, prefixed).await + "/k8s/clusters/c-1";
    let named = certificates::serving(world, "front.test", 3000);
    let teleport = gateway(|sni, _| sni == Some("front.test"), &named, plain).await;
    let no_login = Role::Gateway(|_, head| !head.to_lowercase().contains("authorization"));
    let no_login = front::start(no_login, None, plain).await;
    let connect = front::start(Role::Connect(any), None, port).await;
    let guarded = Role::Connect(|_, head| head.contains(&base64("me:p@ss")));
    let guarded = front::start(guarded, None, port).await;
    let secure = front::start(Role::Connect(any), Some(&serving), port).await;
    let socks = front::start(Role::Socks5, None, port).await;
    let closed = world.closed_address();
    // Only a proxy can reach the server by this address.
    let proxied = |name, proxy: String| {
        case(name)
            .cluster_field("server", format!("https://{closed}"))
            .cluster_field("proxy-url", proxy)
    };
    let cases = vec![
        case("a CA file")
            .cluster(json!({"server": url, "certificate-authority": "pki/ca"}))
            .file("pki/ca", world.ca.clone()),
        case("a bundle with the signer last").cluster_field(
            "certificate-authority-data",
            base64(format!("# old\n{}\n# new\n{}", stranger.chain, world.ca)),
        ),
        case("the system's roots")
            .cluster(json!({"server": url}))
            .file("roots", world.ca.clone())
            .variable("SSL_CERT_FILE", "@/roots"),
        case("a self-signed server").cluster(json!({
            "server": gateway(any, &stranger, plain).await,
            "certificate-authority-data": base64(&stranger.chain),
        })),
        case("no verification").cluster(json!({"server": url, "insecure-skip-tls-verify": true})),
        case("a host name").cluster_field("server", format!("https://localhost:{port}/")),
        case("no compression").cluster_field("disable-compression", true),
        case("tls-server-name").cluster_field("tls-server-name", "kubernetes.test"),
        case("routing by SNI")
            .cluster_field("server", teleport)
            .cluster_field("tls-server-name", "front.test"),
        case("a path prefix").cluster_field("server", &*rancher),
        case("a path prefix with a slash").cluster_field("server", rancher + "/"),
        case("kubectl proxy and no user")
            .cluster(json!({"server": format!("http://127.0.0.1:{plain}")}))
            .edit(|d| {
                d["contexts"][0]["context"]["user"] = Value::Null;
                d["users"] = Value::Null;
            }),
        case("no scheme means http, and so no token").cluster(json!({"server": no_login})),
        proxied("an HTTP proxy", format!("http://{connect}")).variable("NO_PROXY", "*"),
        proxied("a proxy with a password", format!("http://me:p%40ss@{guarded}")),
        proxied("an HTTPS proxy", format!("https://{secure}")),
        proxied("a SOCKS5 proxy", format!("socks5://{socks}")),
        proxied("a proxy and tls-server-name", format!("http://{connect}"))
            .cluster_field("tls-server-name", "kubernetes.test"),
        proxied("a name that only the proxy knows", format!("socks5://{socks}"))
            .cluster_field("server", "https://kubernetes.test"),
        case("HTTPS_PROXY")
            .cluster_field("server", "https://kubernetes.test")
            .variable("https_proxy", connect)
            .variable("NO_PROXY", "other.test,.kubernetes.test"),
        case("loopback is not proxied")
            .variable("HTTPS_PROXY", format!("http://{closed}"))
            .variable("ALL_PROXY", format!("http://{closed}")),
    ];
    check(world, cases).await;
}
