//! A worker's memory limit.
//!
//! `RLIMIT_DATA` counts the stacks of threads, touched or not, and a pool has a thread for each
//! core. So that a limit means the same on every machine, it is raised for each thread that this
//! crate starts.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};

/// What a thread takes besides its stack: a signal stack, and the start of a heap of its own.
const THREAD_OVERHEAD: u64 = 320 << 10;

// SeqCst throughout: of two threads that raise the limit at once, one must see the other's peak.
/// The user's limit, or zero if this process is not a worker with one.
static LIMIT: AtomicU64 = AtomicU64::new(0);
/// The limit that the process was started with, which is never exceeded.
static CEILING: AtomicU64 = AtomicU64::new(u64::MAX);
/// What the live threads take.
static FOR_THREADS: AtomicU64 = AtomicU64::new(0);
/// The most that they have taken. The limit never comes down, since the C library keeps old stacks.
static PEAK: AtomicU64 = AtomicU64::new(0);

/// Caps the private writable memory of this process, unless a lower cap is in force.
pub(crate) fn limit_memory(bytes: u64) -> io::Result<()> {
    CEILING.store(
        getrlimit(Resource::Data).current.unwrap_or(u64::MAX),
        SeqCst,
    );
    // The kernel, too, reads a limit of zero as none.
    LIMIT.store(bytes.max(1), SeqCst);
    apply()
}

fn apply() -> io::Result<()> {
    loop {
        let peak = PEAK.load(SeqCst);
        let current = Some((LIMIT.load(SeqCst).saturating_add(peak)).min(CEILING.load(SeqCst)));
        setrlimit(
            Resource::Data,
            Rlimit {
                current,
                ..getrlimit(Resource::Data)
            },
        )?;
        if PEAK.load(SeqCst) == peak {
            return Ok(());
        }
    }
}

/// Room for one thread on top of the limit, held for as long as the thread lives.
pub(crate) struct ThreadAllowance(u64);

impl ThreadAllowance {
    /// Call it before the thread is created. It does nothing in a process with no limit of ours.
    pub(crate) fn new(stack_size: usize) -> Option<Self> {
        if LIMIT.load(SeqCst) == 0 {
            return None;
        }
        let size = (stack_size as u64).saturating_add(THREAD_OVERHEAD);
        let total = FOR_THREADS.fetch_add(size, SeqCst).saturating_add(size);
        PEAK.fetch_max(total, SeqCst);
        // If this fails, the thread may be refused, which its starter handles.
        let _ = apply();
        Some(Self(size))
    }
}

impl Drop for ThreadAllowance {
    fn drop(&mut self) {
        FOR_THREADS.fetch_sub(self.0, SeqCst);
    }
}
