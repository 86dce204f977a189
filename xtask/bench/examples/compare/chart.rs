//! The medians as bars, in SVG.

use crate::report::{MEASURES, Samples};

const NAMES: usize = 180;
const PANEL: usize = 150;
/// The longest bar, which leaves room for its figure.
const BAR: f64 = 105.0;
const ROW: usize = 22;

pub(crate) fn chart(results: &[(&str, Samples)]) -> String {
    let measures = &MEASURES[..5];
    let (width, height) = (NAMES + PANEL * measures.len(), ROW * (results.len() + 2));
    let text = |x: usize, row: usize, style: &str, text: &str| {
        format!(r#"<text x="{x}" y="{}"{style}>{text}</text>"#, ROW * (row + 1))
    };
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
    ];
    for (row, (name, _)) in results.iter().enumerate() {
        lines.push(text(NAMES - 10, row + 1, r#" text-anchor="end""#, name));
    }
    for (panel, (measure, title)) in measures.iter().enumerate() {
        let x = NAMES + PANEL * panel;
        lines.push(text(x, 0, r#" font-weight="bold""#, title));
        let medians = results.iter().map(|(_, samples)| samples.median(*measure).unwrap_or(0.0));
        let longest = medians.clone().fold(f64::MIN_POSITIVE, f64::max);
        for (row, ((name, _), value)) in results.iter().zip(medians).enumerate() {
            let (y, length) = (ROW * (row + 2) - 12, (value / longest * BAR).ceil() as usize);
            let fill = if name.starts_with("informer") { "#1f6fb2" } else { "#a8adb3" };
            lines.push(format!(
                r#"<rect x="{x}" y="{y}" width="{length}" height="15" fill="{fill}"/>"#
            ));
            lines.push(text(x + length + 4, row + 1, "", &format!("{value:.0}")));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}
