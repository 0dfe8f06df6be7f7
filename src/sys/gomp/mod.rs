//! Calls into one loaded copy of libgomp, GNU's OpenMP runtime.

#[cfg(target_env = "gnu")]
mod detach;
mod record;
mod runnable;

use std::ffi::{c_int, c_uint, c_void, CStr, CString};
use std::mem::ManuallyDrop;

use super::library::{file_name, Library};
use record::ThreadRecord;
pub(crate) use runnable::await_runnable_threads;

type Getter = unsafe extern "C" fn() -> c_int;
type Body<'a> = &'a (dyn Fn() + Sync);
type Parallel = unsafe extern "C" fn(extern "C" fn(&Body<'_>), &Body<'_>, c_uint, c_uint);

/// Came with GCC 9.
const PAUSE_ALL: &CStr = c"omp_pause_resource_all";

/// A copy of libgomp, which stays loaded for good. Each method concerns the calling thread alone.
pub(crate) struct Gomp {
    get_level: Getter,
    pause: Option<Pause>,
    record: Option<ThreadRecord>,
}

struct Pause {
    /// Unlike the function for all devices, it leaves an accelerator's state alone.
    one_device: unsafe extern "C" fn(c_int, c_int) -> c_int,
    host_device: Getter,
    #[cfg_attr(not(target_env = "gnu"), allow(dead_code))]
    parallel: Parallel,
}

impl Gomp {
    /// The copy that is mapped from `path`. This takes the dynamic loader's lock.
    pub(crate) fn open(path: &CStr) -> Option<Self> {
        // If the file has been replaced since it was loaded, only the soname finds the library. A
        // wheel's copy has its file name for that, and the system's lacks the minor versions.
        let name = file_name(path.to_bytes());
        let soname = name.strip_suffix(b".0.0").unwrap_or(name);
        let find = |name| Library::if_loaded(&CString::new(name).ok()?);
        let library = [path.to_bytes(), name, soname].into_iter().find_map(find)?;
        // LLVM's runtime is sometimes installed under libgomp's name.
        if library.has(c"__kmpc_fork_call") {
            return None;
        }
        let library = ManuallyDrop::new(library);
        #[cfg(target_env = "gnu")]
        detach::load_unwinder();
        // SAFETY: the library is never closed, and the types are those of libgomp's interface.
        unsafe {
            let pause = || {
                Some(Pause {
                    one_device: library.function(c"omp_pause_resource")?,
                    host_device: library.function(c"omp_get_initial_device")?,
                    parallel: library.function(c"GOMP_parallel")?,
                })
            };
            Some(Self {
                get_level: library.function(c"omp_get_level")?,
                pause: pause().filter(|_| library.has(PAUSE_ALL)),
                record: ThreadRecord::find(&library),
            })
        }
    }

    pub(crate) fn can_pause(&self) -> bool {
        self.pause.is_some()
    }

    pub(crate) fn is_inside_region(&self) -> bool {
        // SAFETY: any thread may call it at any time.
        unsafe { (self.get_level)() > 0 }
    }

    /// Whether libgomp counts on idle threads for this thread's next region, if that can be told.
    pub(crate) fn has_workers(&self) -> Option<bool> {
        Some(self.record.as_ref()?.pool_size()? > 1)
    }

    /// Whether this thread is in no region, but has the team that libgomp makes for a task
    /// reduction or a `target nowait` there. After a pause, its next region would crash.
    pub(crate) fn has_team_outside_region(&self) -> bool {
        !self.is_inside_region() && self.record.as_ref().is_some_and(ThreadRecord::has_team)
    }

    /// Ends this thread's idle threads, where that is possible and leaves libgomp whole. It waits
    /// for ever if they were lost in a fork.
    pub(crate) fn pause(&self) {
        /// Keeps the limits that the user has set.
        const SOFT: c_int = 1;
        let Some(pause) = &self.pause else { return };
        if self.is_inside_region() || self.has_team_outside_region() {
            return;
        }
        // SAFETY: this thread has no team, so nothing refers to the pool that this frees.
        let end_workers = || _ = unsafe { (pause.one_device)(SOFT, (pause.host_device)()) };

        #[cfg(target_env = "gnu")]
        if let Some(size @ 2..) = self.record.as_ref().and_then(ThreadRecord::pool_size) {
            extern "C" fn call(body: &Body<'_>) {
                body();
            }
            // SAFETY: the region passes its second argument to the first, and has ended on return.
            let on_each = |body: Body<'_>| unsafe { (pause.parallel)(call, &body, size, 0) };
            return detach::end_without_joining(on_each, end_workers);
        }
        end_workers();
    }
}

/// Whether the global scope has a copy that can pause. It takes the calls of libraries that load
/// after it.
pub(crate) fn is_pausable_copy_global() -> bool {
    // SAFETY: the name is a C string.
    let address: *mut c_void = unsafe { libc::dlsym(libc::RTLD_DEFAULT, PAUSE_ALL.as_ptr()) };
    !address.is_null()
}
