//! How to reach a running server: its address, its CA and its users.

use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use ring::rand::{self, SystemRandom};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;

/// The token file is read once, at start, so every user that a run may ask for is in it.
const USERS_OF_EACH_KIND: usize = 2000;

/// A user with a static token.
#[derive(Clone)]
pub struct User {
    /// The name in RBAC bindings and in the audit log.
    pub name: String,
    /// The bearer token.
    pub token: String,
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A server's address and credentials. They are saved in the server's folder, so any process can
/// load them.
#[derive(Clone)]
pub struct Access {
    dir: PathBuf,
    pub(crate) port: u16,
    secret: String,
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("dir", &self.dir).field("port", &self.port).finish()
    }
}

impl Access {
    /// Fills `dir` with the keys, certificates and tokens of a server that has no port yet.
    pub(crate) fn generate(dir: &Path) -> Result<Self> {
        let access = Self { dir: dir.to_owned(), port: 0, secret: format!("{:016x}", random()?) };
        let write = |name: &str, text: &str| fs::write(dir.join(name), text);

        let ca_key = KeyPair::generate()?;
        write("ca.key", &ca_key.serialize_pem())?;
        write("ca.crt", &ca_params().self_signed(&ca_key)?.pem())?;
        let names = ["127.0.0.1", "localhost", "kubernetes.test"].map(String::from);
        let (serving, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
        write("serving.crt", &serving.signed_by(&key, &access.issuer()?)?.pem())?;
        write("serving.key", &key.serialize_pem())?;
        let key = KeyPair::generate()?;
        write("service-account.key", &key.serialize_pem())?;
        write("service-account.pub", &key.public_key_pem())?;

        let mut tokens = format!("{},admin,admin,system:masters\n", access.admin().token);
        for n in 0..USERS_OF_EACH_KIND {
            for (kind, groups) in [("admin", "audited,system:masters"), ("user", "audited")] {
                let User { name, token } = access.user(format!("{kind}-{n}"));
                writeln!(tokens, "{token},{name},{name},\"{groups}\"")?;
            }
        }
        write("tokens.csv", &tokens)?;
        Ok(access)
    }

    pub(crate) fn save(&self) -> Result<()> {
        let text = serde_json::to_string(&(self.port, &self.secret))?;
        Ok(fs::write(self.dir.join("access.json"), text)?)
    }

    /// Finds the server whose folder is `dir`.
    pub fn load(dir: &Path) -> Result<Self> {
        let file = dir.join("access.json");
        let text = fs::read(&file).with_context(|| format!("reading {}", file.display()))?;
        let (port, secret) = serde_json::from_slice(&text)?;
        Ok(Self { dir: dir.to_owned(), port, secret })
    }

    /// The server's folder, removed with the server.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The server's URL. Its certificate also names `localhost` and `kubernetes.test`.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The CA (PEM) that signed the server's certificate. The server also trusts it for client
    /// certificates.
    pub fn ca_file(&self) -> PathBuf {
        self.dir.join("ca.crt")
    }

    /// The CA's key (PKCS#8 PEM).
    pub fn ca_key_file(&self) -> PathBuf {
        self.dir.join("ca.key")
    }

    /// The audit log. It has the requests of the users from `fresh_admin` and `fresh_user`, and an
    /// empty line for each start of the server.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.join("audit.log")
    }

    /// The CA, ready to sign.
    pub fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        Ok(Issuer::new(ca_params(), KeyPair::from_pem(&fs::read_to_string(self.ca_key_file())?)?))
    }

    /// A client certificate and its key, both PEM, for the user `name` in `group`.
    pub fn client_certificate(&self, name: &str, group: &str) -> Result<(String, String)> {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, group);
        Ok((params.signed_by(&key, &self.issuer()?)?.pem(), key.serialize_pem()))
    }

    /// TLS settings that trust this server alone.
    pub fn tls(&self) -> Result<rustls::ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.ca_file())?)?;
        #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        Ok(rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }

    /// The administrator that everyone shares. Its requests are not audited.
    pub fn admin(&self) -> User {
        self.user("admin".into())
    }

    /// An audited user with every right, never handed out before.
    pub fn fresh_admin(&self) -> Result<User> {
        self.claim("admin")
    }

    /// An audited user with no rights, never handed out before.
    pub fn fresh_user(&self) -> Result<User> {
        self.claim("user")
    }

    /// Writes a new kubeconfig that trusts this server's CA, and returns its path.
    pub fn write_kubeconfig(&self, url: &str, token: &str) -> Result<PathBuf> {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{
                "name": "test",
                "cluster": {"server": url, "certificate-authority": self.ca_file()},
            }],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        let file = self.dir.join(format!("kubeconfig-{:016x}", random()?));
        fs::write(&file, format!("{config:#}\n"))?;
        Ok(file)
    }

    fn user(&self, name: String) -> User {
        User { token: format!("{}-{name}", self.secret), name }
    }

    /// Takes an unused user. It marks the user as taken by creating a file, so that no other
    /// process that shares the server takes it too.
    fn claim(&self, kind: &str) -> Result<User> {
        for name in (0..USERS_OF_EACH_KIND).map(|n| format!("{kind}-{n}")) {
            match File::create_new(self.dir.join(format!("{name}.claimed"))) {
                Ok(_) => return Ok(self.user(name)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error).context("claiming a user"),
            }
        }
        bail!("all {USERS_OF_EACH_KIND} users of kind {kind} are taken")
    }
}

fn ca_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "informer test CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub(crate) fn random() -> Result<u64> {
    let bytes = rand::generate(&SystemRandom::new()).ok().context("no source of randomness")?;
    Ok(u64::from_le_bytes(bytes.expose()))
}
