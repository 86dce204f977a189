//! Certificates that kubectl accepts and rustls does not always: on a real server, each either
//! connects or is refused in one plain line.
//!
//! Each file in `unusual/` holds a test CA, a leaf for `NAME.test` in the group `system:masters`,
//! and the leaf's key. They were made with `openssl ca`, as `ring` cannot make them, and they
//! expire at the end of the year 9999.

use std::fs;

use informer_http::{Config, Error, ErrorKind, Resource};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType, IsCa, KeyPair,
};
use serde::de::IgnoredAny;
use tokio::process::Command;

use crate::rig::{Options, PrivateServer, Server, kubectl};

/// All three are PEM.
struct Sample {
    name: &'static str,
    ca: String,
    chain: String,
    key: String,
}

fn from_file(name: &'static str, pem: &str) -> Sample {
    let mut blocks = pem.split_inclusive("-----END CERTIFICATE-----\n").map(str::to_owned);
    let [ca, chain, key] = [(); 3].map(|()| blocks.next().unwrap());
    Sample { name, ca, chain, key }
}

/// A root, an intermediate and a leaf. The one at `level` has a critical `certificatePolicies`.
fn with_critical_policies(name: &'static str, level: usize) -> Sample {
    let [root, middle, leaf] = [0, 1, 2].map(|at| {
        let mut params = CertificateParams::new([format!("{name}.test")]).unwrap();
        params.distinguished_name.push(DnType::CommonName, format!("{name} {at}"));
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        if at < 2 {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        let any_policy = b"\x30\x08\x30\x06\x06\x04\x55\x1d\x20\x00".to_vec();
        let mut policies = CustomExtension::from_oid_content(&[2, 5, 29, 32], any_policy);
        policies.set_criticality(at == level);
        params.custom_extensions.push(policies);
        params
    });
    let key = || KeyPair::generate().unwrap();
    let root = CertifiedIssuer::self_signed(root, key()).unwrap();
    let (middle, key) = (CertifiedIssuer::signed_by(middle, key(), &root).unwrap(), key());
    let chain = leaf.signed_by(&key, &middle).unwrap().pem() + &middle.pem();
    Sample { name, ca: root.pem(), chain, key: key.serialize_pem() }
}

async fn read_namespace(config: Config) -> Result<(), Error> {
    let namespaces = Resource::<IgnoredAny>::new("v1", "namespaces").cluster_scoped();
    config.connect().await?.writer(namespaces, "test").get("default").await.map(drop)
}

#[tokio::test]
async fn an_unusual_certificate_connects_or_is_refused_in_one_line_with_the_remedy() {
    // Each sample has what its error must say as the server's certificate, and as the client's.
    let feature = (!cfg!(feature = "aws-lc-rs")).then_some("the aws-lc-rs feature");
    let critical = Some("reissue it with that extension not marked critical");
    let samples = [
        (from_file("p256-sha512", include_str!("unusual/p256-sha512.pem")), feature, None),
        (from_file("p384-sha512", include_str!("unusual/p384-sha512.pem")), feature, None),
        (from_file("p521-ca", include_str!("unusual/p521-ca.pem")), feature, None),
        (from_file("p521-leaf", include_str!("unusual/p521-leaf.pem")), feature, feature),
        (with_critical_policies("policy-root", 0), None, None),
        (with_critical_policies("policy-middle", 1), critical, None),
        (with_critical_policies("policy-leaf", 2), critical, None),
    ];
    let dir = Server::cached().scratch_dir();
    let write = |name: &str, text: &str| {
        fs::write(dir.join(name), text).unwrap();
        dir.join(name).display().to_string()
    };
    let cas = write("cas", &samples.iter().map(|(sample, ..)| &*sample.ca).collect::<String>());
    let mut options = Options::default().flag(format!("--client-ca-file={cas}"));
    for (Sample { name, chain, key, .. }, ..) in &samples {
        let file = write(name, &format!("{chain}{key}"));
        options = options.flag(format!("--tls-sni-cert-key={file},{file}:{name}.test"));
    }
    let server = PrivateServer::start(options).await;
    let (access, token) = (server.access(), server.access().admin().token);

    for (Sample { name, ca, chain, key }, as_server, as_client) in &samples {
        let oracle = Command::new(kubectl())
            .args(["get", "--raw=/api/v1/namespaces/default", "--server", &access.url()])
            .args([
                format!("--certificate-authority={cas}"),
                format!("--tls-server-name={name}.test"),
            ])
            .args([format!("--client-certificate={name}"), format!("--client-key={name}")])
            .env_clear()
            .current_dir(&dir)
            .output();
        let oracle = oracle.await.unwrap();
        assert!(oracle.status.success(), "{name}: {oracle:?}");

        let config = Config::new(access.url()).with_ca_file(access.ca_file());
        let serving =
            config.clone().with_token(&token).with_tls_server_name(format!("{name}.test"));
        for (config, remedy) in [
            (serving.clone().with_ca_pem(&**ca), as_server),
            (config.with_client_certificate_pem(&**chain, &**key), as_client),
        ] {
            match (read_namespace(config).await, remedy) {
                (Ok(()), None) => {}
                (Err(error), Some(remedy)) => assert_plain(&error, remedy),
                (outcome, _) => panic!("{name}: wanted {remedy:?}, got {outcome:?}"),
            }
        }
        // A leaf that is itself trusted needs no signature to be checked.
        if name.ends_with("sha512") {
            read_namespace(serving.with_ca_pem(format!("{ca}{chain}"))).await.unwrap();
        }
    }
}

fn assert_plain(error: &Error, remedy: &str) {
    assert!(matches!(error.kind(), ErrorKind::Refused | ErrorKind::Invalid), "{error:?}");
    assert!(error.message().contains(remedy) && error.message().len() < 300, "{error}");
    // A program may print the whole chain of causes.
    let first: &dyn std::error::Error = error;
    for cause in std::iter::successors(Some(first), |cause| cause.source()) {
        assert!(!cause.to_string().contains(['{', '[', '\n']), "{cause}");
    }
}
