//! Checks a configuration as it is loaded.

use informer_core::Error;

use crate::config::Config;
use crate::credentials::headers;
use crate::credentials::material::Material;
use crate::endpoint::Endpoint;

impl Config {
    /// Finds every fault that shows without the network or a plugin.
    pub(crate) fn checked(self) -> Result<Self, Error> {
        headers::fixed(&self)?;
        if Endpoint::new(&self)?.is_secure() {
            Material::read(&self)?;
        }
        Ok(self)
    }
}
