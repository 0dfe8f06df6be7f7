//! SVG charts of the tables.

mod bars;
mod grid;
mod speed_up;
mod svg;

use super::Table;
use crate::{Chart, Pool, Role};
use std::{fs, path::Path};

/// Draws `SUITE.svg` for each table, and `speed-up.svg` if the tables have what it takes.
pub fn draw(folder: &Path, tables: &[Table], machine: &str) -> Result<(), String> {
    let mut charts = Vec::new();
    for table in tables {
        charts.push(match table.suite.chart {
            Chart::Bars => (table.suite.name, Some(bars::draw(table, machine))),
            _ => (table.suite.name, grid::draw(table, machine)),
        });
        if let Chart::GridAndSpeedUp(prefix) = table.suite.chart {
            charts.push(("speed-up", speed_up::draw(table, prefix, machine)));
        }
    }
    let write = |(name, chart): (&str, Option<String>)| match chart {
        Some(chart) => fs::write(folder.join(format!("{name}.svg")), chart),
        None => Ok(()),
    };
    let written = fs::create_dir_all(folder).and_then(|()| charts.into_iter().try_for_each(write));
    written.map_err(|error| format!("{}: {error}", folder.display()))
}

/// The subject and the pools that it is compared with.
fn drawn_pools<'a>(table: &Table<'a>) -> Vec<&'a Pool> {
    let mut pools = table.pools();
    pools.retain(|pool| pool.role != Role::Control);
    pools
}
