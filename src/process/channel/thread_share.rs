//! Sharing the cores among worker processes, so that their thread pools do not multiply.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::sys;
use crate::sys::process::current::{self, ThreadCounter};

const OUR_POOL: &CStr = c"FORKPOOL_NUM_THREADS";
/// OpenBLAS and MKL follow this one too.
const OPENMP: &CStr = c"OMP_NUM_THREADS";
const RAYON: &CStr = c"RAYON_NUM_THREADS";

/// The environment variables that hold a worker's thread pools to `threads`.
///
/// Another runtime's variable is left alone if the user has set it. Ours is always there, because
/// the user's own value is what was shared out.
pub(crate) fn variables(threads: usize) -> Vec<(OsString, OsString)> {
    let unset = ([OPENMP, RAYON].into_iter()).filter(|name| sys::env::get(name).is_none());
    (unset.chain([OUR_POOL]))
        .map(|name| (os_str(name).into(), threads.to_string().into()))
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
