//! Threads on systems that have neither `fork` nor signal masks.

use std::io;
use std::thread::{Builder, JoinHandle};

use super::Options;

/// A running thread. Dropping it detaches.
#[derive(Debug)]
pub(crate) struct Thread(JoinHandle<()>);

/// Starts a thread for the user's tasks.
pub(crate) fn spawn_worker(
    name: Option<&str>,
    options: &Options,
    body: Box<dyn FnOnce() + Send>,
) -> io::Result<Thread> {
    crate::sys::pin_library();
    // Windows keeps a few pages of the reservation for itself, and std rounds it up unchecked.
    let stack_size = isize::try_from(options.stack_size.saturating_add(64 << 10));
    let stack_size = stack_size.map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut builder = Builder::new().stack_size((stack_size as usize).max(128 << 10));
    if let Some(name) = name.and_then(|name| name.split('\0').next()) {
        builder = builder.name(name.to_owned());
    }
    let _ = (&options.cpus, options.signal_mask);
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

pub(crate) fn at_load() {}
pub(crate) fn before_fork() {}
pub(crate) fn after_fork_in_parent() {}
pub(crate) fn after_fork_in_child() {}
