//! The Markdown table.

use super::{show_time, Line, Table};
use crate::options::Options;
use crate::samples::{Sample, Samples, ROUND_TRIP};
use crate::{Pool, Role};

pub fn table(table: &Table) -> String {
    let pools = table.pools();
    let mut columns = vec![column(table, "row", |line| Some(line.row.name.clone()))];
    columns.push(column(table, "best peer", |line| {
        Some(line.best(Role::Peer)?.pool.name.clone())
    }));
    columns.push(column(table, "noise", |line| {
        Some(format!("{:.0}%", 100.0 * line.noise()?))
    }));
    columns.push(column(table, "loses to", |line| Some(losses(line))));
    let is_judged = |pool: &&&Pool| matches!(pool.role, Role::Subject | Role::Ours);
    for &ours in pools.iter().filter(is_judged) {
        let is_baseline = |pool: &&&Pool| {
            pool.name != ours.name
                && pool.role != Role::Control
                && (pool.library.is_some() || ours.baselines.contains(&&*pool.name))
        };
        let baselines = Vec::from_iter(pools.iter().filter(is_baseline));
        // The best of one peer that has a column anyway would only repeat it.
        let mut peers = pools.iter().filter(|pool| pool.role == Role::Peer);
        if !matches!((peers.next(), peers.next()), (Some(only), None) if is_baseline(&only))
            || table.lines.iter().any(|line| line.row.too_short_to_share)
        {
            columns.push(ratios(table, ours, None));
        }
        columns.extend(baselines.iter().map(|pool| ratios(table, ours, Some(pool))));
    }
    for pool in pools {
        columns.push(column(table, &pool.name, |line| {
            line.cell(pool).map(|cell| match cell.role {
                Role::Unranked => format!("({})", line.show(cell)),
                _ => line.show(cell),
            })
        }));
    }
    columns[0].push("geometric mean".into());
    let row = |index: usize| {
        let cell = |column: &Vec<String>| column.get(index).cloned().unwrap_or_default();
        columns.iter().map(cell).collect()
    };
    lay_out((0..columns[0].len()).map(row).collect())
}

/// A heading, and a cell for each line.
fn column(table: &Table, heading: &str, cell: impl Fn(&Line) -> Option<String>) -> Vec<String> {
    let cells = table.lines.iter().map(cell).map(Option::unwrap_or_default);
    [heading.into()].into_iter().chain(cells).collect()
}

fn losses(line: &Line) -> String {
    let roles = [
        (Role::Peer, "peer"),
        (Role::Release, "release"),
        (Role::Serial, "serial"),
    ];
    let lost = roles.iter().filter(|(role, _)| line.loses_to(*role));
    Vec::from_iter(lost.map(|(_, name)| *name)).join(", ")
}

/// The column of a pool's ratios to another, or to the best peer. It ends with their geometric mean,
/// which leaves out the rows too short to share.
fn ratios(table: &Table, ours: &Pool, theirs: Option<&Pool>) -> Vec<String> {
    let ratio = |line: &Line| {
        let theirs = theirs.map_or(line.best(Role::Peer), |pool| line.cell(pool));
        line.cell(ours)?.ratio_to(theirs?)
    };
    let name = match ours.role {
        Role::Subject => "",
        _ => &ours.name,
    };
    let heading = format!("{name} ÷ {}", theirs.map_or("best", |pool| &pool.name));
    let mut column = column(table, heading.trim_start(), |line| {
        match line.overhead(line.cell(ours)?).filter(|_| theirs.is_none()) {
            Some(nanos) => Some(format!("{:+.2} µs", nanos / 1e3)),
            None => Some(format!("{:.2}", ratio(line)?)),
        }
    });
    let shared = table.lines.iter();
    let shared = shared.filter(|line| !line.row.too_short_to_share);
    let logs = Vec::from_iter(shared.filter_map(ratio).map(f64::ln));
    if !logs.is_empty() {
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        column.push(format!("{:.2}", mean.exp()));
    }
    column
}

/// Pads the cells, so that the table also reads well in a terminal.
fn lay_out(mut rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(3, usize::max)
    };
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let mut rule: Vec<_> = widths
        .iter()
        .map(|width| "-".repeat(width - 1) + ":")
        .collect();
    rule[0] = "-".repeat(widths[0]);
    rows.insert(1, rule);

    let mut text = String::new();
    for row in rows {
        text += &format!("| {:<1$} |", row[0], widths[0]);
        text.extend(
            row.iter()
                .zip(&widths)
                .skip(1)
                .map(|(cell, width)| format!(" {cell:>width$} |")),
        );
        text += "\n";
    }
    text
}

/// What a reader of the tables needs to know.
pub fn legend(samples: &Samples, options: &Options) -> String {
    let (machines, rounds) = (samples.machines.join("; "), samples.rounds());
    let statistic = if options.fastest {
        "The fastest of "
    } else {
        ""
    };
    let plural = if rounds == 1 { "" } else { "s" };
    let mut text = format!(
        "{machines}. {statistic}{rounds} round{plural}. A ratio with no name before its ÷ is for \
         `{}`. A loop too short to share shows its difference from serial. A figure in brackets does \
         not count.",
        options.subject
    );
    if let Some(Ok(trips)) = samples.cell(ROUND_TRIP, ROUND_TRIP) {
        text += &format!(
            " A cache line's round trip between two cores: {}.",
            show_time(Sample::median(&trips).nanos)
        );
    }
    text
}
