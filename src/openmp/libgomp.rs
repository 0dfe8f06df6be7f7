//! The loaded copies of libgomp, and whether each may be paused.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::unpausable::{Cause, Unpausable};
use crate::fork::chain::{Chain, Linked};
use crate::sys::gomp::{await_runnable_threads, is_pausable_copy_global, Gomp};
use crate::sys::identity::is_main_thread;
use crate::sys::library::{file_name, mapped_code_size, mapped_files};

/// Each copy is looked up once and then stays loaded, so most forks do not enter the loader.
static COPIES: Chain<Libgomp> = Chain::new();

pub(super) struct Libgomp {
    path: CString,
    gomp: Gomp,
    // Both are Relaxed: they publish nothing.
    /// Whether the main thread may have a pool whose threads were left behind in a fork.
    may_have_lost_threads: AtomicBool,
    /// One bit for each `Cause` that the user has been told of.
    reported: AtomicU8,
    rest: Chain<Self>,
}

impl Linked for Libgomp {
    fn rest(&self) -> &Chain<Self> {
        &self.rest
    }
}

/// The copies that have been found so far.
pub(super) fn known() -> impl Iterator<Item = &'static Libgomp> {
    COPIES.iter()
}

/// Adds the copies that were loaded since the last search. Threads that race may add one twice,
/// which only pauses it twice.
///
/// Call it before allocating: it first lets workers leave any team that libgomp has freed too early.
pub(super) fn find_new() -> io::Result<()> {
    // A search takes milliseconds in a large process, so it is skipped until more code is mapped.
    static SEARCHED_AT: AtomicUsize = AtomicUsize::new(0);
    let code_size = mapped_code_size();
    // Acquire: pairs with the store below, so that what that search found is seen.
    let are_all_known = code_size == Some(SEARCHED_AT.load(Acquire));
    if !are_all_known || known().any(|copy| copy.gomp.has_team_outside_region()) {
        await_runnable_threads();
    }
    if are_all_known {
        return Ok(());
    }
    for path in mapped_files(&["libgomp"])? {
        let is_plugin = file_name(path.to_bytes()).starts_with(b"libgomp-plugin");
        if is_plugin || known().any(|copy| copy.path == path) {
            continue;
        }
        if let Some(gomp) = Gomp::open(&path) {
            COPIES.add(Box::leak(Box::new(Libgomp {
                path,
                gomp,
                may_have_lost_threads: AtomicBool::new(false),
                reported: AtomicU8::new(0),
                rest: Chain::new(),
            })));
        }
    }
    SEARCHED_AT.store(code_size.unwrap_or(0), Release);
    Ok(())
}

impl Libgomp {
    /// Ends this thread's idle OpenMP threads, if it has any.
    pub(super) fn pause(&self) -> Result<(), Cause> {
        if let Some(cause) = self.obstacle() {
            return Err(cause);
        }
        if self.may_have_workers() {
            self.gomp.pause();
        }
        Ok(())
    }

    /// Why this copy would be left unpaused, to a child's harm, if this thread forked now.
    pub(super) fn obstacle(&self) -> Option<Cause> {
        if !self.gomp.can_pause() {
            let is_unused = !self.may_have_workers() && is_pausable_copy_global();
            return (!is_unused).then_some(Cause::TooOld);
        }
        if self.gomp.is_inside_region() {
            return Some(Cause::InsideRegion);
        }
        let is_suspect = self.may_have_lost_threads.load(Relaxed) && is_main_thread();
        if !self.may_have_workers() {
            // Whatever threads it starts from now on are this process's own.
            self.may_have_lost_threads.fetch_xor(is_suspect, Relaxed);
            return None;
        }
        if is_suspect {
            return Some(Cause::LostThreads);
        }
        (self.gomp.has_team_outside_region()).then_some(Cause::TeamOutsideRegion)
    }

    pub(super) fn describe(&self, cause: Cause) -> Unpausable {
        Unpausable::new(Path::new(OsStr::from_bytes(self.path.to_bytes())), cause)
    }

    /// Records that this process was forked while pausing was off. A child's main thread is the
    /// one that forked, so only that one can have inherited a pool, and only it can look.
    pub(super) fn note_unpaused_fork(&self) {
        let is_suspect = !is_main_thread() || self.may_have_workers();
        self.may_have_lost_threads.store(is_suspect, Relaxed);
    }

    /// Records whether the fork that made this process left a pool without its threads.
    pub(super) fn after_fork_in_child(&self) {
        let is_suspect = self.gomp.has_workers().unwrap_or_else(|| {
            self.may_have_lost_threads.load(Relaxed)
                || self.gomp.is_inside_region()
                || self.gomp.has_team_outside_region()
        });
        self.may_have_lost_threads.store(is_suspect, Relaxed);
    }

    pub(super) fn is_first_report(&self, cause: Cause) -> bool {
        let bit = 1 << cause as u8;
        self.reported.fetch_or(bit, Relaxed) & bit == 0
    }

    fn may_have_workers(&self) -> bool {
        self.gomp.has_workers() != Some(false)
    }
}
