//! Certificates and keys in the forms that installers and openssl produce.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, Issuer, KeyPair,
    SignatureAlgorithm, SigningKey as _,
};
use serde_json::{Value, json};

use super::world::{World, base64};

/// Both are PEM.
#[derive(Clone)]
pub(super) struct Pair {
    pub(super) chain: String,
    pub(super) key: String,
}

impl Pair {
    /// A kubeconfig's user.
    pub(super) fn user(&self) -> Value {
        json!({"client-certificate-data": base64(&self.chain), "client-key-data": base64(&self.key)})
    }
}

const P256_OID: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";

fn issuer(world: &World) -> Issuer<'static, KeyPair> {
    world.server.access().issuer().unwrap()
}

fn sign(params: CertificateParams, key: &KeyPair, issuer: &Issuer<'_, KeyPair>) -> Pair {
    Pair { chain: params.signed_by(key, issuer).unwrap().pem(), key: key.serialize_pem() }
}

fn admin() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    params
}

fn authority(mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name.push(DnType::CommonName, "another authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub(super) fn client(world: &World, algorithm: &'static SignatureAlgorithm) -> Pair {
    sign(admin(), &KeyPair::generate_for(algorithm).unwrap(), &issuer(world))
}

/// The same RSA key as PKCS#8 and as PKCS#1.
pub(super) fn rsa_clients(world: &World) -> [Pair; 2] {
    let key = KeyPair::from_pem(include_str!("rsa-test-key.pem")).unwrap();
    let pkcs8 = sign(admin(), &key, &issuer(world));
    let pkcs1 = pem("RSA PRIVATE KEY", content(items(key.serialized_der())[2]));
    [pkcs8.clone(), Pair { key: pkcs1, ..pkcs8 }]
}

/// A SEC1 key as k3s writes it, and as `openssl ecparam -genkey` does, with its parameters first.
pub(super) fn sec1_clients(world: &World) -> [Pair; 2] {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let pkcs8 = sign(admin(), &key, &issuer(world));
    let parts = items(content(items(key.serialized_der())[2]));
    let named = der(0x30, &[parts[0], parts[1], &der(0xa0, P256_OID), parts[2]].concat());
    let sec1 = pem("EC PRIVATE KEY", &named);
    [sec1.clone(), pem("EC PARAMETERS", P256_OID) + &sec1].map(|key| Pair { key, ..pkcs8.clone() })
}

/// X.509 version 1, which is version 3 less the version field and the extensions.
pub(super) fn v1_client(world: &World) -> Pair {
    let (key, issuer) = (KeyPair::generate().unwrap(), issuer(world));
    let v3 = admin().signed_by(&key, &issuer).unwrap();
    let parts = items(v3.der());
    let signed = der(0x30, &items(parts[0])[1..7].concat());
    let signature = der(0x03, &[vec![0], issuer.key().sign(&signed).unwrap()].concat());
    let v1 = der(0x30, &[&signed, parts[1], &signature].concat());
    Pair { chain: pem("CERTIFICATE", &v1), key: key.serialize_pem() }
}

/// A leaf and the intermediate that signed it, which the server does not know.
pub(super) fn chained_client(world: &World) -> Pair {
    let (params, key) = (authority(CertificateParams::default()), KeyPair::generate().unwrap());
    let middle = CertifiedIssuer::signed_by(params, key, &issuer(world)).unwrap();
    let leaf = sign(admin(), &KeyPair::generate().unwrap(), &middle);
    Pair { chain: leaf.chain + &middle.pem(), ..leaf }
}

pub(super) fn serving(world: &World, name: &str, last_year: i32) -> Pair {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    sign(params, &KeyPair::generate().unwrap(), &issuer(world))
}

/// For 127.0.0.1 and marked as a CA, as `openssl req -x509` makes them.
pub(super) fn self_signed() -> Pair {
    let params = authority(CertificateParams::new(["127.0.0.1".to_owned()]).unwrap());
    let key = KeyPair::generate().unwrap();
    Pair { chain: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
}

pub(super) fn wrapped(text: &str) -> String {
    text.as_bytes().chunks(64).map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}-----END {label}-----\n", wrapped(&base64(der)))
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

/// Where the content of the first DER value starts and ends.
fn span(der: &[u8]) -> std::ops::Range<usize> {
    let (start, length) = match der[1] {
        0x81 => (3, der[2].into()),
        0x82 => (4, u16::from_be_bytes([der[2], der[3]]).into()),
        short => (2, usize::from(short)),
    };
    start..start + length
}

fn content(der: &[u8]) -> &[u8] {
    &der[span(der)]
}

/// The values in a DER sequence.
fn items(sequence: &[u8]) -> Vec<&[u8]> {
    let (mut rest, mut items) = (content(sequence), Vec::new());
    while !rest.is_empty() {
        let item;
        (item, rest) = rest.split_at(span(rest).end);
        items.push(item);
    }
    items
}
