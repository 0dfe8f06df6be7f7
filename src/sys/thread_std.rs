//! Threads from std, on systems that have no `fork`.

use std::io;
use std::thread::{Builder, JoinHandle};

/// A running thread. Dropping it detaches.
#[derive(Debug)]
pub(crate) struct Thread(JoinHandle<()>);

/// Starts a thread.
pub(crate) fn spawn(
    name: &str,
    stack_size: usize,
    body: Box<dyn FnOnce() + Send>,
) -> io::Result<Thread> {
    let name = name.split('\0').next().unwrap_or_default().to_owned();
    let builder = Builder::new().name(name).stack_size(stack_size);
    builder.spawn(body).map(Thread)
}

impl Thread {
    /// Waits for the thread to end. A thread that joins itself detaches.
    pub(crate) fn join(self) {
        if self.0.thread().id() != std::thread::current().id() {
            std::mem::forget(self.0.join());
        }
    }
}
