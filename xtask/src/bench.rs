//! Builds and runs the benchmarks in `xtask/bench`.

use anyhow::Result;

use crate::workspace::{BENCHMARKS, cargo, run};

pub(crate) fn bench(args: &[String]) -> Result<()> {
    let (program, args) = match args.split_first() {
        Some((first, filter)) if first == "micro" => {
            return run(cargo("bench")
                .args(["--package", BENCHMARKS, "--bench=micro", "--"])
                .args(filter));
        }
        Some((first, rest)) if first == "scale" || first == "growth" => (first.as_str(), rest),
        _ => ("compare", args),
    };
    run(cargo("build").args(["--release", "--package", BENCHMARKS, "--examples"]))?;
    run(cargo("run")
        .args(["--release", "--package", BENCHMARKS, "--example", program, "--"])
        .args(args))
}
