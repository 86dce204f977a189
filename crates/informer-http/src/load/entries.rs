//! Turns a kubeconfig's chosen cluster and user into a [`Config`].

use std::path::{Path, PathBuf, is_separator};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use informer_core::Error;
use serde_json::{Value, json};

use crate::config::exec::{Command, Interaction, V1, V1BETA1};
use crate::config::{Config, Impersonation, Source};
use crate::input::document::Fields;
use crate::input::environment::Environment;
use crate::input::program::normalized;

/// A cluster, user or context. Its fields are checked only if it is chosen.
pub(super) struct Entry<'a> {
    pub(super) fields: Fields<'a>,
    /// The directory of its kubeconfig, against which relative paths are resolved.
    pub(super) directory: PathBuf,
}

impl Entry<'_> {
    fn owned(&self, field: &str) -> Result<Option<String>, Error> {
        Ok(self.fields.text(field)?.map(str::to_owned))
    }

    /// The file named by `field`, or the base64 in `{field}-data`.
    fn source(&self, field: &str) -> Result<Option<Source>, Error> {
        let data_field = format!("{field}-data");
        match (self.fields.text(field)?, self.fields.text(&data_field)?) {
            (Some(_), Some(_)) => Err(self.conflict(field, &data_field)),
            (Some(path), None) => Ok(Some(Source::File(self.directory.join(path)))),
            (None, Some(data)) => match STANDARD.decode(data.replace(['\r', '\n'], "")) {
                Ok(data) => Ok(Some(Source::Data(data))),
                Err(_) => {
                    Err(self.fields.invalid(&data_field, "is not base64 (encode the PEM text)"))
                }
            },
            (None, None) => Ok(None),
        }
    }

    fn conflict(&self, field: &str, other: &str) -> Error {
        self.fields.invalid(field, format!("cannot be set together with {other}"))
    }
}

/// What a kubeconfig from bytes may use of this machine.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Allowed {
    pub(super) plugins: bool,
    pub(super) local_files: bool,
}

impl Allowed {
    /// Fails if these entries use more than that. It runs before anything is read or run.
    pub(super) fn check(self, cluster: &Entry, user: Option<&Entry>) -> Result<(), Error> {
        let refuse = |entry: &Entry, field, what, method| {
            let why = format!(
                "a kubeconfig from bytes or from a Secret may not {what}; if you trust whoever wrote \
                 it, call `{method}()`"
            );
            Err(entry.fields.invalid(field, why))
        };
        let of_user = ["tokenFile", "client-certificate", "client-key"].map(|field| (user, field));
        for (entry, field) in [(Some(cluster), "certificate-authority")].into_iter().chain(of_user)
        {
            if let Some(entry) = entry.filter(|_| !self.local_files)
                && entry.fields.text(field)?.is_some()
            {
                return refuse(entry, field, "name a local file", "allow_local_files");
            }
        }
        match user.filter(|user| !self.plugins && !user.fields.value("exec").is_null()) {
            Some(user) => refuse(user, "exec", "run a plugin", "allow_plugins"),
            None => Ok(()),
        }
    }
}

pub(super) fn cluster(entry: &Entry, environment: &Environment) -> Result<Config, Error> {
    let fields = &entry.fields;
    let mut config = Config::in_environment(fields.required("server")?.to_owned(), environment);
    config.origin.cluster = fields.place().to_owned();
    config.ca = entry.source("certificate-authority")?;
    config.insecure = fields.flag("insecure-skip-tls-verify")?;
    config.tls_server_name = entry.owned("tls-server-name")?;
    config.proxy_url = entry.owned("proxy-url")?;
    config.compression = !fields.flag("disable-compression")?;
    if config.insecure && config.ca.is_some() {
        return Err(entry.conflict("insecure-skip-tls-verify", "a certificate-authority"));
    }
    Ok(config)
}

pub(super) fn user(
    entry: &Entry,
    cluster: &Entry,
    environment: &Environment,
    config: &mut Config,
) -> Result<(), Error> {
    let fields = &entry.fields;
    config.origin.user = fields.place().to_owned();
    config.token = entry.owned("token")?;
    config.token_file = fields.text("tokenFile")?.map(|path| entry.directory.join(path));
    let has_token = config.token.is_some() || config.token_file.is_some();
    let (username, password) = (entry.owned("username")?, entry.owned("password")?);
    if has_token && (username.is_some() || password.is_some()) {
        return Err(entry.conflict("token", "username or password"));
    }
    config.basic = username.map(|username| (username, password.unwrap_or_default()));
    if let Some(chain) = entry.source("client-certificate")? {
        let missing = || fields.invalid("client-key", "is needed with a client-certificate");
        config.identity = Some((chain, entry.source("client-key")?.ok_or_else(missing)?));
    }
    config.impersonation = impersonation(fields)?;
    let has_header = has_token || config.basic.is_some();
    match (fields.section("exec")?, fields.section("auth-provider")?) {
        (Some(_), Some(_)) => return Err(entry.conflict("exec", "auth-provider")),
        (Some(exec), None) => {
            let command = command(&exec, &entry.directory, &cluster.fields, environment)?;
            // The plugin is not used if the user also has a token, a password or a certificate.
            config.exec = Some(command).filter(|_| !has_header && config.identity.is_none());
        }
        (None, Some(provider)) if !has_header => config.token = Some(id_token(&provider)?),
        (None, _) => {}
    }
    Ok(())
}

fn impersonation(fields: &Fields) -> Result<Option<Impersonation>, Error> {
    let uid = fields.text("as-uid")?.map(str::to_owned);
    let groups = fields.texts("as-groups")?;
    let mut extra = Vec::new();
    let section = fields.section("as-user-extra")?.unwrap_or_default();
    for key in section.names() {
        extra.extend(section.texts(key)?.into_iter().map(|value| (key.to_owned(), value)));
    }
    match fields.text("as")? {
        Some(user) => Ok(Some(Impersonation { user: user.to_owned(), uid, groups, extra })),
        None if uid.is_none() && groups.is_empty() && extra.is_empty() => Ok(None),
        None => Err(fields.invalid("as", "is needed with as-uid, as-groups or as-user-extra")),
    }
}

fn id_token(provider: &Fields) -> Result<String, Error> {
    let name = provider.required("name")?;
    let plugin = match name {
        "oidc" => {
            let settings = provider.section("config")?.unwrap_or_default();
            return settings.text("id-token")?.map(str::to_owned).ok_or_else(|| {
                let why = "is missing: run kubectl once to get one, \
                           or move to an exec plugin such as kubelogin";
                provider.invalid("config.id-token", why)
            });
        }
        "gcp" => "the exec plugin gke-gcloud-auth-plugin",
        "azure" => "the exec plugin kubelogin (kubelogin convert-kubeconfig)",
        _ => "an exec plugin",
    };
    Err(provider.invalid("name", format!("Kubernetes has no {name:?} provider: move to {plugin}")))
}

fn command(
    exec: &Fields,
    directory: &Path,
    cluster: &Fields,
    environment: &Environment,
) -> Result<Command, Error> {
    let program = exec.required("command")?;
    let api_version = match exec.required("apiVersion")? {
        V1 => V1,
        V1BETA1 => V1BETA1,
        other => {
            let why = format!("must be {V1} or {V1BETA1}, not {other:?}: update the plugin");
            return Err(exec.invalid("apiVersion", why));
        }
    };
    let interaction = match exec.text("interactiveMode")? {
        Some("Never") => Interaction::Never,
        Some("IfAvailable") => Interaction::IfAvailable,
        Some("Always") => Interaction::Always,
        None if api_version == V1BETA1 => Interaction::IfAvailable,
        _ => return Err(exec.invalid("interactiveMode", "must be Never, IfAvailable or Always")),
    };
    let mut variables = Vec::new();
    for variable in exec.list("env")? {
        let value = variable.text("value")?.unwrap_or_default();
        variables.push((variable.required("name")?.to_owned(), value.to_owned()));
    }
    Ok(Command {
        // A bare name is looked for in PATH.
        program: if program.contains(is_separator) {
            normalized(&directory.join(program))
        } else {
            program.into()
        },
        arguments: exec.texts("args")?,
        variables,
        environment: environment.clone(),
        api_version,
        interaction,
        install_hint: exec.text("installHint")?.map(str::to_owned),
        cluster: exec.flag("provideClusterInfo")?.then(|| cluster_info(cluster)).transpose()?,
    })
}

/// The `spec.cluster` that a plugin gets. The CA is added at each run, since it may change.
fn cluster_info(cluster: &Fields) -> Result<Value, Error> {
    let mut info = json!({ "config": null });
    for field in ["server", "tls-server-name", "proxy-url"] {
        if let Some(text) = cluster.text(field)? {
            info[field] = text.into();
        }
    }
    for field in ["insecure-skip-tls-verify", "disable-compression"] {
        if cluster.flag(field)? {
            info[field] = true.into();
        }
    }
    for extension in cluster.list("extensions")? {
        if extension.text("name")? == Some("client.authentication.k8s.io/exec") {
            info["config"] = extension.value("extension").clone();
        }
    }
    Ok(info)
}
