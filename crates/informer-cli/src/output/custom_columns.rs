//! `-o custom-columns`: a row for each change, with the values at the user's paths.

use anstyle::Style;

use super::change::{DIM, Options};
use super::grid::{Grid, Row};
use crate::json::Json;
use crate::jsonpath::{Node, Path};
use crate::text::printable;

/// An empty grid with kubectl's spacing.
pub(super) fn grid(columns: usize) -> Grid {
    Grid::new(3, 200, vec![3; columns])
}

pub(super) fn add(grid: &mut Grid, columns: &[(String, Path)], object: Json<'_>, opts: &Options) {
    if !grid.has_rows() && !opts.no_headers {
        let cells = columns.iter().map(|(heading, _)| (DIM, printable(heading).into_owned()));
        grid.push(Row { cells: cells.collect(), ..Row::default() });
    }
    let object = Node::new(object);
    let cells = columns.iter().map(|(_, path)| (Style::new(), cell(path, &object)));
    grid.push(Row { cells: cells.collect(), ..Row::default() });
}

fn cell(path: &Path, object: &Node<'_>) -> String {
    let values = path.find(object);
    let mut text = if values.is_empty() { "<none>" } else { "" }.to_owned();
    for (number, value) in values.iter().enumerate() {
        text.extend([if number == 0 { "" } else { "," }, &printable(&value.json().unquoted())]);
    }
    text
}
