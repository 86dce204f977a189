//! Sends one request within a deadline.

use std::time::Duration;

use informer_core::Error;
use informer_core::internal::with_deadline;

use crate::RawRequest;
use crate::clusters::Clusters;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn send_raw(clusters: &Clusters, request: RawRequest) -> Result<Vec<u8>, Error> {
    let target = request.to_string();
    let answer = async {
        let route = clusters.route(None)?;
        let request = request.in_logical_cluster(route.logical_cluster);
        with_deadline(DEFAULT_TIMEOUT, route.connection.client.fetch(request)).await
    };
    answer.await.map(Vec::from).map_err(|error| error.during("send", target))
}
