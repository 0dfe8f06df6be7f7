//! SVG charts of the tables.

mod grid;
mod speed_up;
mod svg;

use super::{Role, Table};
use std::{fs, path::Path};

/// Draws `SUITE.svg` for each table, and `speed-up.svg` if the tables have what it takes.
pub fn draw(folder: &Path, tables: &[Table], machine: &str) -> Result<(), String> {
    let grids = tables
        .iter()
        .filter_map(|table| Some((table.suite.name, grid::draw(table, machine)?)));
    let curves = tables
        .iter()
        .filter_map(|table| Some(("speed-up", speed_up::draw(table, machine)?)));
    let written = fs::create_dir_all(folder).and_then(|()| {
        grids
            .chain(curves)
            .try_for_each(|(name, chart)| fs::write(folder.join(format!("{name}.svg")), chart))
    });
    written.map_err(|error| format!("{}: {error}", folder.display()))
}

/// The subject and the pools that it is compared with.
fn drawn_pools<'a>(table: &Table<'a>) -> Vec<(&'a str, Role)> {
    let mut pools = table.pools();
    pools.retain(|pool| pool.1 != Role::Control);
    pools
}
