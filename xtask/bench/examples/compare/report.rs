//! Medians, spread and ratios, as Markdown tables.

use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measure {
    SyncTime,
    ServerCpu,
    SyncCpu,
    EventCpu,
    PeakMemory,
    SteadyMemory,
    ServerAllocation,
}

/// The first five have targets, and are in the chart.
pub(crate) const MEASURES: [(Measure, &str); 7] = [
    (Measure::SyncTime, "Time to sync, ms"),
    (Measure::ServerCpu, "Server CPU, ms"),
    (Measure::SyncCpu, "CPU to sync, ms"),
    (Measure::EventCpu, "CPU per event, µs"),
    (Measure::PeakMemory, "Peak RSS, MiB"),
    (Measure::SteadyMemory, "Steady RSS, MiB"),
    (Measure::ServerAllocation, "Server allocates, MiB"),
];

/// Our row, the start of the names of the peers whose best counts, and the targets.
const TARGETS: [(&str, &str, [&str; 5]); 10] = [
    ("informer packed", "client-go", ["0.8", "1.1", "0.4", "0.35", "0.1"]),
    ("informer command", "client-go", ["0.8", "1.1", "0.4", "0.35", "0.1"]),
    ("informer slim", "client-go", ["0.8", "1.1", "0.35", "0.3", "0.1"]),
    ("informer Pod", "client-go", ["1.1", "1.1", "1.0", "0.7", ""]),
    ("informer slim", "kube-rs slim", [""; 5]),
    ("informer Pod", "kube-rs stripped", [""; 5]),
    ("informer Value", "client-go dynamic", ["", "", "1", "1", "1"]),
    ("informer Value", "kube-rs dynamic", ["", "", "1", "1", "1"]),
    ("informer struct", "client-go dynamic", ["", "", "1", "1", "1"]),
    ("informer struct", "kube-rs dynamic", ["", "", "1", "1", "1"]),
];

/// One program's results, sorted for each measure.
#[derive(Default)]
pub(crate) struct Samples(BTreeMap<Measure, Vec<f64>>);

impl Samples {
    pub(crate) fn push(&mut self, measure: Measure, value: f64) {
        let values = self.0.entry(measure).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    pub(crate) fn median(&self, measure: Measure) -> Option<f64> {
        let values = self.0.get(&measure)?;
        Some(values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
    }

    fn cell(&self, measure: Measure) -> Option<String> {
        Some(match (self.median(measure)?, &self.0[&measure][..]) {
            (median, [least, .., most]) => format!("{median:.0} ({least:.0} to {most:.0})"),
            (only, _) => format!("{only:.1}"),
        })
    }
}

pub(crate) fn print(results: &[(&str, Samples)]) {
    let row = |first: &str, cells: Vec<String>| println!("| {first} | {} |", cells.join(" | "));
    let head = |first: &str, measures: &[(Measure, &str)]| {
        row(first, measures.iter().map(|(_, title)| (*title).to_owned()).collect());
        row("---", vec!["---".to_owned(); measures.len()]);
    };
    head("Program", &MEASURES);
    for (name, samples) in results {
        row(name, MEASURES.map(|(measure, _)| samples.cell(measure).unwrap_or_default()).into());
    }
    println!();
    head("Ratio (target)", &MEASURES[..5]);
    for (ours, theirs, targets) in TARGETS {
        let cell = |(&(measure, _), target): (&(Measure, &str), &str)| {
            let best = |is_it: &dyn Fn(&str) -> bool| {
                let rows = results.iter().filter(|(name, _)| is_it(name));
                rows.filter_map(|(_, samples)| samples.median(measure)).min_by(f64::total_cmp)
            };
            let ratio = best(&|name| name == ours)? / best(&|name| name.starts_with(theirs))?;
            Some(format!("{ratio:.2} ({target})").replace(" ()", ""))
        };
        let cells: Vec<_> = MEASURES.iter().zip(targets).map(cell).collect();
        if cells.iter().any(Option::is_some) {
            let cells = cells.into_iter().map(Option::unwrap_or_default).collect();
            row(&format!("{ours} over {theirs}"), cells);
        }
    }
}
