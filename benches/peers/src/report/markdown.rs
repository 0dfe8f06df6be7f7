//! The Markdown table.

use super::{show_time, Cell, Line, Role, Table};
use crate::pools::FORKPOOL_C;
use crate::samples::{Fault, Samples, ROUND_TRIP};

pub fn table(table: &Table) -> String {
    let columns: Vec<_> = table.pools().into_iter().map(|pool| pool.0).collect();
    let mut header = ["row", "ratio", "best peer", "noise", "loses to"]
        .map(String::from)
        .to_vec();
    let through_c = table.pools().contains(&(FORKPOOL_C, Role::Reference));
    header.extend(through_c.then(|| "C ratio".into()));
    let baselines = table.suite.baselines.iter();
    let baselines: Vec<_> = baselines.filter(|pool| columns.contains(pool)).collect();
    header.extend(baselines.iter().map(|pool| format!("÷ {pool}")));
    header.extend(columns.iter().map(|&pool| pool.into()));

    let mut rows = vec![header];
    for line in &table.lines {
        let losses = [(Role::Peer, "peer"), (Role::Serial, "serial")];
        let losses: Vec<_> = losses
            .iter()
            .filter(|loss| line.loses_to(loss.0))
            .map(|loss| loss.1)
            .collect();
        let mut row = vec![
            line.row.name.clone(),
            show_standing(line, &table.columns[0]),
            line.best(Role::Peer).map_or("", |best| best.0).into(),
            line.noise()
                .map_or_else(String::new, |noise| format!("{:.0}%", 100.0 * noise)),
            losses.join(", "),
        ];
        row.extend(through_c.then(|| show_standing(line, FORKPOOL_C)));
        row.extend(baselines.iter().map(|pool| show_ratio(line.ratio_to(pool))));
        row.extend(columns.iter().map(|pool| {
            line.cell(pool)
                .map_or_else(String::new, |cell| show(line, cell))
        }));
        rows.push(row);
    }
    lay_out(rows)
}

/// A pool's ratio to the best peer or, on a row too short to share, its difference from serial.
fn show_standing(line: &Line, pool: &str) -> String {
    match line.cell(pool).and_then(|cell| line.overhead(cell)) {
        Some(nanos) => format!("{:+.2} µs", nanos / 1e3),
        None => show_ratio(line.ratio_of(pool)),
    }
}

fn show_ratio(ratio: Option<f64>) -> String {
    ratio.map_or_else(String::new, |ratio| format!("{ratio:.2}"))
}

fn show(line: &Line, cell: &Cell) -> String {
    match cell.figure {
        Ok(figure) if cell.role == Role::Unranked => format!("({})", line.show(figure)),
        Ok(figure) => line.show(figure),
        Err(Fault::Hangs) => "hangs".into(),
        Err(_) => "fails".into(),
    }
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
pub fn legend(samples: &Samples, subject: &str) -> String {
    let complete = samples
        .cells()
        .filter(|cell| cell.2.iter().all(Result::is_ok));
    let rounds = complete.map(|cell| cell.2.len()).min().unwrap_or(0);
    let statistic = if samples.fastest {
        "Fastest"
    } else {
        "Medians"
    };
    let plural = if rounds == 1 { "" } else { "s" };
    let mut text = format!(
        "{}. {statistic} of {rounds} round{plural}. Ratio: {subject} ÷ the best peer, round by round, or for a loop too short to share its difference from serial; a figure in brackets does not count.",
        samples.machines.join("; ")
    );
    if let Some(Ok(trip)) = samples.summary(ROUND_TRIP, ROUND_TRIP) {
        text += &format!(
            " A cache line's round trip between two cores: {}.",
            show_time(trip.nanos)
        );
    }
    text
}
