//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

pub const USAGE: &str = "usage: loader [--epochs N] [--workers W] [--rank R --world N] [FOLDER]";

pub struct Arguments {
    pub epochs: u64,
    pub workers: usize,
    pub rank: usize,
    pub world: usize,
    pub folder: Option<PathBuf>,
}

impl Arguments {
    /// `None` asks for help.
    pub fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Option<Self>, String> {
        let (mut epochs, mut workers, mut rank, mut world) = (3, 2, 0, 1);
        let mut folders = Vec::new();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let (name, value) = text
                .split_once('=')
                .map_or((&*text, None), |(a, b)| (a, Some(b)));
            let mut number = || {
                let value = (value.map(OsString::from).or_else(|| words.next()))
                    .ok_or_else(|| format!("{name} needs a number"))?;
                let digits = value.to_string_lossy();
                (digits
                    .trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
                    .parse::<u32>())
                .map_err(|_| format!("{name} needs a whole number, not {value:?}"))
            };
            match name {
                "--epochs" => epochs = number()?.into(),
                "--workers" => workers = number()? as usize,
                "--rank" => rank = number()? as usize,
                "--world" => world = number()? as usize,
                "--help" | "-h" => return Ok(None),
                "--" => folders.extend(&mut words),
                _ if name.starts_with('-') => return Err(format!("unknown option {name:?}")),
                _ => folders.push(word.clone()),
            }
        }
        if folders.len() > 1 {
            return Err(format!(
                "one folder is enough, not {folders:?}; quote a name with spaces"
            ));
        }
        let folder = folders.pop().map(PathBuf::from);
        Ok(Some(Self {
            epochs,
            workers,
            rank,
            world,
            folder,
        }))
    }
}
