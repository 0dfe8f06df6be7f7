//! How a pool's threads are started.

use std::{fmt, io};

use forkpool::__rayon::ThreadStart;

/// One thread of a pool, which a [spawn handler](crate::ThreadPoolBuilder::spawn_handler) is asked
/// to start.
pub struct ThreadBuilder(pub(crate) ThreadStart);

impl ThreadBuilder {
    /// The thread's index in its pool.
    pub fn index(&self) -> usize {
        self.0.index()
    }

    /// The name from [`thread_name`](crate::ThreadPoolBuilder::thread_name), if any.
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// The size from [`stack_size`](crate::ThreadPoolBuilder::stack_size), if any.
    pub fn stack_size(&self) -> Option<usize> {
        self.0.stack_size()
    }

    /// Works for the pool on the calling thread, until the pool is dropped and has no jobs left.
    pub fn run(self) {
        self.0.run();
    }
}

impl fmt::Debug for ThreadBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ThreadBuilder")
            .field("index", &self.index())
            .field("name", &self.name())
            .field("stack_size", &self.stack_size())
            .finish()
    }
}

/// A way to start a thread. It appears in the builder's signatures, but cannot be named outside.
pub trait ThreadSpawn {
    /// Whether the threads may have been prepared in a way that no other thread has.
    const IS_CUSTOM: bool;

    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()>;
}

/// Leaves it to forkpool.
#[derive(Debug, Default)]
pub struct DefaultSpawn;

impl ThreadSpawn for DefaultSpawn {
    const IS_CUSTOM: bool = false;

    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        thread.0.spawn()
    }
}

/// Calls the user's spawn handler.
#[derive(Debug)]
pub struct CustomSpawn<F>(pub(crate) F);

impl<F: FnMut(ThreadBuilder) -> io::Result<()>> ThreadSpawn for CustomSpawn<F> {
    const IS_CUSTOM: bool = true;

    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        (self.0)(thread)
    }
}
