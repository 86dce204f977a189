//! Builds and runs the benchmarks in `xtask/bench`.

use std::process::Command;

use anyhow::Result;

use crate::workspace::{BENCHMARKS, Workspace, cargo, run};

pub(crate) fn bench(args: &[String]) -> Result<()> {
    let (program, args) = match args.split_first() {
        Some((first, filter)) if first == "micro" => {
            return run(cargo("bench")
                .args(["--package", BENCHMARKS, "--bench=micro", "--"])
                .args(filter));
        }
        Some((first, rest))
            if ["scale", "growth", "fleet", "pages", "join"].contains(&&**first) =>
        {
            (first.as_str(), rest)
        }
        _ => ("compare", args),
    };
    // One build for all, so that the dependencies are compiled once.
    let packages = ["--package", BENCHMARKS, "--examples", "--package=informer-cli", "--bins"];
    run(cargo("build").arg("--release").args(packages))?;
    run(Command::new(Workspace::load()?.target.join("release/examples").join(program)).args(args))
}
