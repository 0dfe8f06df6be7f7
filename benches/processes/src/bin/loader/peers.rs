//! What the loader is compared with: PyTorch, and processes that only fill buffers.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use crate::{fill, Shape, WARM_UP, WORKERS};

pub const FILL_ROLE: &str = "--fill";

/// A process that answers each line with a rate.
pub struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Peer {
    fn start(command: &mut Command) -> Option<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .ok()?;
        let output = BufReader::new(child.stdout.take()?);
        Some(Self { child, output })
    }

    /// Runs `script`, and gives PyTorch's version too. `PYTHON` names the interpreter, by default Debian's.
    pub fn torch(script: &str) -> Option<(Self, String)> {
        if forkpool_process_benches::is_twin() {
            return None;
        }
        let python = std::env::var_os("PYTHON").unwrap_or("/usr/bin/python3".into());
        let numbers = [WORKERS, WARM_UP].map(|number| number.to_string());
        let peer = Self::start(Command::new(python).args(["-c", script]).args(numbers));
        let found = peer
            .map(|mut peer| (peer.line(), peer))
            .filter(|(version, _)| !version.is_empty());
        if found.is_none() {
            eprintln!("PyTorch is left out: install Debian's python3-torch, or set PYTHON");
        }
        found.map(|(version, peer)| (peer, version))
    }

    pub fn filler() -> Self {
        Self::start(Command::new(std::env::current_exe().unwrap()).arg(FILL_ROLE)).unwrap()
    }

    pub fn ask(&mut self, shape: Shape, batches: usize) -> &mut Self {
        self.say(&format!("{} {} {batches}", shape.values, shape.size))
    }

    pub fn say(&mut self, line: &str) -> &mut Self {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self
    }

    pub fn rate(&mut self) -> f64 {
        self.line().parse().expect("the peer failed")
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().into()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// Fills one private buffer over and over, which nobody reads.
pub fn serve_as_filler() {
    let mut buffer = Vec::new();
    for line in std::io::stdin().lines() {
        let numbers: Vec<usize> = line
            .unwrap()
            .split(' ')
            .map(|word| word.parse().unwrap())
            .collect();
        let [values, size, batches] = numbers[..] else {
            panic!("three numbers")
        };
        buffer.resize(values * size, 1.0);
        let started = Instant::now();
        for batch in 0..batches {
            fill(black_box(&mut buffer), values, batch * size..);
        }
        println!("{}", batches as f64 / started.elapsed().as_secs_f64());
    }
}
