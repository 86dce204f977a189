//! Applies the credential plugin policy in the user's `kuberc`, kubectl's preferences file.
//!
//! kubectl ignores a default `kuberc` that it cannot parse, and fields that it does not know. Here
//! both keep the plugin from running, so that a typing mistake cannot turn the policy off.

use std::io;
use std::path::Path;

use informer_core::Error;

use crate::input::document::{self, Fields};
use crate::input::environment::Environment;
use crate::input::file::read_file;
use crate::input::origin::invalid;
use crate::input::program;

const GROUP: &str = "kubectl.config.k8s.io/";
const POLICY: &str = "credentialPluginPolicy";
const ALLOWLIST: &str = "credentialPluginAllowlist";

/// Succeeds if the policy lets the plugin run. `command` is the plugin as the kubeconfig names it,
/// and `file` is where it was found. This blocks to read the `kuberc`.
pub(crate) fn check(environment: &Environment, command: &Path, file: &Path) -> Result<(), Error> {
    let chosen = environment.get("KUBERC");
    let is_off = chosen.is_some_and(|path| path == "off")
        || environment.get("KUBECTL_KUBERC").is_some_and(|on| on.eq_ignore_ascii_case("false"));
    let default = environment.home.as_ref().map(|home| home.join(".kube").join("kuberc"));
    let Some(path) = chosen.map(Into::into).or(default).filter(|_| !is_off) else { return Ok(()) };
    let place = format!("kuberc {}: ", path.display());
    let documents = match read_file(&path) {
        Ok(bytes) => document::parse(&place, &bytes, usize::MAX)?,
        Err(error) if chosen.is_none() && is_absent(&error) => return Ok(()),
        Err(error) => return Err(invalid(&place, "cannot be read", error)),
    };
    // kubectl uses the first document in a version that it knows. If there is none, we use the
    // first in any other version.
    let preferences = (documents.iter().filter(|document| document["kind"] == "Preference"))
        .filter_map(|document| {
            Some((document, document["apiVersion"].as_str()?.strip_prefix(GROUP)?))
        })
        .min_by_key(|(_, version)| !matches!(*version, "v1beta1" | "v1alpha1"));
    let preferences = match preferences {
        Some((document, _)) => Fields::of(&place, Some(document))?,
        None if documents.is_empty() => return Ok(()),
        None => {
            let why = format!("must be Preference, with apiVersion {GROUP}v1beta1");
            return Err(Fields::of(&place, documents.first())?.invalid("kind", why));
        }
    };
    let Some(allowed) = allowlist(&preferences)? else { return Ok(()) };
    let search_path = environment.get("PATH").map(AsRef::as_ref);
    let matches = |entry: &&Path| {
        *entry == command || program::find(entry, search_path).is_ok_and(|found| found == file)
    };
    if allowed.iter().any(matches) {
        return Ok(());
    }
    Err(preferences.invalid(ALLOWLIST, format!("does not list {}", file.display())))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The plugins that may run, or `None` if all may. It is an error if none may.
fn allowlist<'a>(preferences: &Fields<'a>) -> Result<Option<Vec<&'a Path>>, Error> {
    let is_misspelt = |name: &&str| {
        name.to_lowercase().starts_with("credential") && ![POLICY, ALLOWLIST].contains(name)
    };
    if let Some(name) = preferences.names().find(is_misspelt) {
        return Err(preferences.invalid(name, format!("is neither {POLICY} nor {ALLOWLIST}")));
    }
    let entries = preferences.list(ALLOWLIST)?;
    let (field, why) = match preferences.text(POLICY)?.unwrap_or("AllowAll") {
        "Allowlist" if entries.is_empty() => (ALLOWLIST, "is missing or empty"),
        "Allowlist" => return entries.iter().map(command).collect::<Result<_, _>>().map(Some),
        "AllowAll" | "DenyAll" if !preferences.value(ALLOWLIST).is_null() => {
            (POLICY, "must be Allowlist if there is an allowlist")
        }
        "AllowAll" => return Ok(None),
        "DenyAll" => (POLICY, "is DenyAll"),
        _ => (POLICY, "must be AllowAll, DenyAll or Allowlist"),
    };
    Err(preferences.invalid(field, why))
}

/// The command in an allowlist entry. Before kubectl 1.36 the field was called `name`.
fn command<'a>(entry: &Fields<'a>) -> Result<&'a Path, Error> {
    let command = Path::new(match (entry.text("command")?, entry.text("name")?) {
        (Some(command), Some(name)) if command != name => {
            return Err(entry.invalid("name", "differs from command: remove it"));
        }
        (None, Some(name)) => name,
        _ => entry.required("command")?,
    });
    if program::normalized(command).as_os_str() != command.as_os_str() {
        return Err(entry.invalid("command", "must have no `.`, `..` or extra separator"));
    }
    Ok(command)
}
