//! Keeps the current credentials together with the connections that were made with them.

use std::sync::Arc;
use std::time::Duration;

use informer_core::Error;
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use tokio::time::Instant;

use crate::config::Config;
use crate::credentials::headers;
use crate::credentials::material::Material;
use crate::credentials::plugin::Plugin;
use crate::endpoint::Endpoint;
use crate::transport::identity::identity;
use crate::transport::pool::Pool;
use crate::transport::tls;

/// How often credential files are read again. That is often enough, since the kubelet replaces a
/// token at least two minutes before it expires.
pub(crate) const REREAD_AFTER: Duration = Duration::from_secs(50);

/// The credentials and the connection pool that a request is sent with. A new session replaces it
/// when any credential or the CA bundle changes.
pub(crate) struct Session {
    material: Material,
    pub(crate) authorization: Option<HeaderValue>,
    pub(crate) pool: Arc<Pool>,
}

/// Provides the current [`Session`], and renews it from the files and the exec plugin.
pub(crate) struct Sessions {
    config: Arc<Config>,
    endpoint: Arc<Endpoint>,
    plugin: Option<Arc<Plugin>>,
    /// The credentials from the configuration and its files, and when they were read.
    stored: tokio::sync::Mutex<(Material, Instant)>,
    current: Mutex<Arc<Session>>,
    /// See `Transport::identity`. It is that of the credentials at the time of connecting.
    pub(crate) identity: Option<String>,
}

impl Sessions {
    pub(crate) fn new(mut config: Config, endpoint: Arc<Endpoint>) -> Result<Self, Error> {
        config.basic = config.basic.or_else(|| endpoint.login.clone());
        if !endpoint.is_secure() {
            // Over plain HTTP, drop the credentials before they are read, so that none can be sent.
            config = Config { identity: None, ..config.without_authorization() };
            config.ca.take_if(|_| endpoint.proxy.as_ref().is_none_or(|p| p.scheme() != "https"));
        } else if config.insecure {
            tracing::warn!("insecure-skip-tls-verify is set: anyone can pose as {endpoint}");
        }
        let material = Material::read(&config)?;
        let identity = identity(&config, &endpoint, &material);
        let plugin = config.exec.take().map(|exec| Plugin::new(exec, config.origin.user.clone()));
        let config = Arc::new(config);
        let current = Mutex::new(Session::new(&config, &endpoint, material.clone(), None)?);
        let stored = (material, Instant::now()).into();
        Ok(Self { config, endpoint, plugin, stored, current, identity })
    }

    /// The session to send with. The files are read again first if the last read is `max_age` old.
    pub(crate) async fn current(&self, max_age: Duration) -> Result<Arc<Session>, Error> {
        let mut material = self.stored(max_age).await;
        if let Some(plugin) = &self.plugin {
            let issued = plugin.credential(material.ca.as_deref()).await?;
            (material.token, material.identity) = (issued.token, issued.identity);
        }
        let mut current = self.current.lock();
        if current.material != material {
            *current = Session::new(&self.config, &self.endpoint, material, Some(&current))?;
        }
        Ok(current.clone())
    }

    async fn stored(&self, max_age: Duration) -> Material {
        let mut stored = self.stored.lock().await;
        if stored.1.elapsed() >= max_age {
            let (last, config) = (stored.0.clone(), self.config.clone());
            if let Ok(read) = tokio::task::spawn_blocking(move || last.reread(&config)).await {
                *stored = (read, Instant::now());
            }
        }
        stored.0.clone()
    }

    pub(crate) fn refused(&self, used: &Session) {
        self.plugin.iter().for_each(|plugin| plugin.refused(&used.material));
    }

    pub(crate) fn accepted(&self, used: &Session) {
        self.plugin.iter().for_each(|plugin| plugin.accepted(&used.material));
    }
}

impl Session {
    fn new(
        config: &Arc<Config>,
        endpoint: &Arc<Endpoint>,
        material: Material,
        last: Option<&Self>,
    ) -> Result<Arc<Self>, Error> {
        let same_tls = |last: &&Self| {
            last.material.ca == material.ca && last.material.identity == material.identity
        };
        let pool = match last.filter(same_tls) {
            Some(last) => last.pool.clone(),
            None => {
                let tls = tls::client_config(config, endpoint, &material)?;
                Arc::new(Pool::new(config.clone(), endpoint.clone(), tls))
            }
        };
        let authorization = match (&material.token, &config.basic) {
            (Some(token), _) => headers::bearer(token),
            (None, Some((username, password))) => headers::basic(username, password),
            (None, None) => None,
        };
        Ok(Arc::new(Self { material, authorization, pool }))
    }
}
