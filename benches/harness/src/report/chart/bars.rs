//! Each row as a group of bars, one for each pool.

use super::svg::{Svg, MARGIN};
use crate::report::{Cell, Table};
use crate::Role;

const LEFT: f64 = 230.0;
const TOP: f64 = 72.0;
/// The length of the slowest pool's bar.
const LENGTH: f64 = 400.0;
const HEIGHT: f64 = 18.0;
const GAP: f64 = 14.0;

pub fn draw(table: &Table, machine: &str) -> String {
    let is_drawn = |cell: &&Cell| cell.role != Role::Control;
    let cells = table.lines.iter().flat_map(|line| &line.cells);
    let height = HEIGHT * cells.filter(is_drawn).count() as f64 + GAP * table.lines.len() as f64;
    let mut svg = Svg::new(
        (LEFT + LENGTH + 130.0 + MARGIN, TOP + height),
        "The time of a call on each pool",
        &format!("{machine}. Shorter is faster. In brackets, the ratio to the best peer."),
    );
    let mut y = TOP;
    for line in &table.lines {
        let cells = || line.cells.iter().filter(is_drawn);
        let slowest = cells().filter_map(Cell::value).fold(0.0, f64::max);
        svg.text((MARGIN, y + 7.0), "strong", &line.row.name);
        for cell in cells() {
            let colour = match cell.role {
                Role::Subject => "#2f81f7",
                Role::Ours => "#86b6e6",
                Role::Release => "#b8c0c8",
                _ => "#f59e4b",
            };
            let length = cell.value().map_or(0.0, |value| LENGTH * value / slowest);
            let mut label = line.show(cell);
            let ratio = line.best(Role::Peer).and_then(|best| cell.ratio_to(best));
            label.extend(ratio.map(|ratio| format!(" ({ratio:.2})")));
            svg.text((LEFT - 8.0, y + 7.0), "end", &cell.pool.name);
            svg.tile((LEFT, y), (length.round(), HEIGHT - 4.0), colour);
            svg.text((LEFT + length + 8.0, y + 7.0), "", &label);
            y += HEIGHT;
        }
        y += GAP;
    }
    svg.finish()
}
