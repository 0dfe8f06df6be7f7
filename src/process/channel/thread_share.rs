//! Sharing the cores among worker processes, so that their thread pools do not multiply.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::sys;
use crate::sys::process::current::{self, ThreadCounter};

const OUR_POOL: &CStr = c"FORKPOOL_NUM_THREADS";
/// OpenBLAS and MKL follow this one too.
const OPENMP: &CStr = c"OMP_NUM_THREADS";
const RAYON: &CStr = c"RAYON_NUM_THREADS";

/// The threads that worker `id` of `workers` gets of this process's count. The first workers get
/// those that are left over, and each gets at least one.
pub(crate) fn of_worker(id: usize, workers: usize) -> usize {
    let threads = crate::thread_count();
    (threads / workers + usize::from(id < threads % workers)).max(1)
}

/// The variables through which a worker is held to its share, less those that are `chosen` for it.
///
/// Another runtime's variable is also left alone if the user has set it here. Ours is not, because
/// the user's own value is what was shared out.
pub(crate) fn variable_names(chosen: &[(OsString, OsString)]) -> Vec<OsString> {
    let unset = ([OPENMP, RAYON].into_iter()).filter(|name| sys::env::get(name).is_none());
    (unset.chain([OUR_POOL]).map(os_str))
        .filter(|name| chosen.iter().all(|(other, _)| other != name))
        .map(OsString::from)
        .collect()
}

/// In a running worker: changes the thread count of the pools that the variables in `names` set.
pub(crate) fn apply(threads: usize, names: &[OsString]) {
    let is_named = |variable| names.iter().any(|name| name == os_str(variable));
    if is_named(OUR_POOL) {
        // It fails only for a count that the parent's own pool could not have had.
        let _ = crate::set_thread_count(threads);
    }
    if is_named(OPENMP) {
        current::set_openmp_threads(threads);
    }
    // The variables serve runtimes that start later. A thread of the user's might be reading them.
    if ThreadCounter::new().and_then(|counter| counter.has_user_threads()) == Some(false) {
        (names.iter()).for_each(|name| std::env::set_var(name, threads.to_string()));
    }
}

fn os_str(name: &CStr) -> &OsStr {
    OsStr::from_bytes(name.to_bytes())
}
