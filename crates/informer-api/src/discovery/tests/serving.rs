//! When a resource counts as gone.

use super::*;

const PATH: &str = "/apis/x.io/v1";

async fn serves(discovery: &Discovery) -> Result<bool, ErrorKind> {
    discovery.serves("x.io/v1", "widgets").await.map_err(|error| error.kind())
}

#[tokio::test(start_paused = true)]
async fn presence_takes_one_request_and_absence_is_confirmed() {
    let (script, discovery) = legacy(&["x.io"]);
    discovery.catalog().await.unwrap();
    script.take_asked();
    assert_eq!(serves(&discovery).await, Ok(true));
    assert_eq!(script.take_asked(), [PATH]);

    script.set(PATH, resource_list(&["Gadget"]));
    assert_eq!(serves(&discovery).await, Ok(false));
    assert_eq!(script.take_asked(), [PATH, PATH]);

    script.fail(PATH, 404);
    script.set("/apis", group_list(&[]));
    assert_eq!(serves(&discovery).await, Ok(false));
    assert_eq!(script.take_asked(), [PATH, PATH, "/apis"]);

    assert!(!discovery.serves("v2", "pods").await.unwrap());
    assert_eq!(script.take_asked(), ["/api/v2", "/api/v2", "/api"]);
}

#[tokio::test(start_paused = true)]
async fn a_half_started_server_confirms_nothing() {
    let (script, discovery) = aggregated(&[]);
    script.fail(PATH, 503);
    assert_eq!(serves(&discovery).await, Err(ErrorKind::Transport));

    script.fail(PATH, 404);
    let finish_starting = async {
        sleep(server::RECHECK_DELAY / 2).await;
        script.set(PATH, resource_list(&["Widget"]));
    };
    assert_eq!(tokio::join!(serves(&discovery), finish_starting).0, Ok(true));
}

#[tokio::test(start_paused = true)]
async fn a_404_that_the_list_of_groups_does_not_bear_out_confirms_nothing() {
    let (script, discovery) = legacy(&["x.io"]);
    script.fail(PATH, 404);
    assert_eq!(serves(&discovery).await, Err(ErrorKind::Transport));
    script.set("/apis", group_list(&[group("x.io", &[stale("v1")])]));
    assert_eq!(serves(&discovery).await, Err(ErrorKind::Transport));
    script.set("/apis", group_list(&[group("x.io", &[version("v1", &["Widget"])])]));
    assert_eq!(serves(&discovery).await, Ok(true));
    script.fail("/apis", 404);
    assert_eq!(serves(&discovery).await, Err(ErrorKind::Transport));
    script.fail(PATH, SILENCE);
    assert_eq!(serves(&discovery).await, Err(ErrorKind::TimedOut));
}
