//! The environment variables that a new pool reads.

use forkpool::__rayon::environment_number as number;

/// The count of a pool that was given none. 0 leaves it to forkpool's default.
pub(crate) fn thread_count() -> usize {
    let count = number(c"RAYON_NUM_THREADS").or_else(|| number(c"RAYON_RS_NUM_CPUS"));
    count.unwrap_or(0)
}

/// Whether outside callers are to work in a pool, if the environment says.
pub(crate) fn caller_works() -> Option<bool> {
    switch(c"FORKPOOL_CALLER_WORKS")
}

/// Whether a thread that waits is to take any queued work, if the environment says.
pub(crate) fn waiters_take_jobs() -> Option<bool> {
    switch(c"FORKPOOL_WAITERS_TAKE_JOBS")
}

/// Whether threads have been asked to have a stack that an outside caller may not have.
pub(crate) fn sets_stack_size() -> bool {
    number(c"RUST_MIN_STACK").is_some()
}

fn switch(name: &std::ffi::CStr) -> Option<bool> {
    number(name).map(|value| value != 0)
}
