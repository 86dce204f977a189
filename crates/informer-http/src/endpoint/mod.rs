//! The server's URL, the proxy to reach it through, and the URL of each request.

mod proxy;

use std::fmt;

use informer_core::{Error, ErrorKind};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use rustls::pki_types::ServerName;

use crate::config::Config;
use crate::config::url::{unbracketed, without_password};
use crate::input::origin::invalid;

pub(crate) struct Endpoint {
    /// The server's URL without user name, password, query or fragment.
    pub(crate) server: Url,
    /// The base URL of requests. reqwest takes SNI from the URL, so if `tls-server-name` is a DNS
    /// name and there is no proxy, it replaces the host here. A custom resolver then maps it to the
    /// addresses of `server`.
    pub(crate) base: Url,
    pub(crate) tls_name: Option<ServerName<'static>>,
    pub(crate) proxy: Option<Url>,
    /// The user name and password that the URL had.
    pub(crate) login: Option<(String, String)>,
}

impl Endpoint {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let place = &config.origin.cluster;
        let bad_server = |why: &dyn fmt::Display| {
            invalid(place, "server", format!("{:?} is not a usable URL: {why}", config.server()))
        };
        let has_tls = config.ca.is_some() || config.identity.is_some() || config.insecure;
        let text = match config.url.contains("://") {
            true => config.url.clone(),
            false => format!("{}://{}", if has_tls { "https" } else { "http" }, config.url),
        };
        let mut server = Url::parse(&text).map_err(|why| bad_server(&why))?;
        if !matches!(server.scheme(), "http" | "https") {
            return Err(bad_server(&"it must start with https:// or http://"));
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (!server.username().is_empty())
            .then(|| (decoded(server.username()), decoded(server.password().unwrap_or_default())));
        // Neither can fail on an http(s) URL.
        _ = (server.set_username(""), server.set_password(None));
        server.set_query(None);
        server.set_fragment(None);

        let proxy = proxy::choose(config, &server)?;
        let mut base = server.clone();
        let mut tls_name = None;
        if let Some(name) = config.tls_server_name.as_ref().filter(|_| server.scheme() == "https") {
            let bad_name =
                || invalid(place, "tls-server-name", format!("{name:?} is no host name"));
            let parsed = ServerName::try_from(unbracketed(name)).map_err(|_| bad_name())?;
            if proxy.is_none() && matches!(parsed, ServerName::DnsName(_)) {
                base.set_host(Some(name)).map_err(|_| bad_name())?;
            }
            tls_name = Some(parsed.to_owned());
        }
        Ok(Self { server, base, tls_name, proxy, login })
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.server.scheme() == "https"
    }

    pub(crate) fn url(&self, path_and_query: &str) -> Result<Url, Error> {
        let url = format!("{}{path_and_query}", self.base.as_str().trim_end_matches('/'));
        url.parse().map_err(|error| Error::caused_by(ErrorKind::Invalid, error))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.server.as_str().trim_end_matches('/'))?;
        let Some(proxy) = &self.proxy else { return Ok(()) };
        write!(f, " through the proxy {}", without_password(proxy.as_str()).trim_end_matches('/'))
    }
}
