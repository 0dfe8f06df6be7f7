//! The line that makes an extension's copy of the crate obey the controls that Python users set.

use crate::pool;

/// Makes this Python extension's pools obey the controls that Python users set. Write it once, at
/// the top level of the extension's crate:
///
/// ```
/// forkpool::python_extension!();
/// ```
///
/// It covers every pool of this copy of the crate, also those of our `rayon-core`:
///
/// - The default thread count follows `OMP_NUM_THREADS`, unless `FORKPOOL_NUM_THREADS` gives one.
///   Of a list such as `4,2`, the first number counts. A value that is not from 1 to 4,096 is
///   ignored.
/// - Once the Python package `forkpool` is imported, `threadpoolctl` lists the extension and can
///   limit it.
/// - Idle threads are joined before each fork, so Python has no cause to warn about them. The
///   next loop starts them again. A pool that is running a loop is not waited for, and a thread
///   whose destructors block, as on the GIL, for at most half a second. The threads of a
///   `rayon-core` pool are not joined: they last as long as their pool.
///
/// It exports four C functions, whose names start with `forkpool_extension_`. See
/// [the manual](crate::guide::python_extensions).
#[macro_export]
macro_rules! python_extension {
    () => {
        const _: () = {
            extern "C" fn at_load() {
                $crate::__extension::enable();
            }
            #[used]
            #[cfg_attr(target_vendor = "apple", link_section = "__DATA,__mod_init_func")]
            #[cfg_attr(windows, link_section = ".CRT$XCU")]
            #[cfg_attr(
                all(unix, not(target_vendor = "apple")),
                link_section = ".init_array.00160"
            )]
            static AT_LOAD: extern "C" fn() = at_load;

            #[no_mangle]
            extern "C" fn forkpool_extension_thread_count() -> usize {
                $crate::global().thread_count()
            }
            #[no_mangle]
            extern "C" fn forkpool_extension_set_thread_count(threads: usize) -> usize {
                $crate::global().set_thread_count(threads).is_err().into()
            }
            #[no_mangle]
            extern "C" fn forkpool_extension_thread_limit() -> usize {
                $crate::__extension::thread_limit()
            }
            #[no_mangle]
            extern "C" fn forkpool_extension_set_thread_limit(threads: usize) {
                $crate::__extension::set_thread_limit(threads);
            }
        };
    };
}

/// What `python_extension!` does when its library is loaded.
pub fn enable() {
    pool::follow_omp_num_threads();
    pool::idle::stop_before_fork();
}
