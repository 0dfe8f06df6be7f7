//! Times one rayon program on rayon's own core and on ours. `run` builds it both ways.
//!
//! Usage: `original PATCHED [ROW_PREFIX]...`. Each sample is a new process, and each round takes
//! one sample of every column in a new order.

#[cfg(feature = "crates")]
mod crates;
mod rows;
mod sample;

use rows::Row;
use sample::Caller;
use std::path::Path;
use std::process::Command;

const ROUNDS: usize = 9;

struct Column {
    name: &'static str,
    patched: bool,
    caller: Caller,
}

const fn column(name: &'static str, patched: bool, caller: Caller) -> Column {
    Column {
        name,
        patched,
        caller,
    }
}

/// The first column is the one that is judged, and the second is rayon as most programs call it.
const COLUMNS: [Column; 6] = [
    column("ours", true, Caller::Outside),
    column("rayon", false, Caller::Outside),
    column("ours inside", true, Caller::Inside),
    column("rayon inside", false, Caller::Inside),
    column("chili", false, Caller::Chili),
    column("forte", false, Caller::Forte),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let rows = rows::all();
    match &arguments[..] {
        [flag, row, column] if flag == "--sample" => {
            let row = rows.iter().find(|known| known.name == row);
            let column = COLUMNS.iter().find(|known| known.name == column);
            let caller = column.expect("no such column").caller;
            println!("{}", sample::take(row.expect("no such row"), caller));
        }
        [patched, prefixes @ ..] => {
            let chosen = |row: &&Row| {
                prefixes.is_empty() || prefixes.iter().any(|start| row.name.starts_with(start))
            };
            let names = COLUMNS.map(|column| column.name).join(" | ");
            println!("| Row | ÷ best peer | ÷ rayon | {names} |");
            println!("|---|{}", "--:|".repeat(COLUMNS.len() + 2));
            for row in rows.iter().filter(chosen) {
                report(row, &measure(row, Path::new(patched)));
            }
            println!("\nµs a call; idle-cpu in percent of a core. Medians of {ROUNDS} rounds.");
        }
        [] => panic!("use benches/rayon/run"),
    }
}

/// The samples of each column, which are none if it cannot run the row.
fn measure(row: &Row, patched: &Path) -> Vec<Vec<f64>> {
    let original = std::env::current_exe().expect("this program has a path");
    let mut samples = vec![Vec::new(); COLUMNS.len()];
    let mut order = Vec::from_iter(COLUMNS.iter().enumerate());
    order.retain(|(_, column)| column.caller.can_run(row));
    for _ in 0..ROUNDS {
        fastrand::shuffle(&mut order);
        for &(index, column) in &order {
            let mut command = Command::new(if column.patched { patched } else { &original });
            let output = command.args(["--sample", row.name, column.name]).output();
            let output = output.expect("the program starts");
            let figure = String::from_utf8_lossy(&output.stdout).trim().parse();
            samples[index].push(figure.unwrap_or_else(|_| panic!("{command:?}: {output:?}")));
        }
    }
    samples
}

fn report(row: &Row, samples: &[Vec<f64>]) {
    // Round by round, which cancels the changes in a shared host's speed.
    let ratio = |peer: &[f64]| median(samples[0].iter().zip(peer).map(|(a, b)| a / b).collect());
    let peers = COLUMNS.iter().zip(samples).filter(|peer| !peer.0.patched);
    let to_best = peers.filter_map(|peer| ratio(peer.1)).fold(0.0, f64::max);
    let to_rayon = ratio(&samples[1]).expect("rayon runs every row");
    print!("| {} | {to_best:.2} | {to_rayon:.2} |", row.name);
    for column in samples {
        match median(column.clone()) {
            Some(figure) => print!(" {figure:.0$} |", usize::from(figure < 100.0)),
            None => print!(" |"),
        }
    }
    println!();
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
