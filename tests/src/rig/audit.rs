//! What a user asked of a server, according to its audit log.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use super::{Server, User};

/// One request that reached the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The verb as RBAC has it: `list`, `watch`, `get`, `create` and so on.
    pub verb: String,
    /// The path and the query.
    pub uri: String,
    /// The HTTP status, once the server has logged one.
    pub code: Option<u64>,
    /// Whether the server is still answering.
    pub open: bool,
}

impl Server {
    /// The requests of a fresh user, in order of arrival.
    ///
    /// A request is listed before it is answered, but its end may be logged after the client saw it.
    pub fn requests(&self, user: &User) -> Vec<Request> {
        let log = fs::read(self.access.audit_log()).expect("the audit log");
        let name = format!(r#""username":"{}""#, user.name);
        let (mut requests, mut positions) = (Vec::<Request>::new(), HashMap::new());
        for line in String::from_utf8_lossy(&log).lines() {
            if line.is_empty() {
                // The server was restarted.
                requests.iter_mut().for_each(|request| request.open = false);
            }
            // The last line may be half written.
            let event = line.contains(&name).then(|| serde_json::from_str::<Value>(line));
            let Some(Ok(event)) = event else { continue };
            let text = |field: &str| event[field].as_str().unwrap_or_default().to_owned();
            let position = *positions.entry(text("auditID")).or_insert_with(|| {
                let (verb, uri) = (text("verb"), text("requestURI"));
                requests.push(Request { verb, uri, code: None, open: true });
                requests.len() - 1
            });
            requests[position].code = event["responseStatus"]["code"].as_u64();
            requests[position].open = !matches!(&*text("stage"), "ResponseComplete" | "Panic");
        }
        requests
    }

    /// How many watches of a fresh user the server has accepted and not yet ended.
    pub fn open_watches(&self, user: &User) -> usize {
        let watching = |r: &&Request| r.verb == "watch" && r.open && r.code == Some(200);
        self.requests(user).iter().filter(watching).count()
    }
}
