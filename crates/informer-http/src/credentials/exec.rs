//! Runs an exec credential plugin once and reads its answer.

use std::io::{self, IsTerminal as _};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use informer_core::{Error, ErrorKind};
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt as _;

use crate::config::exec::{Command, Interaction};
use crate::credentials::kuberc;
use crate::credentials::material::checked_token;
use crate::credentials::pem::{self, Identity};
use crate::input::document::{self, Fields};
use crate::input::file::SIZE_LIMIT;
use crate::input::program;

/// How long a plugin may run. It leaves time for a person to log in through a browser. An
/// interactive plugin has no limit.
const RUN_TIMEOUT: Duration = Duration::from_secs(900);

/// `0001-01-01T00:00:00Z`, which Go writes for a time that is not set. It means no expiry.
const GO_ZERO_TIME: i64 = -62_135_596_800;

/// The credential that a plugin returned: a token, a client certificate or both.
#[derive(Clone)]
pub(crate) struct Issued {
    pub(crate) token: Option<String>,
    pub(crate) identity: Option<Identity>,
    pub(crate) expires: Option<SystemTime>,
}

impl Command {
    /// Runs the plugin. Dropping the future kills it. Errors start with `place`, and show neither
    /// the plugin's arguments nor its output.
    pub(crate) async fn run(&self, place: &str, ca: Option<&[u8]>) -> Result<Issued, Error> {
        let place = format!("{place}exec plugin {}: ", self.program.display());
        let interactive = self.interaction != Interaction::Never && io::stdin().is_terminal();
        let limit = if interactive { Duration::MAX } else { RUN_TIMEOUT };
        let output = tokio::time::timeout(limit, self.output(interactive, ca)).await;
        let output = output.unwrap_or_else(|_| Err(format!("gave no answer in {limit:?}")));
        let output =
            output.map_err(|why| Error::new(ErrorKind::Refused, format!("{place}{why}")))?;
        let place = format!("{place}its output: ");
        let issued = document::parse(&place, &output, 1)
            .and_then(|documents| self.read(&Fields::of(&place, documents.first())?));
        issued.map_err(|error| error.with_kind(ErrorKind::Refused))
    }

    async fn output(&self, interactive: bool, ca: Option<&[u8]>) -> Result<Vec<u8>, String> {
        if self.interaction == Interaction::Always && !interactive {
            return Err("interactiveMode is Always, but standard input is no terminal".to_owned());
        }
        let command = self.clone();
        let file = tokio::task::spawn_blocking(move || command.allowed_file()).await;
        let file = file.map_err(|error| self.cannot_start(&error.into()))??;
        let mut child = tokio::process::Command::new(file)
            .args(&self.arguments)
            .envs(self.variables.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", self.info(interactive, ca).to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::inherit())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| self.cannot_start(&error))?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            let read = stdout.take(SIZE_LIMIT + 1).read_to_end(&mut output).await;
            read.map_err(|error| format!("its output cannot be read: {error}"))?;
        }
        if output.len() as u64 > SIZE_LIMIT {
            return Err(format!("it printed more than {} MiB", SIZE_LIMIT >> 20));
        }
        match child.wait().await {
            Ok(status) if status.success() => Ok(output),
            Ok(status) => Err(format!("failed ({status}); its messages are on standard error")),
            Err(error) => Err(format!("cannot be waited for: {error}")),
        }
    }

    /// The file to run, if the `kuberc` allows it. This blocks to look at files.
    fn allowed_file(&self) -> Result<PathBuf, String> {
        let search_path = self.environment.get("PATH").map(AsRef::as_ref);
        let file = program::find(&self.program, search_path);
        // The policy comes first, so that nobody is told to install a plugin that may not run.
        kuberc::check(&self.environment, &self.program, file.as_ref().unwrap_or(&self.program))
            .map_err(|error| format!("may not run: {}", error.message()))?;
        file.map_err(|error| self.cannot_start(&error))
    }

    fn cannot_start(&self, error: &io::Error) -> String {
        match (error.kind(), &self.install_hint) {
            (io::ErrorKind::NotFound, Some(hint)) => {
                let hint = hint.split_whitespace().collect::<Vec<_>>().join(" ");
                format!("is not installed: {hint}")
            }
            (io::ErrorKind::NotFound, None) => "is not installed, or not in PATH".to_owned(),
            _ => format!("cannot be started: {error}"),
        }
    }

    /// The `ExecCredential` that the plugin gets in `KUBERNETES_EXEC_INFO`.
    fn info(&self, interactive: bool, ca: Option<&[u8]>) -> Value {
        let mut spec = json!({ "interactive": interactive });
        if let Some(cluster) = &self.cluster {
            spec["cluster"] = cluster.clone();
            if let Some(ca) = ca {
                spec["cluster"]["certificate-authority-data"] = STANDARD.encode(ca).into();
            }
        }
        json!({ "kind": "ExecCredential", "apiVersion": self.api_version, "spec": spec })
    }

    fn read(&self, answer: &Fields) -> Result<Issued, Error> {
        if answer.required("apiVersion")? != self.api_version {
            let why = format!("must be {}, as in the kubeconfig", self.api_version);
            return Err(answer.invalid("apiVersion", why));
        }
        if answer.text("kind")?.is_some_and(|kind| kind != "ExecCredential") {
            return Err(answer.invalid("kind", "must be ExecCredential"));
        }
        let status = answer.section("status")?.unwrap_or_default();
        let token = status.text("token")?.map(checked_token).transpose();
        let token = token.map_err(|why| status.invalid("token", why))?;
        let (chain, key) = ("clientCertificateData", "clientKeyData");
        let mut identity = None;
        if status.text(chain)?.is_some() || status.text(key)?.is_some() {
            let pair = Identity {
                chain: status.required(chain)?.into(),
                key: status.required(key)?.into(),
            };
            pem::certificates(&pair.chain).map_err(|why| status.invalid(chain, why))?;
            pem::certified_key(&pair).map_err(|why| status.invalid(key, why))?;
            identity = Some(pair);
        } else if token.is_none() {
            return Err(answer.invalid("status", "has neither a token nor a client certificate"));
        }
        let expires = status.text("expirationTimestamp")?.map(seconds_since_1970).map(|seconds| {
            seconds.ok_or_else(|| status.invalid("expirationTimestamp", "is not an RFC 3339 time"))
        });
        // A time too late for this system's clock counts as no expiry.
        let expires =
            expires.transpose()?.filter(|seconds| *seconds != GO_ZERO_TIME).and_then(|seconds| {
                SystemTime::UNIX_EPOCH
                    .checked_add(Duration::from_secs(seconds.try_into().unwrap_or(0)))
            });
        Ok(Issued { token, identity, expires })
    }
}

/// Parses an RFC 3339 time to the second. `jiff::Timestamp` would refuse the last day of the year
/// 9999, which plugins use for "never", and more than nine digits of a second.
fn seconds_since_1970(text: &str) -> Option<i64> {
    let (seconds, rest) = text.split_once('.').unwrap_or((text, ""));
    let text = [seconds, rest.trim_start_matches(|c: char| c.is_ascii_digit())].concat();
    let pieces = Pieces::parse(&text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?);
    let since = local.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    Some(since.as_secs() - i64::from(pieces.to_numeric_offset()?.seconds()))
}
