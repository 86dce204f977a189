//! Reads the CA bundle, client certificate and token from the configuration and its files.

use informer_core::Error;

use crate::config::{Config, Source};
use crate::credentials::headers;
use crate::credentials::pem::{self, Identity};
use crate::input::file::read_file;
use crate::input::origin::invalid;

impl Source {
    fn read(&self, place: &str, field: &str) -> Result<Vec<u8>, Error> {
        match self {
            Self::Data(data) => Ok(data.clone()),
            Self::File(path) => read_file(path).map_err(|why| self.invalid(place, field, why)),
        }
    }

    fn invalid(&self, place: &str, field: &str, why: impl std::fmt::Display) -> Error {
        match self {
            Self::Data(_) => invalid(place, &format!("{field}-data"), why),
            // If a key was pasted in place of its path, the error must not show it.
            Self::File(path) if looks_like_pem(&path.to_string_lossy()) => {
                invalid(place, field, format!("must be a path: PEM in base64 goes in {field}-data"))
            }
            Self::File(path) => invalid(place, field, format!("{}: {why}", path.display())),
        }
    }
}

fn looks_like_pem(text: &str) -> bool {
    text.contains("-----BEGIN") || text.contains("LS0tLS1CRUdJT")
}

/// Whether a file name has a long run of letters and digits, which suggests a pasted token.
fn looks_like_token(name: &str) -> bool {
    let mut runs = name.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit()))
}

/// The CA bundle and the credentials as they were last read. Each has been checked to be usable.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Material {
    pub(crate) ca: Option<Vec<u8>>,
    pub(crate) identity: Option<Identity>,
    pub(crate) token: Option<String>,
}

impl Material {
    pub(crate) fn read(config: &Config) -> Result<Self, Error> {
        let token = match (token_in_file(config), &config.token) {
            (Ok(None) | Err(_), Some(token)) => Some(
                checked_token(token).map_err(|why| invalid(&config.origin.user, "token", why))?,
            ),
            (in_file, _) => in_file?,
        };
        Ok(Self { ca: ca(config)?, identity: identity(config)?, token })
    }

    /// Reads the files again. If one is unusable, as can happen during a rotation, its last value
    /// is kept.
    pub(crate) fn reread(self, config: &Config) -> Self {
        fn or_last<T>(read: Result<Option<T>, Error>, last: Option<T>) -> Option<T> {
            let read = read.inspect_err(|error| tracing::warn!("{error}; keeping the last value"));
            read.ok().flatten().or(last)
        }
        Self {
            ca: or_last(ca(config), self.ca),
            identity: or_last(identity(config), self.identity),
            token: or_last(token_in_file(config), self.token),
        }
    }
}

fn ca(config: &Config) -> Result<Option<Vec<u8>>, Error> {
    let Some(source) = &config.ca else { return Ok(None) };
    let (place, field) = (&config.origin.cluster, "certificate-authority");
    let pem = source.read(place, field)?;
    pem::roots(&pem).map_err(|why| source.invalid(place, field, why))?;
    Ok(Some(pem))
}

fn identity(config: &Config) -> Result<Option<Identity>, Error> {
    let Some((chain, key)) = &config.identity else { return Ok(None) };
    let place = &config.origin.user;
    let identity = Identity {
        chain: chain.read(place, "client-certificate")?,
        key: key.read(place, "client-key")?,
    };
    pem::certificates(&identity.chain)
        .map_err(|why| chain.invalid(place, "client-certificate", why))?;
    pem::certified_key(&identity).map_err(|why| key.invalid(place, "client-key", why))?;
    Ok(Some(identity))
}

fn token_in_file(config: &Config) -> Result<Option<String>, Error> {
    let Some(path) = &config.token_file else { return Ok(None) };
    let token = read_file(path).map_err(|error| error.to_string());
    let token = token.and_then(|bytes| checked_token(&encoding_rs::UTF_8.decode(&bytes).0));
    token.map(Some).map_err(|why| {
        // If a token was pasted in place of its path, the error must not show it.
        let why =
            match path.file_name().is_some_and(|name| looks_like_token(&name.to_string_lossy())) {
                true => format!("{why}; it must be a path, and a token itself goes in `token`"),
                false => format!("{}: {why}", path.display()),
            };
        invalid(&config.origin.user, "tokenFile", why)
    })
}

pub(crate) fn checked_token(token: &str) -> Result<String, String> {
    match token.trim() {
        "" => Err("is empty".to_owned()),
        token if headers::bearer(token).is_none() => Err(headers::UNSENDABLE.to_owned()),
        token => Ok(token.to_owned()),
    }
}
