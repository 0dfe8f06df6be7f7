//! Measures forkpool beside other thread pools. README.md gives the options and the method.

mod jobs;
mod measure;
mod options;
mod pools;
mod report;
mod rounds;
mod samples;
mod suites;
mod sys;

use options::Options;
use report::{chart, markdown, Line, Role, Table};
use samples::{Fault, Samples, ROUND_TRIP};
use std::{error::Error, process::ExitCode};

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("peers: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let options = Options::parse(lexopt::Parser::from_env())?;
    let Some((row, pool)) = &options.sample else {
        return compare(&options);
    };
    let Options { threads, span, .. } = options;
    let request = measure::Request {
        row,
        pool,
        library: options.library(pool),
        threads,
        span,
    };
    println!("{}", samples::encode(&request.measure()));
    Ok(())
}

fn compare(options: &Options) -> Result<(), Box<dyn Error>> {
    let mut samples = Samples::default();
    options
        .load
        .iter()
        .try_for_each(|path| samples.load(path))?;
    let suites = options.rows()?;
    let columns = options.columns(
        samples
            .cells()
            .map(|cell| pools::pool_of(cell.1))
            .filter(|&pool| pool != ROUND_TRIP),
    )?;
    if options.load.is_empty() {
        let rows: Vec<_> = suites.iter().flat_map(|(_, rows)| rows).collect();
        samples = rounds::run(options, &rows, &columns)?;
    } else if let Some(path) = &options.save {
        samples.save(path)?;
    }

    samples.fastest = options.fastest;

    let subject = &options.subject;
    let mut tables = Vec::new();
    for (suite, rows) in &suites {
        let lines = rows
            .iter()
            .map(|row| Line::new(row, &columns, subject, &samples));
        let table = Table {
            suite,
            lines: lines.filter(|line| !line.cells.is_empty()).collect(),
            columns: &columns,
        };
        if !table.lines.is_empty() {
            println!("{}", markdown::table(&table));
            tables.push(table);
        }
    }
    if tables.is_empty() {
        return Err("there are no samples of these rows and pools".into());
    }
    println!("{}", markdown::legend(&samples, subject));
    if let Some(folder) = &options.charts {
        chart::draw(folder, &tables, &samples.machines.join("; "))?;
    }

    for line in tables.iter().flat_map(|table| &table.lines) {
        let mut own = line
            .cells
            .iter()
            .filter(|cell| matches!(cell.role, Role::Subject | Role::Control));
        if let Some(fault) = own.find_map(|cell| cell.figure.as_ref().err()) {
            let verb = if *fault == Fault::Hangs {
                "hangs"
            } else {
                "fails"
            };
            return Err(format!("{subject} {verb} on {}", line.row.name).into());
        }
    }
    Ok(())
}
