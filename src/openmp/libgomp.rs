//! The loaded copies of libgomp, and how to pause one.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void, CString, OsStr};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::thread_storage::ThreadStorage;
use super::unpausable::Cause;
use crate::fork::chain::{Chain, Linked};
use crate::sys::library::{file_name, mapped_files, Library};

/// `omp_pause_soft`, which keeps the limits that the user has set.
const PAUSE_SOFT: c_int = 1;

type Getter = unsafe extern "C" fn() -> c_int;
type Setter = unsafe extern "C" fn(c_int);
type Pause = unsafe extern "C" fn(c_int) -> c_int;

/// Each copy is looked up once and then stays loaded, so most forks do not enter the loader.
static COPIES: Chain<Libgomp> = Chain::new();

pub(super) struct Libgomp {
    path: CString,
    pause: Option<Pause>,
    get_level: Option<Getter>,
    dynamic: Option<(Getter, Setter)>,
    thread_storage: Option<ThreadStorage>,
    // Both are Relaxed: they publish nothing.
    /// Whether the main thread may have a pool whose threads were left behind in a fork.
    may_have_lost_threads: AtomicBool,
    /// One bit for each `Cause` that has been written to standard error.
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
pub(super) fn find_new() -> io::Result<()> {
    for path in mapped_files(&["libgomp"])? {
        let is_plugin = file_name(path.to_bytes()).starts_with(b"libgomp-plugin");
        if !is_plugin && known().all(|copy| copy.path != path) {
            if let Some(copy) = Libgomp::open(path) {
                COPIES.add(Box::leak(Box::new(copy)));
            }
        }
    }
    Ok(())
}

impl Libgomp {
    fn open(path: CString) -> Option<Self> {
        // If the file has been replaced since it was loaded, only the soname finds the library. A
        // wheel's copy has its file name for that, and the system's lacks the minor versions.
        let name = file_name(path.to_bytes());
        let names = [
            path.to_bytes(),
            name,
            name.strip_suffix(b".0.0").unwrap_or(name),
        ];
        let find = |name| Library::if_loaded(&CString::new(name).ok()?);
        let library = ManuallyDrop::new(names.into_iter().find_map(find)?);
        // SAFETY: the library is never closed, and the types are the OpenMP specification's. LLVM's
        // function is not called.
        let (pause, get_level, get_dynamic, set_dynamic, llvm_entry) = unsafe {
            (
                library.function(c"omp_pause_resource_all"),
                library.function::<Getter>(c"omp_get_level"),
                library.function(c"omp_get_dynamic"),
                library.function(c"omp_set_dynamic"),
                library.function::<Getter>(c"__kmpc_fork_call"),
            )
        };
        // SAFETY: the function is the library's, which is never closed.
        let storage = |code| unsafe { ThreadStorage::of(&library, code as *const c_void) };
        // LLVM's runtime is sometimes installed under libgomp's name.
        llvm_entry.is_none().then(|| Self {
            path,
            pause,
            get_level,
            dynamic: get_dynamic.zip(set_dynamic),
            thread_storage: get_level.and_then(storage),
            may_have_lost_threads: AtomicBool::new(false),
            reported: AtomicU8::new(0),
            rest: Chain::new(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.path.to_bytes()))
    }

    /// Joins this thread's idle OpenMP threads, if it has any.
    pub(super) fn pause(&self) -> Result<(), Cause> {
        if let Some(cause) = self.obstacle() {
            return Err(cause);
        }
        if let Some(pause) = self.pause {
            // SAFETY: any thread may call it outside a region. It fails only inside one.
            unsafe { pause(PAUSE_SOFT) };
        }
        Ok(())
    }

    /// Why this copy would be left unpaused, to a child's harm, if this thread forked now.
    pub(super) fn obstacle(&self) -> Option<Cause> {
        if self.pause.is_none() {
            // A newer copy in the global scope takes the calls of libraries that load after it.
            return (!is_newer_copy_global() || self.may_have_pool()).then_some(Cause::TooOld);
        }
        if self.is_inside_region() {
            return Some(Cause::InsideRegion);
        }
        let is_suspect = self.may_have_lost_threads.load(Relaxed) && is_main_thread();
        (is_suspect && self.may_have_pool()).then_some(Cause::LostThreads)
    }

    /// Records that this process was forked while pausing was off. A child's main thread is the
    /// one that forked, so only that one can have inherited a pool, and only it can look.
    pub(super) fn note_unpaused_fork(&self) {
        let is_suspect = !is_main_thread() || self.may_have_pool();
        self.may_have_lost_threads.store(is_suspect, Relaxed);
    }

    /// Records whether the fork that made this process left a pool without its threads.
    pub(super) fn after_fork_in_child(&self) {
        let was_unpaused = self.may_have_lost_threads.load(Relaxed) || self.is_inside_region();
        let is_suspect = was_unpaused && self.may_have_pool();
        self.may_have_lost_threads.store(is_suspect, Relaxed);
    }

    pub(super) fn is_first_report(&self, cause: Cause) -> bool {
        let bit = 1 << cause as u8;
        self.reported.fetch_or(bit, Relaxed) & bit == 0
    }

    fn is_inside_region(&self) -> bool {
        // SAFETY: any thread may call it at any time.
        self.get_level.is_some_and(|level| unsafe { level() } > 0)
    }

    /// False only if this thread surely has no pool of threads in this copy.
    ///
    /// No function tells that. But all that libgomp knows of a thread is in thread-local storage,
    /// which starts as zeros. Setting a control variable fills one word, and a pool takes another.
    fn may_have_pool(&self) -> bool {
        let (Some((get, set)), Some(storage)) = (self.dynamic, &self.thread_storage) else {
            return true;
        };
        // SAFETY: any thread may call them at any time. The value stays as it was.
        unsafe { set(get()) };
        storage.nonzero_words() != 1
    }
}

fn is_newer_copy_global() -> bool {
    // SAFETY: the name is a C string.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"omp_pause_resource_all".as_ptr()) }.is_null()
}

fn is_main_thread() -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() }
}
