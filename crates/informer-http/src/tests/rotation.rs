//! Tokens, certificates and CAs that change in their files.

use std::fs;

use futures_util::StreamExt as _;

use super::server::{Authority, Server};
use super::{get, skip, watch};
use crate::Transport as _;
use crate::credentials::pem;
use crate::transport::client::Client;
use crate::transport::session::REREAD_AFTER;

#[tokio::test]
async fn a_swapped_token_file_is_read_within_a_minute_and_a_bad_one_is_ignored() {
    let (server, dir) = (Server::https().await, tempfile::tempdir().unwrap());
    let file = dir.path().join("token");
    fs::write(&file, "one\n").unwrap();
    let client = Client::new(server.config().with_token_file(&file)).unwrap();
    get(&client).await.unwrap();
    for content in [Some("two"), Some(""), Some("a\nb"), None, Some("three")] {
        content.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        skip(REREAD_AFTER).await;
        get(&client).await.unwrap();
    }
    let tokens = ["one", "two", "two", "two", "two", "three"];
    assert_eq!(server.logins(), tokens.map(|token| format!("Bearer {token}")));
}

#[tokio::test]
async fn a_401_reads_the_token_file_at_once_and_replays_only_with_a_new_token() {
    let (server, dir) = (Server::https().await, tempfile::tempdir().unwrap());
    let file = dir.path().join("token");
    fs::write(&file, "old").unwrap();
    let client = Client::new(server.config().with_token_file(&file)).unwrap();
    server.demand("new");
    assert_eq!(get(&client).await.unwrap_err().code(), Some(401));
    assert_eq!(server.logins(), ["Bearer old"]);

    fs::write(&file, "new").unwrap();
    get(&client).await.unwrap();
    assert_eq!(server.logins(), ["Bearer old", "Bearer new"]);
}

#[tokio::test]
async fn a_new_client_certificate_is_used_once_its_key_is_there_too() {
    let (server, dir) = (Server::https().await, tempfile::tempdir().unwrap());
    server.demand_certificates();
    let (chain, key) = (dir.path().join("crt"), dir.path().join("key"));
    let (old, new) = (server.authority.issue("old"), server.authority.issue("new"));
    fs::write(&chain, &old.chain).unwrap();
    fs::write(&key, &old.key).unwrap();
    let client = Client::new(server.config().with_client_certificate_files(&chain, &key)).unwrap();
    // An open watch keeps the old connection alive, and the next one must not join it.
    let mut watches = vec![client.send(watch()).await.unwrap()];
    for (file, content) in [(&chain, &new.chain), (&key, &new.key)] {
        fs::write(file, content).unwrap();
        skip(REREAD_AFTER).await;
        watches.push(client.send(watch()).await.unwrap());
    }
    let presented: Vec<_> = server.seen().into_iter().flat_map(|s| s.peer.certificate).collect();
    assert_eq!(
        presented,
        [&old, &old, &new].map(|i| pem::certificates(&i.chain).unwrap().remove(0))
    );
    assert_eq!(watches[0].next().await.unwrap().unwrap(), "event");
}

#[tokio::test]
async fn a_new_ca_is_read_as_soon_as_the_old_one_fails() {
    let (server, dir) = (Server::https().await, tempfile::tempdir().unwrap());
    let file = dir.path().join("ca.crt");
    fs::write(&file, Authority::new("old").pem()).unwrap();
    let client = Client::new(server.config().with_ca_file(&file)).unwrap();
    assert!(get(&client).await.unwrap_err().message().contains("unknown authority"));
    fs::write(&file, server.authority.pem()).unwrap();
    assert_eq!(get(&client).await.unwrap(), "ok");
}
