//! Medians, spread and ratios, as Markdown tables.

/// Sync CPU, CPU per event, steady memory and peak memory, in that order.
pub(crate) type Samples = [Vec<f64>; 4];

pub(crate) const MEASURES: [&str; 4] =
    ["Sync CPU, ms", "CPU per event, µs", "Steady RSS, MiB", "Relist peak, MiB"];

/// Ours, the start of the names of the peers whose best counts, and the targets.
const TARGETS: [(&str, &str, [&str; 4]); 6] = [
    ("informer packed", "client-go", ["0.5", "0.35", "0.15", "0.1"]),
    ("informer packed, paged", "client-go", ["none"; 4]),
    ("informer Pod", "client-go", ["0.85", "0.7", "none", "0.85"]),
    ("informer Pod", "kube-rs default", ["0.35", "0.45", "0.43", "0.25"]),
    ("informer Pod", "kube-rs stripped", ["none"; 4]),
    ("informer slim", "kube-rs slim", ["0.5", "0.6", "0.6", "0.5"]),
];

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut samples = samples.to_vec();
    samples.sort_by(f64::total_cmp);
    samples
}

pub(crate) fn median(samples: &[f64]) -> Option<f64> {
    let (samples, last) = (sorted(samples), samples.len().checked_sub(1)?);
    Some(samples[last / 2].midpoint(samples[samples.len() / 2]))
}

pub(crate) fn print(results: &[(&str, Samples)]) {
    let measures = MEASURES.join(" | ");
    println!("| Program | {measures} |\n| --- | --- | --- | --- | --- |");
    for (name, samples) in results {
        let cells =
            samples.each_ref().map(|samples| match (median(samples), &sorted(samples)[..]) {
                (Some(median), [least, .., most]) => {
                    format!("{median:.0} ({least:.0} to {most:.0})")
                }
                (Some(only), _) => format!("{only:.1}"),
                (None, _) => String::new(),
            });
        println!("| {name} | {} |", cells.join(" | "));
    }
    println!("\n| Ratio (target) | {measures} |\n| --- | --- | --- | --- | --- |");
    for (ours, theirs, targets) in TARGETS {
        let best = |is_it: &dyn Fn(&str) -> bool, measure: usize| {
            let rows = results.iter().filter(|(name, _)| is_it(name));
            rows.filter_map(|(_, samples)| median(&samples[measure])).min_by(f64::total_cmp)
        };
        let cells = [0, 1, 2, 3].map(|measure| {
            let ratio = best(&|name| name == ours, measure)?
                / best(&|name| name.starts_with(theirs), measure)?;
            Some(format!("{ratio:.2} ({})", targets[measure]))
        });
        if cells.iter().any(Option::is_some) {
            println!(
                "| {ours} over {theirs} | {} |",
                cells.map(Option::unwrap_or_default).join(" | ")
            );
        }
    }
}
