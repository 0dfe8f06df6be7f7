//! The global pool, which is built once for a process and all of its descendants.

use std::sync::{Mutex, PoisonError};

use forkpool::__rayon::{OnceBox, Pool, Workers};
use forkpool::ForkLocal;

use crate::error::{Cause, ThreadPoolBuildError};
use crate::ThreadPoolBuilder;

static GLOBAL: OnceBox<Pool> = OnceBox::new();
/// Held while the pool is built. A child forked meanwhile gets a new lock, and builds its own pool.
static BUILDING: ForkLocal<Mutex<()>> = ForkLocal::new();

/// Makes the pool from `build` the global one, unless there is one already.
pub(crate) fn set(
    build: impl FnOnce() -> Result<Pool, ThreadPoolBuildError>,
) -> Result<(), ThreadPoolBuildError> {
    let building = BUILDING.get_or_init(Mutex::default);
    let _building = building.lock().unwrap_or_else(PoisonError::into_inner);
    if GLOBAL.get().is_some() {
        return Err(ThreadPoolBuildError(Cause::GlobalPoolExists));
    }
    GLOBAL.get_or_try_init(|| build().map(Box::new)).map(drop)
}

/// The global pool's threads in this process.
#[inline]
pub(crate) fn workers() -> &'static Workers {
    GLOBAL.get().unwrap_or_else(build_default).workers()
}

#[cold]
fn build_default() -> &'static Pool {
    // It is no failure if another thread built the pool first.
    let outcome = ThreadPoolBuilder::new().build_global();
    let pool = GLOBAL.get();
    pool.unwrap_or_else(|| panic!("the global thread pool could not be built: {outcome:?}"))
}

/// Calls `action` with the threads of the current pool.
#[inline]
pub(crate) fn with_current<R>(action: impl FnOnce(&Workers) -> R) -> R {
    Workers::with_current(|current| action(current.unwrap_or_else(|| workers())))
}
