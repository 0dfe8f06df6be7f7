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
mod thread_storage;
mod unpausable;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::fork::hooks::Handlers;
use crate::fork::Generation;
use crate::sys;
use libgomp::Libgomp;
use unpausable::Cause;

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
    if is_forked_child() {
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
    let describe = |copy: &Libgomp| Some(Unpausable::new(copy.path(), copy.obstacle()?));
    libgomp::known().filter_map(describe).collect()
}

fn before_fork() {
    if Generation::current().is_raw() {
        return;
    }
    // The search can fail for want of a descriptor. The copies found earlier are still paused.
    let _ = libgomp::find_new();
    for copy in libgomp::known() {
        if let Err(cause) = copy.pause() {
            warn_once(copy, cause);
        }
    }
}

fn warn_once(copy: &Libgomp, cause: Cause) {
    if copy.is_first_report(cause) {
        let line = format!("forkpool: {}\n", Unpausable::new(copy.path(), cause));
        sys::write_stderr(line.as_bytes());
    }
}

fn in_child() {
    libgomp::known().for_each(Libgomp::after_fork_in_child);
}

/// Whether this process came from a fork that no `exec` followed. Linux knows even if this
/// crate was loaded only afterwards, but gVisor does not.
fn is_forked_child() -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    if !sys::thread::is_original_process() {
        return true;
    }
    let stat = std::fs::read("/proc/self/stat").unwrap_or_default();
    // The flags are the seventh field after the command's name, which is in parentheses.
    let flags = String::from_utf8_lossy(&stat)
        .rsplit_once(')')
        .and_then(|(_, fields)| fields.split_whitespace().nth(6)?.parse::<u64>().ok());
    flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}
