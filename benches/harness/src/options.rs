//! The command line.

use crate::{Bench, Pool, Role, Row, Suite};
use lexopt::prelude::*;
use std::{path::PathBuf, process, thread, time::Duration};

const HELP: &str = "\
Measures forkpool beside other thread pools, and prints a Markdown table.

Usage: run [SUITE...] [OPTIONS]

  --rows A,B           only these rows, of any suite; `size-*` matches a prefix
  --pools A,B          only these pools, and the subject
  --subject NAME       the pool that is judged against the others [the first]
  --library NAME=PATH  add a shared library with pthreadpool's interface (repeatable)
  --rounds N           samples of each cell [7]
  --millis N           measuring time of a sample
  --fastest            show each cell's fastest sample
  --threads N          threads in a pool [one a core]
  --save FILE          write the samples to FILE
  --load FILE...       measure nothing, and merge the samples in these files
  --charts DIR         draw SVG charts in DIR
  --build-only         build what these rows and pools need, and measure nothing
";

pub struct Options<'a> {
    pub bench: &'a Bench,
    /// The suites and rows that were asked for.
    suites: Vec<String>,
    rows: Vec<String>,
    pools: Vec<String>,
    /// The benchmark's pools, and then the libraries.
    known_pools: Vec<Pool>,
    pub subject: String,
    pub rounds: usize,
    pub span: Duration,
    pub fastest: bool,
    pub threads: usize,
    pub save: Option<PathBuf>,
    pub load: Vec<PathBuf>,
    pub charts: Option<PathBuf>,
    pub build_only: bool,
}

impl<'a> Options<'a> {
    pub fn parse(bench: &'a Bench, mut args: lexopt::Parser) -> Result<Self, lexopt::Error> {
        let mut options = Self {
            bench,
            suites: Vec::new(),
            rows: Vec::new(),
            pools: Vec::new(),
            known_pools: bench.pools.clone(),
            subject: bench.pools[0].name.clone(),
            rounds: 7,
            span: Duration::from_millis(bench.millis as u64),
            threads: thread::available_parallelism().map_or(1, usize::from),
            fastest: false,
            save: None,
            load: Vec::new(),
            charts: None,
            build_only: false,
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
                Long("build-only") => options.build_only = true,
                Short('h') | Long("help") => {
                    println!("{HELP}\nPools: {}", names(&bench.pools).join(", "));
                    for suite in &bench.suites {
                        let rows = Vec::from_iter(suite.rows.iter().map(|row| &*row.name));
                        println!("\nSuite {}: {}", suite.name, rows.join(", "));
                    }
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
            Some((name, _)) if self.known_pools.iter().any(|pool| pool.name == name) => {
                Err(format!("--library: there is already a pool named {name}"))
            }
            Some((name, path)) if plain(name) && !name.is_empty() && !path.is_empty() => {
                self.known_pools.push(Pool {
                    library: Some(path.into()),
                    ..Pool::new(name, Role::Peer)
                });
                Ok(())
            }
            _ => Err("--library takes NAME=PATH, with a name of letters, digits and -_.+".into()),
        }
    }

    /// The chosen rows, by suite.
    pub fn rows(&self) -> Result<Vec<(&'a Suite, Vec<&'a Row>)>, String> {
        let all = &self.bench.suites;
        let suites = Vec::from_iter(all.iter().map(|suite| suite.name));
        let rows = all.iter().flat_map(|suite| &suite.rows);
        known("suite", &self.suites, &suites)?;
        known(
            "row",
            &self.rows,
            &Vec::from_iter(rows.map(|row| &*row.name)),
        )?;
        let chosen = |suite: &Suite, row: &Row| {
            if self.suites.is_empty() && self.rows.is_empty() {
                return suite.name == all[0].name || !self.load.is_empty();
            }
            matches(&self.suites, suite.name) || matches(&self.rows, &row.name)
        };
        let rows_of = |suite: &'a Suite| {
            let rows = suite.rows.iter().filter(|row| chosen(suite, row));
            (suite, rows.collect())
        };
        Ok(all.iter().map(rows_of).collect())
    }

    /// The subject, its control, and the other chosen columns out of those known and those `loaded`.
    pub fn columns<'b>(&self, loaded: impl Iterator<Item = &'b str>) -> Result<Vec<Pool>, String> {
        let mut all = self.known_pools.clone();
        for name in loaded {
            // Only a library can be unknown. Nothing is measured, so it needs no path.
            if all.iter().all(|pool| pool.name != name) {
                all.push(Pool {
                    library: Some(String::new()),
                    ..Pool::new(name, Role::Peer)
                });
            }
        }
        known("pool", &self.pools, &names(&all))?;
        let index = all.iter().position(|pool| pool.name == self.subject);
        let index = index.ok_or_else(|| unknown("pool", &self.subject, &names(&all)))?;
        let subject = Pool {
            role: Role::Subject,
            ..all.remove(index)
        };
        if self.pools.is_empty() {
            all.retain(|pool| !pool.is_optional);
        } else {
            all.retain(|pool| matches(&self.pools, &pool.name));
        }
        let control = subject.control();
        Ok([subject, control].into_iter().chain(all).collect())
    }
}

fn names(pools: &[Pool]) -> Vec<&str> {
    pools.iter().map(|pool| &*pool.name).collect()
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

fn known(kind: &str, patterns: &[String], names: &[&str]) -> Result<(), String> {
    match patterns
        .chunks(1)
        .find(|pattern| !names.iter().any(|name| matches(pattern, name)))
    {
        Some(pattern) => Err(unknown(kind, &pattern[0], names)),
        None => Ok(()),
    }
}

fn unknown(kind: &str, name: &str, names: &[&str]) -> String {
    format!(
        "there is no {kind} {name:?}; choose from {}",
        names.join(", ")
    )
}
