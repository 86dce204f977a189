//! Kubeconfigs that kubectl refuses, and servers that it does not trust.

use serde_json::json;

use super::case::{Case, check};
use super::certificates::{self, Pair};
use super::front::{self, Role};
use super::world::{V1, World, base64, plugin};

#[tokio::test]
async fn what_kubectl_refuses_is_refused_with_the_file_the_entry_and_the_field() {
    let world = &World::new().await;
    let case = |name| Case::new(name, world);
    let pair = certificates::client(world, &rcgen::PKCS_ECDSA_P256_SHA256);
    let stranger = certificates::self_signed();
    let good = || plugin(V1, json!({"token": world.token}));
    let exec = |name, field: &str, value| {
        let mut exec = good();
        exec[field] = value;
        case(name).user(json!({"exec": exec}))
    };
    let ca = "certificate-authority-data";
    let cases = vec![
        case("a missing file").flags("../absent", "", "").fails("absent: cannot be read"),
        case("broken YAML").file("config", "users: [\n").fails("config: is not valid YAML or JSON"),
        case("a broken second file")
            .file("second", "\t- {")
            .variable("KUBECONFIG", "@/config:@/second")
            .fails("second: is not valid YAML or JSON"),
        case("another kind").edit(|d| d["kind"] = "Pod".into()).fails("config: kind: "),
        case("a mapping for a list")
            .edit(|d| d["users"] = json!({"u": {}}))
            .fails("config: users: "),
        case("a name used twice")
            .edit(|d| d["users"] = json!([d["users"][0], d["users"][0]]))
            .fails(r#"config: users: the name "u" is used twice"#),
        case("an unknown context")
            .flags("", "y", "")
            .fails(r#"config: context: there is no context "y""#),
        case("a stale current context")
            .edit(|d| d["current-context"] = "y".into())
            .fails("config: current-context: "),
        case("a CA twice")
            .cluster_field("certificate-authority", "ca")
            .file("ca", world.ca.clone())
            .fails(r#"config: cluster "c": certificate-authority: "#),
        case("a missing CA file")
            .cluster(json!({"server": world.url(), "certificate-authority": "absent"}))
            .fails(r#"config: cluster "c": certificate-authority: "#),
        case("PEM without base64")
            .cluster_field(ca, &*world.ca)
            .fails(r#"config: cluster "c": certificate-authority-data: is not base64"#),
        case("base64 twice")
            .cluster_field(ca, base64(base64(&world.ca)))
            .fails(r#"config: cluster "c": certificate-authority-data: holds no PEM"#),
        case("a CA and no verification")
            .cluster_field("insecure-skip-tls-verify", true)
            .fails(r#"config: cluster "c": insecure-skip-tls-verify: "#),
        case("a quoted boolean")
            .cluster_field("insecure-skip-tls-verify", "false")
            .fails(r#"config: cluster "c": insecure-skip-tls-verify: must be true or false"#),
        case("an FTP proxy")
            .cluster_field("proxy-url", format!("ftp://{}", world.closed_address()))
            .fails(r#"config: cluster "c": proxy-url: "#),
        case("a token and a password")
            .user_field("username", "me")
            .fails(r#"config: user "u": token: cannot be set together"#),
        case("a missing token file")
            .user(json!({"tokenFile": "absent"}))
            .fails(r#"config: user "u": tokenFile: "#),
        case("a certificate with no key")
            .user(json!({"client-certificate-data": base64(&pair.chain)}))
            .fails(r#"config: user "u": client-key: "#),
        case("another certificate's key")
            .user(Pair { key: stranger.key, ..pair.clone() }.user())
            .fails(r#"config: user "u": client-key-data: does not belong"#),
        case("an encrypted key")
            .user(
                Pair {
                    key: pair.key.replace("PRIVATE", "ENCRYPTED PRIVATE").replace("MI", "AA"),
                    ..pair
                }
                .user(),
            )
            .fails(r#"config: user "u": client-key-data: is encrypted"#),
        case("groups with no user")
            .user_field("as-groups", json!(["system:masters"]))
            .fails(r#"config: user "u": as: "#),
        case("a removed provider").user(json!({"auth-provider": {"name": "gcp"}})).fails(
            r#"config: user "u": auth-provider.name: Kubernetes has no "gcp" provider: move to"#,
        ),
        case("a plugin and a provider")
            .user(json!({"exec": good(), "auth-provider": {"name": "oidc"}}))
            .fails(r#"config: user "u": exec: "#),
        exec("no command", "command", json!("")).fails(r#"config: user "u": exec.command: "#),
        exec("v1alpha1", "apiVersion", json!(format!("{V1}alpha1")))
            .fails(r#"config: user "u": exec.apiVersion: "#),
        exec("v1 with no mode", "interactiveMode", json!(null))
            .fails(r#"config: user "u": exec.interactiveMode: "#),
        exec("a nameless variable", "env", json!([{"value": "a"}]))
            .fails(r#"config: user "u": exec.env[0].name: "#),
        exec("no terminal", "interactiveMode", json!("Always")).fails("no terminal"),
        exec("a missing plugin", "command", json!("./absent")).fails("is not installed"),
        exec("a failing plugin", "command", json!("false")).fails("exec plugin false: failed"),
    ];
    check(world, cases).await;
}

#[tokio::test]
async fn a_wrong_ca_name_date_or_login_is_refused_as_by_kubectl() {
    let world = &World::new().await;
    let case = |name| Case::new(name, world);
    let (_proxy, plain) = world.kubectl_proxy("/").await;
    let behind = async |name, year| {
        let pair = certificates::serving(world, name, year);
        format!("https://{}", front::start(Role::Gateway(|_, _| true), Some(&pair), plain).await)
    };
    let stranger = certificates::self_signed();
    let cases = vec![
        case("the front end as it should be")
            .cluster_field("server", behind("127.0.0.1", 3000).await),
        case("a wrong CA, though the system has the right one")
            .cluster_field("certificate-authority-data", base64(&stranger.chain))
            .file("roots", world.ca.clone())
            .variable("SSL_CERT_FILE", "@/roots")
            .fails("unknown authority"),
        case("no CA")
            .cluster(json!({"server": world.url()}))
            .file("roots", stranger.chain.clone())
            .variable("SSL_CERT_FILE", "@/roots")
            .fails("unknown authority"),
        case("a wrong host name")
            .cluster_field("server", behind("front.test", 3000).await)
            .fails("not valid for name"),
        case("a wrong tls-server-name")
            .cluster_field("tls-server-name", "other.test")
            .fails("not valid for name"),
        case("an expired certificate")
            .cluster_field("server", behind("127.0.0.1", 2001).await)
            .fails("expired"),
        case("a wrong token").user(json!({"token": "bad"})).fails("HTTP 401"),
        case("a stranger's certificate").user(stranger.user()).fails("HTTP 401"),
        case("impersonation drops our own rights")
            .user_field("as", "nobody")
            .fails(r#"User "nobody""#),
    ];
    check(world, cases).await;
}
