//! The environment variables that a new pool reads.

use std::ffi::CStr;

use forkpool::__rayon::environment_variable;

/// The variable's value, if it is a number.
fn number(name: &CStr) -> Option<usize> {
    let value = environment_variable(name)?;
    String::from_utf8_lossy(&value).trim().parse().ok()
}

/// The count of a pool that was given none. 0 leaves it to forkpool's default.
pub(crate) fn thread_count() -> usize {
    let count = number(c"RAYON_NUM_THREADS").or_else(|| number(c"RAYON_RS_NUM_CPUS"));
    count.unwrap_or(0)
}

/// Whether an outside caller may work as a thread of the global pool. `RUST_MIN_STACK` asks for a
/// stack that the caller may not have.
pub(crate) fn lets_caller_work() -> bool {
    number(c"FORKPOOL_CALLER_WORKS") != Some(0) && number(c"RUST_MIN_STACK").is_none()
}
