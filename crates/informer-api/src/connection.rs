//! One API server, and what has been learnt about it.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use informer_core::internal::outside_deadline;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::client::Client;
use crate::discovery::{Discovery, Server};

/// This many lists may start at once. Later ones start [`LIST_GAP`] apart.
const LIST_BURST: u32 = 20;
const LIST_GAP: Duration = Duration::from_millis(20);

/// What all the informers and writers of one server share.
pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) discovery: Discovery,
    /// The server has refused a streaming list as such, so no informer need ask again.
    pub(crate) lacks_streaming: AtomicBool,
    /// When the lists started so far would be through, had they all kept the gap.
    lists_until: Mutex<Option<Instant>>,
}

impl Connection {
    pub(crate) fn new(client: Client) -> Self {
        let (lacks_streaming, lists_until) = Default::default();
        Self {
            discovery: Discovery::new(Server { client: client.clone(), logical_cluster: None }),
            client,
            lacks_streaming,
            lists_until,
        }
    }

    /// The server's discovery, or a new one for one of kcp's logical clusters.
    pub(crate) fn discovery_in(&self, logical_cluster: Option<&str>) -> Discovery {
        let Some(name) = logical_cluster else { return self.discovery.clone() };
        Discovery::new(Server { client: self.client.clone(), logical_cluster: Some(name.into()) })
    }

    /// Waits for a turn to start a list, so that hundreds of informers are not one burst.
    pub(crate) async fn pace_list(&self) {
        let now = Instant::now();
        let until = {
            let mut until = self.lists_until.lock();
            let from = until.map_or(now, |until| until.max(now));
            *until.insert(from + LIST_GAP)
        };
        if until > now + LIST_GAP * LIST_BURST {
            outside_deadline(sleep_until(until - LIST_GAP * LIST_BURST)).await;
        }
    }
}
