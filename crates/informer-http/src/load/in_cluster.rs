//! The configuration that Kubernetes gives every pod.

use informer_core::Error;

use crate::config::Config;
use crate::input::environment::Environment;
use crate::input::file::read_file;
use crate::input::origin::{Origin, invalid};

const PLACE: &str = "in-cluster configuration: ";

/// The API server's URL, or the reason why this process has no service account to use.
pub(crate) fn server(environment: &Environment) -> Result<String, String> {
    let host = environment.text("KUBERNETES_SERVICE_HOST");
    let port = environment.text("KUBERNETES_SERVICE_PORT");
    let token = environment.service_account.join("token");
    let unset = "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set";
    let (host, port) = host.zip(port).ok_or(unset)?;
    if !token.is_file() {
        return Err(format!("{} is missing: set automountServiceAccountToken", token.display()));
    }
    Ok(match host.contains(':') && !host.starts_with('[') {
        true => format!("https://[{host}]:{port}"),
        false => format!("https://{host}:{port}"),
    })
}

pub(crate) fn namespace(environment: &Environment) -> Option<String> {
    environment.text("POD_NAMESPACE").or_else(|| {
        let bytes = read_file(&environment.service_account.join("namespace")).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|name| !name.is_empty())
    })
}

pub(crate) fn config(environment: &Environment) -> Result<Config, Error> {
    let server = server(environment).map_err(|why| invalid(PLACE, "no service account", why))?;
    let mut config = Config::in_environment(server, environment)
        .with_token_file(environment.service_account.join("token"));
    config.origin = Origin { cluster: PLACE.to_owned(), user: PLACE.to_owned() };
    config.namespace = namespace(environment).unwrap_or(config.namespace);
    let ca = environment.service_account.join("ca.crt");
    if ca.is_file() {
        config = config.with_ca_file(ca);
    } else {
        tracing::warn!(path = ?ca, "the service account has no CA: using the system's roots");
    }
    config.checked()
}
