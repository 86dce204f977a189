//! Where a cluster is, how to trust it and how to log in.

pub(crate) mod exec;
pub(crate) mod url;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use informer_api::Limits;

use self::exec::Command;
use self::url::without_password;
use crate::input::environment::Environment;
use crate::input::origin::Origin;

/// PEM text, or the file that holds it.
#[derive(Clone)]
pub(crate) enum Source {
    Data(Vec<u8>),
    File(PathBuf),
}

/// Which versions of HTTP a connection may speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpVersion {
    /// HTTP/2 where the server offers it over TLS, otherwise HTTP/1.1.
    #[default]
    Negotiated,
    /// HTTP/1.1 alone, for front ends that mishandle HTTP/2. Each watch takes a connection.
    Http1Only,
}

/// Where a cluster is, how to trust it and how to log in.
///
/// Get one as kubectl would with [`Config::infer`], from a chosen file or context with
/// [`Kubeconfig`](crate::Kubeconfig), or from a URL with [`Config::new`]. The setters check
/// nothing: a bad value is reported on connecting. `Debug` shows no secret.
///
/// ```
/// use informer_http::Config;
///
/// let config = Config::new("https://10.0.0.1:6443")
///     .with_ca_file("/etc/shop/ca.crt")
///     .with_token_file("/etc/shop/token")
///     .with_namespace("shop");
/// assert_eq!(config.namespace(), "shop");
/// ```
#[derive(Clone)]
pub struct Config {
    pub(crate) origin: Origin,
    pub(crate) context: Option<String>,
    pub(crate) namespace: String,
    pub(crate) url: String,
    /// `url` without any `user:password@`.
    pub(crate) server: String,
    pub(crate) ca: Option<Source>,
    pub(crate) insecure: bool,
    pub(crate) tls_server_name: Option<String>,
    pub(crate) proxy_url: Option<String>,
    /// The environment variables at the time this was created. The proxy is chosen from them.
    pub(crate) environment: Environment,
    pub(crate) compression: bool,
    pub(crate) token: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) basic: Option<(String, String)>,
    pub(crate) identity: Option<(Source, Source)>,
    pub(crate) exec: Option<Command>,
    pub(crate) impersonation: Option<Impersonation>,
    pub(crate) user_agent: Option<String>,
    pub(crate) http_version: HttpVersion,
    pub(crate) ping_interval: Duration,
    pub(crate) ping_timeout: Duration,
    pub(crate) limits: Limits,
}

impl Config {
    /// The server at `url`, verified against the system's root certificates, with no credentials,
    /// in the namespace `default`. If the URL has a path, it is the prefix of every request's path.
    pub fn new(url: impl Into<String>) -> Self {
        Self::in_environment(url.into(), &Environment::of_process())
    }

    pub(crate) fn in_environment(server: String, environment: &Environment) -> Self {
        Self {
            origin: Origin::default(),
            context: None,
            namespace: "default".to_owned(),
            server: without_password(&server),
            url: server,
            ca: None,
            insecure: false,
            tls_server_name: None,
            proxy_url: None,
            environment: environment.clone(),
            compression: true,
            token: None,
            token_file: None,
            basic: None,
            identity: None,
            exec: None,
            impersonation: None,
            user_agent: None,
            http_version: HttpVersion::default(),
            ping_interval: Duration::from_secs(15),
            ping_timeout: Duration::from_secs(9),
            limits: Limits::default(),
        }
    }

    /// The namespace that kubectl would use when given none.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name of the kubeconfig context, if this came from one.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// The server's URL as it was given, without any user name and password.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Sets what [`namespace`](Self::namespace) returns.
    #[must_use]
    pub fn with_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Trusts these PEM certificates and no others.
    #[must_use]
    pub fn with_ca_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca: Some(Source::Data(pem.into())), insecure: false, ..self }
    }

    /// Trusts the PEM certificates in this file and no others, and follows changes to it.
    #[must_use]
    pub fn with_ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca: Some(Source::File(path.into())), insecure: false, ..self }
    }

    /// Accepts any server certificate, so anyone who intercepts the connection can read the
    /// credentials. A warning is logged.
    #[must_use]
    pub fn with_insecure_skip_tls_verify(self) -> Self {
        Self { ca: None, insecure: true, ..self }
    }

    /// Uses this name in place of the URL's host, for SNI and to verify the server's certificate.
    #[must_use]
    pub fn with_tls_server_name(self, name: impl Into<String>) -> Self {
        Self { tls_server_name: Some(name.into()), ..self }
    }

    /// Goes through this `http`, `https` or `socks5` proxy, whatever the environment says.
    #[must_use]
    pub fn with_proxy(self, url: impl Into<String>) -> Self {
        Self { proxy_url: Some(url.into()), ..self }
    }

    /// Does not ask for gzip, which saves the server the work of compressing responses.
    #[must_use]
    pub fn without_compression(self) -> Self {
        Self { compression: false, ..self }
    }

    pub(crate) fn without_authorization(self) -> Self {
        Self { token: None, token_file: None, basic: None, exec: None, ..self }
    }

    /// Logs in with this bearer token, in place of any token, password or plugin.
    #[must_use]
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self.without_authorization() }
    }

    /// Logs in with the bearer token in this file, in place of any token, password or plugin,
    /// and follows changes to the file.
    #[must_use]
    pub fn with_token_file(self, path: impl Into<PathBuf>) -> Self {
        Self { token_file: Some(path.into()), ..self.without_authorization() }
    }

    /// Logs in with HTTP basic authentication, in place of any token, password or plugin.
    #[must_use]
    pub fn with_basic_auth(self, username: impl Into<String>, password: impl Into<String>) -> Self {
        let basic = Some((username.into(), password.into()));
        Self { basic, ..self.without_authorization() }
    }

    /// Presents this PEM certificate chain, leaf first, in place of any other or a plugin.
    #[must_use]
    pub fn with_client_certificate_pem(
        self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        let identity = Some((Source::Data(chain.into()), Source::Data(key.into())));
        Self { identity, exec: None, ..self }
    }

    /// Like [`with_client_certificate_pem`](Self::with_client_certificate_pem), from files whose
    /// changes are followed.
    #[must_use]
    pub fn with_client_certificate_files(
        self,
        chain: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        let identity = Some((Source::File(chain.into()), Source::File(key.into())));
        Self { identity, exec: None, ..self }
    }

    /// Acts as another user, like kubectl's `--as`.
    #[must_use]
    pub fn with_impersonation(self, impersonation: Impersonation) -> Self {
        Self { impersonation: Some(impersonation), ..self }
    }

    /// Replaces the `User-Agent`, which is by default the program, its platform and this library.
    #[must_use]
    pub fn with_user_agent(self, user_agent: impl Into<String>) -> Self {
        Self { user_agent: Some(user_agent.into()), ..self }
    }

    /// Chooses the versions of HTTP.
    #[must_use]
    pub fn with_http_version(self, version: HttpVersion) -> Self {
        Self { http_version: version, ..self }
    }

    /// Pings a connection that has been silent for `interval`, and closes it if no answer comes
    /// within `timeout`. The defaults are 15 s and 9 s. HTTP/1.1 uses TCP keepalive instead.
    #[must_use]
    pub fn with_pings(self, interval: Duration, timeout: Duration) -> Self {
        Self { ping_interval: interval, ping_timeout: timeout, ..self }
    }

    /// Sets how much the server may send.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let credentials = [
            (self.token.is_some(), "token"),
            (self.token_file.is_some(), "token file"),
            (self.basic.is_some(), "password"),
            (self.identity.is_some(), "client certificate"),
            (self.exec.is_some(), "exec plugin"),
        ];
        let credentials: Vec<_> =
            credentials.into_iter().filter_map(|(set, name)| set.then_some(name)).collect();
        f.debug_struct("Config")
            .field("server", &self.server)
            .field("context", &self.context)
            .field("namespace", &self.namespace)
            .field("credentials", &credentials)
            .field("insecure_skip_tls_verify", &self.insecure)
            .field("tls_server_name", &self.tls_server_name)
            .field("proxy", &self.proxy_url.as_deref().map(without_password))
            .field("http_version", &self.http_version)
            .finish_non_exhaustive()
    }
}

/// The user to act as. The credentials need the right to `impersonate` each part.
#[derive(Clone, Debug)]
pub struct Impersonation {
    pub(crate) user: String,
    pub(crate) uid: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: Vec<(String, String)>,
}

impl Impersonation {
    /// The user of this name, such as `system:serviceaccount:shop:default`.
    pub fn new(user: impl Into<String>) -> Self {
        Self { user: user.into(), uid: None, groups: Vec::new(), extra: Vec::new() }
    }

    /// Sets the user's uid.
    #[must_use]
    pub fn with_uid(self, uid: impl Into<String>) -> Self {
        Self { uid: Some(uid.into()), ..self }
    }

    /// Adds a group.
    #[must_use]
    pub fn with_group(mut self, group: impl Into<String>) -> Self {
        self.groups.push(group.into());
        self
    }

    /// Adds a value to an extra field, such as a scope.
    #[must_use]
    pub fn with_extra(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.extra.push((key.into(), value.into()));
        self
    }
}
