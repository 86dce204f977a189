//! Checks a configuration as it is loaded.

use informer_core::Error;

use crate::config::Config;
use crate::credentials::headers;
use crate::credentials::material::Material;
use crate::endpoint::Endpoint;

impl Config {
    /// Fails on any mistake that can be found without using the network or running a plugin.
    pub(crate) fn checked(self) -> Result<Self, Error> {
        headers::fixed(&self)?;
        if Endpoint::new(&self)?.is_secure() {
            Material::read(&self)?;
        }
        Ok(self)
    }
}
