//! Answers that no real server gives.

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpListener;

use super::*;

/// Serves ConfigMaps: `a`, and `item`, which no real server would send. Returns a kubeconfig.
async fn serve_odd_item(item: &'static str, streams: bool) -> PathBuf {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let good = r#"{"metadata":{"name":"a","namespace":"default","resourceVersion":"1"}}"#;
    let answer = move |target: &str| match target.split('?').next().unwrap() {
        "/api" => (200, json!({"kind": "APIVersions", "versions": ["v1"]}).to_string()),
        "/apis" => (200, json!({"kind": "APIGroupList", "groups": []}).to_string()),
        "/api/v1" => {
            let resource = json!({"name": "configmaps", "kind": "ConfigMap", "namespaced": true, "verbs": ["list", "watch"]});
            let no_verbs = json!({"name": "stones", "kind": "Stone", "verbs": []});
            (
                200,
                json!({"kind": "APIResourceList", "groupVersion": "v1", "resources": [resource, no_verbs]})
                    .to_string(),
            )
        }
        _ if target.contains("sendInitialEvents") && streams => {
            let end = r#"{"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}"#;
            let events = [("ADDED", good), ("ADDED", item), ("BOOKMARK", end)];
            (
                200,
                events
                    .map(|(kind, object)| format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n"))
                    .concat(),
            )
        }
        _ if target.contains("sendInitialEvents") => (422, String::new()),
        _ if target.contains("watch=") => (200, String::new()),
        _ => (
            200,
            format!(
                r#"{{"kind":"ConfigMapList","metadata":{{"resourceVersion":"1"}},"items":[{good},{item}]}}"#
            ),
        ),
    };
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n")
                && let Ok(byte) = socket.read_u8().await
            {
                head.push(byte.into());
            }
            let (code, body) = answer(head.split(' ').nth(1).unwrap_or_default());
            _ = socket.write_all(format!("HTTP/1.0 {code} -\r\n\r\n{body}").as_bytes()).await;
        }
    });
    Server::cached().access().write_kubeconfig(&url, "unused").unwrap()
}

#[tokio::test]
async fn once_fails_after_skipping_an_object_and_still_prints_the_others() {
    let nameless = r#"{"metadata":{"namespace":"default"}}"#;
    let not_json =
        r#"{"metadata":{"name":"b","namespace":"default","resourceVersion":"1"},"data":{"a":tru}}"#;
    for (line, item, streams) in [
        ("configmaps -o name", nameless, false),
        ("configmaps -o name", nameless, true),
        ("--all -o name", nameless, false),
        ("configmaps", r#"{"metadata":{"name":""}}"#, false),
        ("configmaps", r#"{"metadata":{"name":7}}"#, false),
        ("configmaps", "{}", false),
        ("configmaps -o json", not_json, false),
        ("configmaps -o diff", not_json, true),
        ("configmaps -o yaml", not_json, true),
    ] {
        let kubeconfig = serve_odd_item(item, streams).await;
        let outcome = start(&format!("{line} --once"), &kubeconfig).finish().await;
        let case = format!("{line} with {item}: {outcome:?}");
        assert_eq!(outcome.code, Some(1), "{case}");
        assert!(outcome.stdout.contains("default/a"), "{case}");
        assert!(outcome.stderr.ends_with("lacks 1 objects that could not be read\n"), "{case}");
        assert!(streams || !outcome.stderr.contains("retrying"), "{case}");
    }
}

#[tokio::test]
async fn a_resource_with_no_verbs_gets_a_whole_sentence() {
    let outcome = start("stones", &serve_odd_item("{}", false).await).finish().await;
    assert_fails(&outcome, 1, &["stones cannot be watched: the server offers no verbs for it"]);
}
