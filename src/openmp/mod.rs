//! Lets a forked child use GNU OpenMP, which otherwise hangs there.
//!
//! libgomp keeps idle threads for each thread that has run a parallel region. A forked child
//! inherits the record of them but not the threads, so its first region waits for ever. After
//! [`pause_before_fork`], each `fork()` first has every loaded copy of libgomp end the forking
//! thread's idle threads. The parent and the child each start new ones at their next region.
//!
//! ```
//! forkpool::openmp::pause_before_fork()?;
//! for copy in forkpool::openmp::unpausable() {
//!     eprintln!("warning: {copy}");
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A copy is a shared library whose file name starts with `libgomp`, as those in Python's wheels
//! do. One that is linked statically is not found. LLVM's and Intel's runtimes handle forks
//! themselves, and are left alone.

mod libgomp;
mod unpausable;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::fork::hooks::Handlers;
use crate::fork::Generation;
use crate::sys;
use libgomp::Libgomp;

pub use unpausable::Unpausable;

/// Relaxed: it publishes nothing.
static ENABLED: AtomicBool = AtomicBool::new(false);
static HANDLERS: Handlers = Handlers::new(before_fork, || (), in_child);

/// Pauses every loaded copy of libgomp before each later fork. Calling it again changes nothing.
///
/// That covers copies that are loaded later, forks from any thread, and the children's own forks.
/// Limits such as `omp_set_num_threads` are kept. The workers' `threadprivate` variables are lost,
/// in the parent too. A fork never waits for another thread's parallel region, so a `critical`
/// section that such a region holds stays locked in the child.
///
/// A fork waits at most half a second for the threads to end. It takes that long if they need a
/// lock that the fork handler of a library which loaded later holds; [`pause_now`] avoids that. The
/// limit, and the check for a team outside a region, need x86-64 or aarch64. The limit also needs
/// glibc and `process_vm_readv`.
///
/// The first fork after a copy is loaded enters the dynamic loader, as every fork does while a copy
/// is too old and unused. Before glibc 2.36, that can deadlock with another thread's loading of a
/// library that registers a fork handler. A fork with no free file descriptor finds no new copy.
///
/// A fork that meets an [`Unpausable`] copy writes a line about it to standard error, once.
///
/// # Errors
///
/// If `/proc/self/maps`, where the copies are found, cannot be read. Nothing is turned on then.
pub fn pause_before_fork() -> io::Result<()> {
    if is_enabled() {
        return Ok(());
    }
    libgomp::find_new()?;
    if sys::identity::is_forked_child() {
        libgomp::known().for_each(Libgomp::note_unpaused_fork);
    }
    sys::pin_library();
    HANDLERS.enable();
    ENABLED.store(true, Relaxed);
    Ok(())
}

/// Whether [`pause_before_fork`] has been called, in this process or before it was forked.
pub fn is_enabled() -> bool {
    ENABLED.load(Relaxed)
}

/// The loaded copies of libgomp that could not be paused if this thread forked now.
pub fn unpausable() -> Vec<Unpausable> {
    // If the search fails, the copies that were found earlier are the best answer.
    let _ = libgomp::find_new();
    let describe = |copy: &Libgomp| Some(copy.describe(copy.obstacle()?));
    libgomp::known().filter_map(describe).collect()
}

/// Pauses every loaded copy of libgomp now, for this thread, and returns those that it cannot.
///
/// Call it just before a fork, to have the threads end before any library's fork handler has taken
/// its locks. It waits for them as [`pause_before_fork`] does. What it returns is never written to
/// standard error by a later fork.
///
/// It does nothing until [`pause_before_fork`] has been called, which keeps track of the threads
/// that forks have lost.
pub fn pause_now() -> Vec<Unpausable> {
    let mut unpaused = Vec::new();
    if is_enabled() {
        sys::thread::with_bounded_joins(|| pause_all(|copy, _| unpaused.push(copy)));
    }
    unpaused
}

fn before_fork() {
    pause_all(|copy, is_news| {
        if is_news {
            sys::write_stderr(format!("forkpool: {copy}\n").as_bytes());
        }
    });
}

/// `report` gets each copy that cannot be paused, and whether that is the first time.
fn pause_all(mut report: impl FnMut(Unpausable, bool)) {
    if Generation::current().is_raw() {
        return;
    }
    // The search can fail for want of a descriptor. The copies found earlier are still paused.
    let _ = libgomp::find_new();
    for copy in libgomp::known() {
        if let Err(cause) = copy.pause() {
            report(copy.describe(cause), copy.is_first_report(cause));
        }
    }
}

fn in_child() {
    libgomp::known().for_each(Libgomp::after_fork_in_child);
}
