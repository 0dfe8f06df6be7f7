//! Starts the parent's threads, and reports one that stops making progress.
//!
//! It counts its own polls rather than time, so a run that is stopped and continued loses one poll.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;
use std::time::Duration;

use crate::child::Record;
use crate::random::Random;
use crate::sys;

const POLL: Duration = Duration::from_millis(50);
/// A minute's worth.
const POLLS_TO_HANG: u32 = 1200;

pub struct Watchdog {
    watched: Vec<Watched>,
    keep: bool,
}

struct Watched {
    name: &'static str,
    /// Set after each round, and cleared by each poll.
    moved: Arc<AtomicBool>,
    idle_polls: u32,
    record: Option<&'static Record>,
}

impl Watchdog {
    /// With `keep`, a hang is left alive after its report.
    pub fn new(keep: bool) -> Self {
        let watched = Vec::new();
        Self { watched, keep }
    }

    /// Starts a thread that runs `round` for ever.
    pub fn repeat(&mut self, name: &'static str, round: impl FnMut(&mut Random) + Send + 'static) {
        self.spawn(name, None, round);
    }

    /// The same, for a thread whose children write to `record`.
    pub fn repeat_forking(
        &mut self,
        record: &'static Record,
        round: impl FnMut(&mut Random) + Send + 'static,
    ) {
        self.spawn("forker", Some(record), round);
    }

    fn spawn(
        &mut self,
        name: &'static str,
        record: Option<&'static Record>,
        mut round: impl FnMut(&mut Random) + Send + 'static,
    ) {
        let moved = Arc::<AtomicBool>::default();
        self.watched.push(Watched {
            name,
            moved: moved.clone(),
            idle_polls: 0,
            record,
        });
        let mut random = Random::new(self.watched.len() as u64);
        // Small stacks share page tables, which makes a fork cheaper.
        let builder = std::thread::Builder::new().stack_size(256 << 10);
        let body = move || loop {
            round(&mut random);
            moved.store(true, SeqCst);
        };
        builder.name(name.into()).spawn::<_, ()>(body).unwrap();
    }

    /// Sleeps briefly, and ends the run if something has hung.
    pub fn poll(&mut self) {
        std::thread::sleep(POLL);
        for watched in &mut self.watched {
            let moved = watched.moved.swap(false, SeqCst);
            watched.idle_polls = if moved { 0 } else { watched.idle_polls + 1 };
        }
        let is_hung = |watched: &&Watched| watched.idle_polls >= POLLS_TO_HANG;
        if let Some(hung) = self.watched.iter().find(is_hung) {
            self.report_hang(hung);
        }
    }

    /// Returns when each thread has finished another round, so that a short run hides no hang.
    pub fn finish(mut self) {
        while !self.watched.is_empty() {
            self.poll();
            self.watched.retain(|watched| watched.idle_polls > 0);
        }
    }

    fn report_hang(&self, hung: &Watched) -> ! {
        sys::say(&format!("HUNG: thread {:?}", hung.name));
        let mut processes = children(hung);
        if let Some(record) = hung.record {
            sys::say(&format!("  {record}"));
        }
        if processes.is_empty() {
            processes.push(std::process::id());
        }
        for pid in processes {
            let threads = sys::describe_threads(pid).join("\n    ");
            sys::say(&format!("  process {pid}\n    {threads}"));
        }
        if self.keep {
            sys::say("Stopping, for a debugger. Kill the process group to finish.");
            sys::stop();
        }
        sys::fail("a hang")
    }
}

fn children(watched: &Watched) -> Vec<u32> {
    let pids = watched.record.iter().flat_map(|record| &record.pids);
    let pids = pids.map(|pid| pid.load(SeqCst));
    pids.filter(|&pid| pid != 0).collect()
}
