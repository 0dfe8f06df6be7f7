//! Reads what libgomp knows of the calling thread, which none of its functions tells.
//!
//! The record is `struct gomp_thread`, in the library's thread-local storage. Its layout changes
//! between versions of GCC, so the fields are found by watching what libgomp's entry points do to
//! it. Nothing here writes to it.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::ptr;

use crate::sys::library::Library;

/// The current task is among the first so many words of the storage.
const MOST_WORDS: usize = 32;
/// The pool follows the current task, a semaphore and a place number.
const TASK_TO_POOL: usize = 2;
/// A pool starts with an array's address, its capacity, and then the number of threads in use.
const POOL_SIZE_OFFSET: usize = 12;

/// `GOMP_task`. Older versions ignore the last arguments.
type Task = unsafe extern "C" fn(
    body: extern "C" fn(&mut Search),
    data: &mut Search,
    copy: *const c_void,
    size: c_long,
    alignment: c_long,
    may_defer: bool,
    flags: c_uint,
    dependences: *const c_void,
    priority: c_int,
    detach: *const c_void,
);

/// One library's thread-local storage.
#[derive(Clone, Copy)]
struct Storage {
    /// `__tls_get_addr`, which takes a module's number and an offset.
    locate: unsafe extern "C" fn(&[usize; 2]) -> *const usize,
    module: usize,
}

impl Storage {
    /// # Safety
    ///
    /// The storage has more than `index` words.
    unsafe fn word(self, index: usize) -> usize {
        // SAFETY: the module is never unloaded. libgomp writes to another thread's record only
        // while that thread is parked in its pool.
        unsafe { (self.locate)(&[self.module, 0]).add(index).read_volatile() }
    }
}

struct Search {
    storage: Storage,
    task_index: Option<usize>,
}

/// Runs as a task that is not deferred. libgomp keeps such a task on the stack, between this frame
/// and the one that holds `search`, so the word that points there is the current task.
extern "C" fn find_current_task(search: &mut Search) {
    let here = 0_u8;
    let between = ptr::from_ref(std::hint::black_box(&here)) as usize..ptr::from_mut(search) as _;
    // SAFETY: the search stops at that word, which is in the storage.
    let is_task = |&index: &usize| between.contains(&unsafe { search.storage.word(index) });
    search.task_index = (0..MOST_WORDS).find(is_task);
}

pub(super) struct ThreadRecord {
    storage: Storage,
    task_index: usize,
    /// `GOMP_single_start`.
    single: unsafe extern "C" fn() -> bool,
}

impl ThreadRecord {
    /// `None` where the record's place is not known.
    ///
    /// # Safety
    ///
    /// `library` is a libgomp that is never unloaded.
    pub(super) unsafe fn find(library: &Library) -> Option<Self> {
        // On other processors `__tls_get_addr` adds a bias, or takes other arguments.
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return None;
        }
        // SAFETY: those are the functions' types. `__tls_get_addr` is looked up by name, since a
        // static program lacks it. The task runs before `GOMP_task` returns, or never.
        unsafe {
            let storage = Storage {
                locate: library.function(c"__tls_get_addr")?,
                module: library.thread_storage_module()?,
            };
            let mut search = Search {
                storage,
                task_index: None,
            };
            let (task, null) = (library.function::<Task>(c"GOMP_task")?, ptr::null());
            let body = find_current_task;
            task(body, &mut search, null, 0, 1, false, 0, null, 0, null);
            Some(Self {
                storage,
                task_index: search.task_index?,
                single: library.function(c"GOMP_single_start")?,
            })
        }
    }

    /// The threads in this thread's pool, itself included, or 0 if it has started none.
    pub(super) fn pool_size(&self) -> Option<c_uint> {
        // SAFETY: the record goes on past the current task.
        let pool = unsafe { self.storage.word(self.task_index + TASK_TO_POOL) };
        if pool == 0 {
            return Some(0);
        }
        let size = read_if_mapped(pool.wrapping_add(POOL_SIZE_OFFSET))?;
        let capacity = read_if_mapped(pool.wrapping_add(POOL_SIZE_OFFSET - size_of::<c_uint>()))?;
        (size <= capacity).then_some(size)
    }

    /// Whether this thread belongs to a team. Call it only outside a region, where the team has no
    /// other thread.
    ///
    /// An empty `single` construct does nothing there, but a thread with a team counts it, in a
    /// field that lies before the current task.
    pub(super) fn has_team(&self) -> bool {
        let read = || -> [Option<usize>; MOST_WORDS] {
            std::array::from_fn(|at| {
                // SAFETY: the storage reaches as far as the current task.
                (at < self.task_index).then(|| unsafe { self.storage.word(at) })
            })
        };
        let before = read();
        // SAFETY: any thread may call it at any time.
        unsafe { (self.single)() };
        read() != before
    }
}

/// The kernel does the reading, so an address that is wrong gives `None` and not a crash.
fn read_if_mapped(address: usize) -> Option<c_uint> {
    let mut value: c_uint = 0;
    let span = |start: *mut c_uint| libc::iovec {
        iov_base: start.cast(),
        iov_len: size_of::<c_uint>(),
    };
    let (to, from) = (span(&mut value), span(address as _));
    // SAFETY: `to` is writable, and the kernel checks `from`.
    let read =
        unsafe { libc::process_vm_readv(crate::sys::identity::thread_id(), &to, 1, &from, 1, 0) };
    (read > 0).then_some(value)
}
