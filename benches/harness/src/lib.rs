//! What the comparisons share. A comparison describes its rows and pools as a [`Bench`], and
//! [`main`] takes the samples and reports them. README.md gives the options and the method.

mod bench;
mod build;
pub mod clock;
pub mod cores;
mod options;
mod report;
mod request;
mod round_trip;
mod rounds;
pub mod samples;
pub mod sys;

pub use bench::{Bench, Chart, Pool, Role, Row, Suite, PTHREADPOOL, SYSTEM_PTHREADPOOL};
pub use build::{build, c_library, output_of, Side};
pub use request::Request;

use options::Options;
use report::{chart, markdown, Line, Table};
use samples::{Fault, Samples};
use std::{error::Error, process::ExitCode};

/// Runs the comparison that the command line asks for.
pub fn main(bench: &Bench) -> ExitCode {
    match compare(bench) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn compare(bench: &Bench) -> Result<(), Box<dyn Error>> {
    let options = Options::parse(bench, lexopt::Parser::from_env())?;
    let mut samples = Samples::default();
    for path in &options.load {
        samples.load(path)?;
    }
    let suites = options.rows()?;
    let columns = options.columns(samples.pools())?;
    if options.load.is_empty() {
        let rows = suites.iter().flat_map(|(_, rows)| rows.iter().copied());
        samples = rounds::run(&options, rows, &columns)?;
    } else if let Some(path) = &options.save {
        samples.save(path)?;
    }
    if options.build_only {
        return Ok(());
    }

    let mut tables = Vec::new();
    for (suite, rows) in suites {
        let line = |row| Line::new(row, &columns, &samples, options.fastest);
        let mut lines = Vec::from_iter(rows.into_iter().map(line));
        lines.retain(|line| !line.cells.is_empty());
        if !lines.is_empty() {
            tables.push(Table {
                suite,
                lines,
                columns: &columns,
            });
        }
    }
    if tables.is_empty() {
        return Err("there are no samples of these rows and pools".into());
    }
    for table in &tables {
        println!("{}", markdown::table(table));
    }
    println!("{}", markdown::legend(&samples, &options));
    if let Some(folder) = &options.charts {
        chart::draw(folder, &tables, &samples.machines.join("; "))?;
    }

    for line in tables.iter().flat_map(|table| &table.lines) {
        let judged = [Role::Subject, Role::Control, Role::Ours];
        for cell in line.cells.iter().filter(|cell| judged.contains(&cell.role)) {
            let verb = match cell.figure {
                Ok(_) => continue,
                Err(Fault::Hangs) => "hangs",
                Err(_) => "fails",
            };
            return Err(format!("{} {verb} on {}", cell.pool.name, line.row.name).into());
        }
    }
    Ok(())
}
