//! The `cargo xtask` command.

mod bench;
#[cfg(test)]
mod guarantees;
mod picture;
mod release;
mod schema;
mod soak;
mod workspace;

use std::process::{Command, ExitCode};
use std::thread;

use anyhow::{Context, Result, bail};
use xtask::{Assets, Cluster, Options, vars};

use crate::soak::{real_soak, soak};
use crate::workspace::{Workspace, cargo, run};

const USAGE: &str = "\
Usage: cargo xtask TASK [--kubernetes VERSION]

Tasks:
  test
      Check format, lints and docs, then run every test, with real servers.
  e2e [FILTER]... [--no-programs] [-- TEST-OPTION...]
      Run only the tests in tests/. --no-programs skips building the workspace's
      binaries and examples; the tests that run them then fail.
  cluster [--uncached]
      Start a server, print its kubeconfig's path and wait for Ctrl-C.
      --uncached turns its watch cache off, so that it serves streaming lists.
  soak [--histories N] [--seed N]
      Run each property test on N generated cases (default: 100000) in an optimised build.
  soak --real [--minutes N] [--seed N]
      Churn a real server and inflict random faults, for 30 minutes by default. It fails if
      an informer diverges, or if memory, tasks or file descriptors grow. Linux only.
  bench [--pods N] [--deployments N] [--custom] [--rounds N] [--idle SECONDS] [--sync-only]
        [--link MBIT,MS] [--only TEXT,...] [--also 'MODE OPTION...']... [--chart FILE]
      Compare with kube-rs, and with the client-go build in $INFORMER_BENCH_CLIENT_GO.
      --custom stores the pods as custom resources. --link slows the network. --also adds a row
      with those arguments for xtask/bench/examples/peer-informer.rs.
  bench scale PODS [DEPLOYMENTS] | bench micro [FILTER]
      Measure the informer alone: memory and reads at scale, or criterion's benchmarks.
  bench --controllers [--pods N] [--rounds N]
      Measure a failover with those pods as the input, and how long writes hold a key.
  bench --shards [--pods N]
      Measure the reconciles and the memory of 1, 2 and 4 replicas of a shard group.
  bench --restarts [--pods N] [--rounds N]
      Measure a restart from a saved cache, and what saving costs.
  bench fleet
      Measure 500 fake clusters in one set, and then a thousand joins and leaves.
  bench pages [OBJECTS]...
      Measure a page of 50 from an ordered index (default: at 10000 and 1000000 objects).
  bench join [SERVICES]...
      Measure a derived collection that joins Services to 100 Pods each (default: 100 and 1000).
  bench growth [FILTER]
      Measure how CPU time grows with ten times the sources, waits, handlers, views or types.
  features
      Build each crate with no feature, and with each feature alone.
  package
      Package the crates. Then, outside the checkout, install the command and build a program
      on the libraries, from those packages and from git. All must be committed.
  picture
      Run the command on a real server, through an outage, and draw that run in docs/command.svg.
  schema FOLDER VERSION
      Generate the protobuf schema table from the Go types of that Kubernetes version. FOLDER
      holds k8s.io/{api,apimachinery,apiextensions-apiserver,kube-aggregator}.
  semver REVISION
      Check that the public API is compatible with that at a git revision. It needs
      cargo-semver-checks.

The servers' binaries are those of --kubernetes (1.25 to 1.34), else those in the folder
$KUBEBUILDER_ASSETS, else pinned ones. They are installed from conda-forge into
$INFORMER_CACHE_DIR (default: ~/.cache/informer).";

#[derive(Debug, PartialEq)]
enum Task {
    Help,
    Bench(Vec<String>),
    Test,
    Features,
    Package,
    Picture,
    Schema { folder: String, version: String },
    Semver(String),
    E2e { test_args: Vec<String>, programs: bool },
    Cluster { uncached: bool },
    Soak { real: bool, histories: u64, minutes: u64, seed: Option<u64> },
}

fn main() -> ExitCode {
    let args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    let result = parse(args).and_then(|(task, version)| {
        let assets = || Assets::obtain(version.as_deref());
        match task {
            Task::Help => {
                println!("{USAGE}");
                Ok(())
            }
            Task::Bench(args) => bench::bench(&args),
            Task::Features => release::features(),
            Task::Package => release::package(),
            Task::Picture => picture::picture(&assets()?),
            Task::Schema { folder, version } => schema::write(folder.as_ref(), &version),
            Task::Semver(revision) => release::semver(&revision),
            Task::Test => test(&assets()?),
            Task::E2e { test_args, programs } => e2e(&assets()?, &test_args, programs),
            Task::Cluster { uncached: true } => cluster(&assets()?, Options::uncached()),
            Task::Cluster { uncached: false } => cluster(&assets()?, Options::default()),
            Task::Soak { real: true, minutes, seed, .. } => real_soak(&assets()?, minutes, seed),
            Task::Soak { real: false, histories, seed, .. } => soak(histories, seed),
        }
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

/// Returns the task and the Kubernetes version asked for.
fn parse(mut args: impl Iterator<Item = String>) -> Result<(Task, Option<String>)> {
    let mut task = match args.next().as_deref() {
        None | Some("help" | "--help" | "-h") => Task::Help,
        Some("bench") => return Ok((Task::Bench(args.collect()), None)),
        Some("features") => Task::Features,
        Some("package") => Task::Package,
        Some("picture") => Task::Picture,
        Some("schema") => {
            let mut next = || args.next().context("schema needs a folder and a Kubernetes version");
            Task::Schema { folder: next()?, version: next()? }
        }
        Some("semver") => Task::Semver(args.next().context("semver needs a git revision")?),
        Some("test") => Task::Test,
        Some("e2e") => Task::E2e { test_args: Vec::new(), programs: true },
        Some("cluster") => Task::Cluster { uncached: false },
        Some("soak") => Task::Soak { real: false, histories: 100_000, minutes: 30, seed: None },
        Some(other) => bail!("there is no task {other:?}\n\n{USAGE}"),
    };
    let mut version = None;
    while let Some(arg) = args.next() {
        match (&mut task, arg.as_str()) {
            (_, "--help" | "-h") => return Ok((Task::Help, None)),
            (_, "--kubernetes") => {
                version = Some(args.next().context("--kubernetes needs a version")?);
            }
            (_, _) if arg.starts_with("--kubernetes=") => {
                version = arg.split_once('=').map(|(_, value)| value.to_owned());
            }
            (Task::Cluster { uncached }, "--uncached") => *uncached = true,
            (Task::Soak { real, .. }, "--real") => *real = true,
            (Task::Soak { minutes, .. }, "--minutes") => *minutes = number(&arg, args.next())?,
            (Task::Soak { histories, .. }, "--histories") => {
                *histories = number(&arg, args.next())?
            }
            (Task::Soak { seed, .. }, "--seed") => *seed = Some(number(&arg, args.next())?),
            (Task::E2e { programs, .. }, "--no-programs") => *programs = false,
            (Task::E2e { test_args, .. }, "--") => test_args.extend(args.by_ref()),
            (Task::E2e { test_args, .. }, _) if !arg.starts_with('-') => test_args.push(arg),
            _ => bail!("unexpected argument {arg:?}\n\n{USAGE}"),
        }
    }
    Ok((task, version))
}

fn number(option: &str, value: Option<String>) -> Result<u64> {
    value.and_then(|text| text.parse().ok()).with_context(|| format!("{option} needs a number"))
}

fn test(assets: &Assets) -> Result<()> {
    let workspace = Workspace::load()?;
    run(cargo("fmt").args(["--all", "--check"]))?;
    for outside in ["xtask/unpack/Cargo.toml", "fuzz/Cargo.toml"] {
        run(cargo("fmt").args(["--manifest-path", outside, "--check"]))?;
    }
    run(workspace.cargo_with_benchmarks("clippy").args(["--all-targets", "--", "-D", "warnings"]))?;
    let fuzz = ["--manifest-path=fuzz/Cargo.toml", "--no-default-features", "--target-dir"];
    run(cargo("clippy").args(fuzz).arg(&workspace.target).args(["--", "-D", "warnings"]))?;
    run(workspace.cargo("doc").arg("--no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    let programs = workspace.build(&["--all-targets"])?;
    with_servers(
        assets,
        workspace.cargo("test").arg("--no-fail-fast").env(vars::PROGRAMS, programs),
    )
}

fn e2e(assets: &Assets, test_args: &[String], programs: bool) -> Result<()> {
    let tests = || {
        let mut command = cargo("test");
        command.args(["--package=informer-tests", "--lib"]);
        command
    };
    // Built first, so that no server waits for the compiler.
    run(tests().arg("--no-run"))?;
    let mut tests = tests();
    if programs {
        tests.env(vars::PROGRAMS, Workspace::load()?.build(&["--bins", "--examples"])?);
    }
    with_servers(assets, tests.arg("--").args(test_args))
}

/// Runs `tests` with the two shared servers.
fn with_servers(assets: &Assets, tests: &mut Command) -> Result<()> {
    eprintln!("Starting two servers from {}", assets.dir().display());
    let (cached, uncached) = thread::scope(|scope| {
        let uncached = scope.spawn(|| Cluster::start(assets, Options::uncached()));
        (Cluster::start(assets, Options::default()), uncached.join())
    });
    let cached = cached?;
    let uncached = uncached.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    run(tests
        .env(vars::ASSETS, assets.dir())
        .env(vars::CACHED, cached.access().dir())
        .env(vars::UNCACHED, uncached.access().dir()))
}

fn cluster(assets: &Assets, options: Options) -> Result<()> {
    let cluster = Cluster::start(assets, options)?;
    let access = cluster.access();
    println!("{}", access.write_kubeconfig(&access.url(), &access.admin().token)?.display());
    eprintln!("Serving on {} with the kubeconfig above. Ctrl-C stops it.", access.url());
    eprintln!("kubectl: {}", assets.program("kubectl").display());
    loop {
        thread::park();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<(Task, Option<String>)> {
        parse(line.split(' ').map(String::from))
    }

    #[test]
    fn filters_and_test_options_reach_the_tests() {
        let test_args = vec!["proxy".into(), "--nocapture".into()];
        assert_eq!(
            parsed("e2e proxy --kubernetes 1.29 --no-programs -- --nocapture").unwrap(),
            (Task::E2e { test_args, programs: false }, Some("1.29".into()))
        );
    }

    #[test]
    fn a_wrong_argument_is_named() {
        for (line, message) in [
            ("tset", "there is no task \"tset\""),
            ("test --uncached", "unexpected argument \"--uncached\""),
            ("cluster --kubernetes", "--kubernetes needs a version"),
            ("semver", "semver needs a git revision"),
            ("soak --histories", "--histories needs a number"),
            ("soak --real --minutes ten", "--minutes needs a number"),
        ] {
            assert_eq!(parsed(line).unwrap_err().to_string().lines().next(), Some(message));
        }
    }
}
