//! From a configuration to a factory.

use informer_api::Factory;
use informer_core::Error;

use crate::Config;
use crate::transport::client::Client;

/// A factory for the cluster that kubectl would use, or else the one that this pod runs in.
///
/// Short for [`Config::infer`] and [`Config::connect`]. It is cancel safe.
pub async fn connect() -> Result<Factory, Error> {
    Config::infer()?.connect().await
}

impl Config {
    /// A factory for this cluster. It covers all namespaces unless told otherwise.
    ///
    /// This fails only if the configuration is wrong. It makes no request, so a server that is
    /// down does not keep a program from starting: each informer retries by itself. It is cancel
    /// safe.
    pub async fn connect(self) -> Result<Factory, Error> {
        let limits = self.limits;
        Ok(Factory::from_transport_with_limits(Client::new(self)?, limits))
    }
}
