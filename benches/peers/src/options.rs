//! The command line.

use crate::pools::{self, CONTROL_SUFFIX, FORKPOOL, SERIAL_CPP};
use crate::suites::{self, Row, Suite, SUITES};
use lexopt::prelude::*;
use std::{path::PathBuf, process, thread, time::Duration};

const HELP: &str = "\
Measures forkpool beside other thread pools, and prints a Markdown table.

Usage: peers [SUITE...] [OPTIONS]

  --rows A,B           only these rows, of any suite; `size-*` matches a prefix
  --pools A,B          only these pools, and the subject
  --subject NAME       the pool that is judged against the others [forkpool]
  --library NAME=PATH  add a shared library with pthreadpool's interface (repeatable)
  --rounds N           samples of each cell [7]
  --millis N           measuring time of a sample [40]
  --fastest            show each cell's fastest sample, not the median
  --threads N          threads in a pool [one a core]
  --save FILE          write the samples to FILE
  --load FILE...       measure nothing, and merge the samples in these files
  --charts DIR         draw SVG charts in DIR
";

pub struct Options {
    /// The suites and rows that were asked for.
    suites: Vec<String>,
    rows: Vec<String>,
    pools: Vec<String>,
    libraries: Vec<(String, String)>,
    pub subject: String,
    pub rounds: usize,
    pub span: Duration,
    pub fastest: bool,
    pub threads: usize,
    pub save: Option<PathBuf>,
    pub load: Vec<PathBuf>,
    pub charts: Option<PathBuf>,
    /// The row and pool of the one sample to take: how the program runs itself.
    pub sample: Option<(String, String)>,
}

impl Options {
    pub fn parse(mut args: lexopt::Parser) -> Result<Self, lexopt::Error> {
        let mut options = Self {
            suites: Vec::new(),
            rows: Vec::new(),
            pools: Vec::new(),
            libraries: Vec::new(),
            subject: FORKPOOL.into(),
            rounds: 7,
            span: Duration::from_millis(40),
            threads: thread::available_parallelism().map_or(1, usize::from),
            fastest: false,
            save: None,
            load: Vec::new(),
            charts: None,
            sample: None,
        };
        while let Some(arg) = args.next()? {
            match arg {
                Value(suite) => options.suites.push(suite.string()?),
                Long("rows") => options.rows.extend(list(&mut args)?),
                Long("pools") => options.pools.extend(list(&mut args)?),
                Long("subject") => options.subject = args.value()?.string()?,
                Long("library") => options.add_library(&args.value()?.string()?)?,
                Long("rounds") => options.rounds = count(&mut args, "rounds", 10_000)?,
                Long("millis") => {
                    options.span =
                        Duration::from_millis(count(&mut args, "millis", 600_000)? as u64)
                }
                Long("threads") => options.threads = count(&mut args, "threads", 4096)?,
                Long("fastest") => options.fastest = true,
                Long("save") => options.save = Some(args.value()?.into()),
                Long("load") => options.load.extend(args.values()?.map(PathBuf::from)),
                Long("charts") => options.charts = Some(args.value()?.into()),
                Long("sample") => {
                    options.sample = Some((args.value()?.string()?, args.value()?.string()?))
                }
                Short('h') | Long("help") => {
                    let suites: Vec<_> = SUITES.iter().map(|suite| suite.name).collect();
                    println!(
                        "{HELP}\nSuites: {}\nPools: {}",
                        suites.join(", "),
                        pools::NAMES.join(", ")
                    );
                    process::exit(0);
                }
                _ => return Err(arg.unexpected()),
            }
        }
        Ok(options)
    }

    fn add_library(&mut self, argument: &str) -> Result<(), String> {
        let plain = |name: &str| {
            name.chars()
                .all(|c| c.is_alphanumeric() || "-_.+".contains(c))
        };
        match argument.split_once('=') {
            Some((name, _)) if pools::NAMES.contains(&name) || self.library(name).is_some() => {
                Err(format!("--library: there is already a pool named {name}"))
            }
            Some((name, path)) if plain(name) && !name.is_empty() && !path.is_empty() => {
                self.libraries.push((name.into(), path.into()));
                Ok(())
            }
            _ => Err("--library takes NAME=PATH, with a name of letters, digits and -_.+".into()),
        }
    }

    /// The path of a pool that `--library` added.
    pub fn library(&self, pool: &str) -> Option<&str> {
        self.libraries
            .iter()
            .find(|(name, _)| name == pool)
            .map(|(_, path)| &**path)
    }

    /// The chosen rows, by suite.
    pub fn rows(&self) -> Result<Vec<(&'static Suite, Vec<Row>)>, String> {
        let suites: Vec<_> = SUITES.iter().map(|suite| suite.name.to_owned()).collect();
        let rows: Vec<_> = suites::all_rows().map(|row| row.name).collect();
        known("suite", &self.suites, &suites)?;
        known("row", &self.rows, &rows)?;
        let unchosen = self.suites.is_empty() && self.rows.is_empty();
        let chosen = |suite: &str, row: &Row| match unchosen {
            true => suite == SUITES[0].name || !self.load.is_empty(),
            false => matches(&self.suites, suite) || matches(&self.rows, &row.name),
        };
        let rows_of = |suite: &'static Suite| {
            let rows = (suite.rows)()
                .into_iter()
                .filter(|row| chosen(suite.name, row));
            (suite, rows.collect())
        };
        Ok(SUITES.iter().map(rows_of).collect())
    }

    /// The chosen columns, out of the built-in pools, the libraries and those `loaded`.
    pub fn columns<'a>(
        &'a self,
        loaded: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<String>, String> {
        let mut all = pools::NAMES.map(String::from).to_vec();
        for name in self.libraries.iter().map(|(name, _)| &**name).chain(loaded) {
            if !all.iter().any(|known| known == name) {
                all.push(name.into());
            }
        }
        known("pool", &self.pools, &all)?;
        let subject = all.iter().position(|name| *name == self.subject);
        all.remove(subject.ok_or_else(|| unknown("pool", &self.subject, &all))?);
        all.retain(|name| match self.pools.is_empty() {
            true => name != SERIAL_CPP,
            false => matches(&self.pools, name),
        });
        let mut columns = vec![
            self.subject.clone(),
            format!("{}{CONTROL_SUFFIX}", self.subject),
        ];
        columns.extend(all);
        Ok(columns)
    }
}

fn list(args: &mut lexopt::Parser) -> Result<Vec<String>, lexopt::Error> {
    Ok(args
        .value()?
        .string()?
        .split(',')
        .map(|name| name.trim().into())
        .collect())
}

fn count(args: &mut lexopt::Parser, option: &str, most: usize) -> Result<usize, lexopt::Error> {
    let count = args
        .value()?
        .string()?
        .trim()
        .parse()
        .ok()
        .filter(|count| (1..=most).contains(count));
    Ok(count.ok_or(format!("--{option} takes a number from 1 to {most}"))?)
}

fn matches(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        })
}

fn known(kind: &str, patterns: &[String], names: &[String]) -> Result<(), String> {
    match patterns
        .chunks(1)
        .find(|pattern| !names.iter().any(|name| matches(pattern, name)))
    {
        Some(pattern) => Err(unknown(kind, &pattern[0], names)),
        None => Ok(()),
    }
}

fn unknown(kind: &str, name: &str, names: &[String]) -> String {
    format!(
        "there is no {kind} {name:?}; choose from {}",
        names.join(", ")
    )
}
