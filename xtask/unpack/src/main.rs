//! `conda-unpack FOLDER SPEC...` unpacks the newest conda-forge package that matches each spec.
//!
//! Dependencies are ignored, which suits statically linked programs. A whole conda client would
//! need a solver, and the one on crates.io (`rattler-bin`) does not build without CMake.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, Matches, Subdir};
use rattler_package_streaming::fs::extract;
use rattler_repodata_gateway::Gateway;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(1);
    let folder = PathBuf::from(args.next().context("usage: conda-unpack FOLDER SPEC...")?);
    let downloads = folder.join("downloads");
    std::fs::create_dir_all(&downloads)?;

    #[allow(deprecated, reason = "ring builds with a C compiler alone, and quickly")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder()
        .user_agent("conda-unpack")
        .connect_timeout(std::time::Duration::from_secs(30))
        .read_timeout(std::time::Duration::from_secs(120))
        .build()?;
    let gateway = Gateway::builder().with_client(http.clone()).with_cache_dir(&downloads).finish();
    let config = ChannelConfig::default_with_root_dir(folder.clone());
    let channel = Channel::from_str("conda-forge", &config)?;
    let platform = Subdir::current().context("conda-forge does not know this platform")?;

    for spec in args {
        let spec: MatchSpec = spec.to_string_lossy().parse()?;
        let found = gateway.query([channel.clone()], [platform], [spec.clone()]).await?;
        let record = (found.iter().flat_map(|records| records.iter()))
            .filter(|record| spec.matches(&record.package_record))
            .max()
            .with_context(|| format!("conda-forge has no {spec} for {platform}"))?;
        let name = record.url.path_segments().and_then(Iterator::last).context("no file name")?;
        eprintln!("Unpacking {name}");
        let response = http.get(record.url.clone()).send().await?.error_for_status()?;
        let archive = downloads.join(name);
        std::fs::write(&archive, response.bytes().await?)?;
        let unpacked = extract(&archive, &folder)?;
        let intact = match &record.package_record.sha256 {
            Some(sha256) => *sha256 == unpacked.sha256,
            None => record.package_record.md5 == Some(unpacked.md5),
        };
        ensure!(intact, "{name} does not have the checksum that the channel lists");
    }
    Ok(std::fs::remove_dir_all(downloads)?)
}
