//! Chooses the proxy as Go does, which differs from reqwest on loopback, ports and `ALL_PROXY`.

use std::net::{IpAddr, SocketAddr};

use informer_core::Error;
use ipnet::IpNet;
use reqwest::Url;

use crate::config::Config;
use crate::config::url::{host_of, without_password};
use crate::input::origin::invalid;

pub(crate) fn choose(config: &Config, server: &Url) -> Result<Option<Url>, Error> {
    if let Some(url) = &config.proxy_url {
        return parse(&config.origin.cluster, "proxy-url", url).map(Some);
    }
    let environment = &config.environment;
    let read = |name: &str| environment.text(name).or(environment.text(&name.to_lowercase()));
    let name = if server.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let exempt = read("NO_PROXY").unwrap_or_default().to_lowercase();
    match &read(name).filter(|_| !is_exempt(server, &exempt)) {
        Some(url) if url.contains("://") => parse("", name, url).map(Some),
        Some(url) => parse("", name, &format!("http://{url}")).map(Some),
        None => Ok(None),
    }
}

fn parse(place: &str, field: &str, text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(Url::has_host);
    url.filter(|url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h")).ok_or_else(
        || {
            let why = format!("{:?} is not an http, https or socks5 URL", without_password(text));
            invalid(place, field, why)
        },
    )
}

fn is_exempt(server: &Url, list: &str) -> bool {
    let (host, port) = (host_of(server), server.port_or_known_default());
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        if let Ok(exempt) = entry.parse::<IpAddr>() {
            return address == Some(exempt);
        }
        if let Ok(exempt) = entry.parse::<SocketAddr>() {
            return (address, port) == (Some(exempt.ip()), Some(exempt.port()));
        }
        let domain = match entry.rsplit_once(':') {
            Some((_, exempt)) if exempt.parse().ok() != port => return false,
            Some((domain, _)) => domain,
            None => entry,
        };
        // A leading "." or "*." leaves out the domain itself.
        let matches_name = match domain.strip_prefix("*.").or_else(|| domain.strip_prefix('.')) {
            Some(parent) => host.ends_with(&format!(".{parent}")),
            None => host == domain || host.ends_with(&format!(".{domain}")),
        };
        entry == "*" || (address.is_none() && matches_name)
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).any(matches)
}
