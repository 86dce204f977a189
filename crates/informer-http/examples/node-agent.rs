//! A node agent that finds this node's pods by IP address.
//!
//! `cargo run --example node-agent --features metrics -- NODE [ADDRESS [FOLDER]]` serves `/pods/IP`,
//! `/readyz` and `/metrics`, by default on `127.0.0.1:8080`. With a folder it saves its cache there,
//! and after a restart answers from that until the API server is back.

use std::convert::Infallible;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use informer_disk::SaveTo;
use informer_http::{Index, Informer, Resource};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde::Deserialize;
use tokio::net::TcpListener;

/// All that the agent keeps of a pod. The name and namespace are in its key.
#[derive(Deserialize)]
struct Pod {
    status: PodStatus,
}

#[derive(Deserialize)]
struct PodStatus {
    #[serde(rename = "podIP")]
    ip: Option<String>,
}

#[derive(Clone)]
struct Agent {
    pods: Informer<Pod>,
    by_ip: Index<Pod, String>,
    metrics: PrometheusHandle,
}

impl Agent {
    fn answer(&self, path: &str) -> (StatusCode, String) {
        // A short outage of the API server should not take the agent out of service.
        // Nor should a restart during one, if it has saved pods to answer from.
        let ready = match self.pods.status().saved_age() {
            Some(_) => Ok(()),
            None => self.pods.check_ready(Duration::from_secs(60)),
        };
        match (path, ready) {
            ("/metrics", _) => (StatusCode::OK, self.metrics.render()),
            (_, Err(why)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
            ("/readyz", Ok(())) => (StatusCode::OK, "ok\n".to_owned()),
            (_, Ok(())) => {
                let pods = self.by_ip.get(path.strip_prefix("/pods/").unwrap_or_default());
                let code = if pods.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK };
                (code, pods.iter().map(|pod| format!("{}\n", pod.key())).collect())
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = std::env::args().nth(1).ok_or("usage: node-agent NODE [ADDRESS [FOLDER]]")?;
    let address = std::env::args().nth(2).unwrap_or("127.0.0.1:8080".into());

    // An informer registers its metrics when it starts, so the recorder comes first.
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let mut factory = informer_http::connect().await?;
    if let Some(folder) = std::env::args_os().nth(3) {
        factory = factory.save_to(folder);
    }
    let pods = factory
        .informer(Resource::<Pod>::new("v1", "pods").fields(format!("spec.nodeName={node}")));
    let agent = Agent { by_ip: pods.index(|pod| pod.status.ip.clone()), pods, metrics };

    let listener = TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    loop {
        let (socket, agent) = (TokioIo::new(listener.accept().await?.0), agent.clone());
        let service = service_fn(move |request: Request<_>| {
            let (code, text) = agent.answer(request.uri().path());
            let mut response = Response::new(text);
            *response.status_mut() = code;
            async { Ok::<_, Infallible>(response) }
        });
        tokio::spawn(http1::Builder::new().serve_connection(socket, service));
    }
}
