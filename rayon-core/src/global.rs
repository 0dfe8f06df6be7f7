//! The global pool, which is built once for a process and all of its descendants.

use std::sync::{Mutex, PoisonError};

use forkpool::__rayon::{OnceBox, RayonPool, RayonTeam};
use forkpool::ForkLocal;

use crate::error::{ErrorKind, ThreadPoolBuildError};
use crate::ThreadPoolBuilder;

static GLOBAL: OnceBox<RayonPool> = OnceBox::new();
/// Held while the pool is built. A child forked meanwhile gets a new lock, and builds its own pool.
static BUILDING: ForkLocal<Mutex<()>> = ForkLocal::new();

/// Makes the pool from `build` the global one, unless there is one already.
pub(crate) fn set(
    build: impl FnOnce() -> Result<RayonPool, ThreadPoolBuildError>,
) -> Result<&'static RayonPool, ThreadPoolBuildError> {
    let building = BUILDING.get_or_init(Mutex::default);
    let _building = building.lock().unwrap_or_else(PoisonError::into_inner);
    if GLOBAL.get().is_some() {
        return Err(ErrorKind::GlobalPoolAlreadyInitialized.into_error());
    }
    GLOBAL.get_or_try_init(|| build().map(Box::new))
}

/// The global pool's threads in this process.
#[inline]
pub(crate) fn team() -> &'static RayonTeam {
    GLOBAL.get().unwrap_or_else(build_default).team()
}

#[cold]
fn build_default() -> &'static RayonPool {
    let outcome = set(|| match ThreadPoolBuilder::new().start_global() {
        Err(error) if error.is_unsupported() => {
            let alone = ThreadPoolBuilder::new().num_threads(1).use_current_thread();
            alone.start_global().map_err(|_| error)
        }
        outcome => outcome,
    });
    // It is no failure if another thread built the pool first.
    let outcome = outcome.or_else(|error| GLOBAL.get().ok_or(error));
    outcome.expect("The global thread pool has not been initialized.")
}

/// Calls `action` with the threads of the current pool.
#[inline]
pub(crate) fn with_current<R>(action: impl FnOnce(&RayonTeam) -> R) -> R {
    RayonTeam::with_current(|current| action(current.unwrap_or_else(|| team())))
}
