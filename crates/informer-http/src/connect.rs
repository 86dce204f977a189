//! From a configuration to a factory.

use std::sync::Arc;

use informer_api::Factory;
use informer_api::backend::Connection;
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
        let client = Arc::new(Client::new(self)?);
        let connection = Connection::new(client.clone(), client.clone());
        Ok(Factory::new(connection.with_limits(client.limits()).with_writes(client)))
    }
}
