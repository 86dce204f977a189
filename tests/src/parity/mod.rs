//! One set of behaviours, asked of both the fake cluster and the real server.
//!
//! A behaviour is an `async fn(Side)` that does not know which of the two it has. Naming it in
//! [`on_both!`] makes two tests of it.

/// Makes the tests `NAME::fake` and `NAME::real`. After the colon comes the server to use.
macro_rules! on_both {
    ($($behaviour:ident: $server:ident,)+) => {$(
        mod $behaviour {
            use crate::{parity::Side, rig::Server};

            #[tokio::test]
            async fn fake() {
                super::$behaviour(Side::fake()).await;
            }

            #[tokio::test]
            async fn real() {
                super::$behaviour(Side::real(Server::$server()).await).await;
            }
        }
    )+};
}

mod differential;
mod lists;
mod objects;
mod side;
mod types;
mod watches;

use serde_json::Value;

use self::side::Side;

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    list["items"].as_array().unwrap().iter().map(name).collect()
}
