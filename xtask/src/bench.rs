//! Builds and runs the benchmarks in `xtask/bench`.

use anyhow::Result;

use crate::workspace::{cargo, run};

/// It holds kube-rs's runtime and criterion, so it is linted but not built with the tests.
pub(crate) const PACKAGE: &str = "informer-bench";

pub(crate) fn bench(args: &[String]) -> Result<()> {
    let (program, args) = match args.split_first() {
        Some((first, filter)) if first == "micro" => {
            return run(cargo("bench")
                .args(["--package", PACKAGE, "--bench=micro", "--"])
                .args(filter));
        }
        Some((first, rest)) if first == "scale" || first == "growth" => (first.as_str(), rest),
        _ => ("compare", args),
    };
    run(cargo("build").args(["--release", "--package", PACKAGE, "--examples"]))?;
    run(cargo("run")
        .args(["--release", "--package", PACKAGE, "--example", program, "--"])
        .args(args))
}
