//! Tests of configuration and of the client, against servers on loopback.

mod requests;
#[allow(dead_code)]
mod server;

use std::time::Duration;

use futures_util::TryStreamExt as _;
use informer_core::Error;
use reqwest::Method;

use crate::client::Client;
use crate::request::{Length, Request};

const PATIENCE: Duration = Duration::from_secs(60);

async fn fetch(client: &Client, request: Request) -> Result<String, Error> {
    let chunks: Vec<_> = client.send(request).await?.try_collect().await?;
    Ok(String::from_utf8(chunks.concat()).unwrap())
}

async fn get(client: &Client) -> Result<String, Error> {
    fetch(client, Request::new(Method::GET, ["api"])).await
}

/// A request that the default server answers with a body that never ends.
fn watch() -> Request {
    Request { length: Length::Long, ..Request::new(Method::GET, ["watch"]) }
}

async fn until(what: &str, condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never: {what}"));
}
