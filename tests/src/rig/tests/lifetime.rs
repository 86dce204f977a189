//! Servers start despite a taken port, say why they cannot, and never outlive their owner.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use xtask::{Assets, Cluster, vars};

use crate::rig::{Options, binary, eventually, from_xtask};

fn assets() -> Assets {
    Assets::at(Path::new(&from_xtask(vars::ASSETS))).unwrap()
}

#[test]
fn a_port_that_turns_out_to_be_taken_is_replaced_and_gets_no_request() {
    let listener = || TcpListener::bind("127.0.0.1:0").unwrap();
    let port = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let (taken, mut asked) = (listener(), 0);
    let cluster = Cluster::start_on(&assets(), Options::default(), || {
        asked += 1;
        // etcd asks for two ports a try, so the fifth is kube-apiserver's first.
        Ok(if matches!(asked, 1 | 5) { port(&taken) } else { port(&listener()) })
    });
    assert_ne!(cluster.unwrap().access().port(), port(&taken));
    assert!(asked >= 6, "asked for {asked} ports");
    taken.set_nonblocking(true).unwrap();
    assert!(taken.accept().is_err());
}

#[test]
fn a_failed_start_shows_the_end_of_the_log() {
    let error = Cluster::start(&assets(), Options::default().flag("--no-such-flag")).unwrap_err();
    assert!(error.to_string().contains("unknown flag: --no-such-flag"), "{error}");
}

#[tokio::test]
async fn servers_and_their_folder_go_when_their_owner_is_killed() {
    let mut command = Command::new(binary("xtask"));
    let mut owner = command.arg("cluster").stdout(Stdio::piped()).spawn().unwrap();
    let kubeconfig = BufReader::new(owner.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let dir = Path::new(&kubeconfig).parent().unwrap();
    let port = xtask::Access::load(dir).unwrap().port();
    let serving = || TcpListener::bind(("127.0.0.1", port)).is_err();
    let was_serving = serving();

    owner.kill().unwrap();
    owner.wait().unwrap();
    assert!(was_serving);
    eventually("the port is free and the folder gone", async || !serving() && !dir.exists()).await;
}
