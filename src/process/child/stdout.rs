//! Flushing a worker's standard output, since the `SIGKILL` that ends a worker flushes nothing.
//!
//! std has no `try_lock` for it, and a thread that a function has left behind may hold the lock
//! for ever. So while there is any such thread, a helper thread flushes, under a time limit.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::sync::lock;
use crate::sys::process::current::{self, ThreadCounter};
use crate::sys::thread;

const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct StdoutFlusher {
    thread_counter: Option<ThreadCounter>,
    /// Holds `None` if its thread was refused.
    flusher: OnceCell<Option<Arc<FlushThread>>>,
}

impl StdoutFlusher {
    pub(super) fn new() -> Self {
        Self {
            thread_counter: ThreadCounter::new(),
            flusher: OnceCell::new(),
        }
    }

    pub(super) fn flush(&self) {
        let threads = self
            .thread_counter
            .as_ref()
            .and_then(ThreadCounter::threads);
        let has_user_threads = threads.is_some_and(|threads| threads > 1 + thread::running());
        match has_user_threads.then(|| self.flusher.get_or_init(FlushThread::start)) {
            Some(Some(flusher)) => flusher.ask(),
            _ => flush_here(),
        }
    }
}

/// Flushes from any thread, even if the function hangs while it holds the lock.
pub(in crate::process) fn flush_or_give_up() {
    if let Some(flusher) = FlushThread::start() {
        flusher.ask();
    }
}

fn flush_here() {
    let _ = io::stdout().flush();
    current::flush_c_stdout();
}

#[derive(Default)]
struct FlushThread {
    is_busy: Mutex<bool>,
    changed: Condvar,
}

impl FlushThread {
    fn start() -> Option<Arc<Self>> {
        let this = Arc::new(Self::default());
        let shared = this.clone();
        let started = thread::spawn("forkpool-flush", 0, Box::new(move || shared.serve()));
        started.ok().map(|_| this)
    }

    fn serve(&self) {
        loop {
            drop(
                self.changed
                    .wait_while(lock(&self.is_busy), |is_busy| !*is_busy),
            );
            flush_here();
            *lock(&self.is_busy) = false;
            self.changed.notify_all();
        }
    }

    /// Has the thread flush, and waits briefly for that, unless an earlier flush is still stuck.
    fn ask(&self) {
        let mut is_busy = lock(&self.is_busy);
        if !std::mem::replace(&mut *is_busy, true) {
            self.changed.notify_all();
            drop(
                self.changed
                    .wait_timeout_while(is_busy, FLUSH_TIMEOUT, |is_busy| *is_busy),
            );
        }
    }
}
