//! The sizes of threads' stacks, and the second stack on which a signal handler meets an overflow.

use std::ffi::c_void;
use std::mem::zeroed;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Less than this cannot hold a signal frame and a panic's message.
const SMALLEST: usize = 128 << 10;
/// A multiple of every page size.
const LARGEST_PAGE: usize = 64 << 10;
/// Room for the frames between a thread's entry and its task.
const ENTRY_FRAMES: usize = 32 << 10;

/// What the C library takes out of each stack. Relaxed: it is written once, at load.
static OVERHEAD: AtomicUsize = AtomicUsize::new(0);

/// The size to ask the C library for, so that a thread's tasks have `room`.
pub(super) fn size_for(room: usize) -> Option<usize> {
    room.max(SMALLEST)
        .checked_add(OVERHEAD.load(Relaxed) + ENTRY_FRAMES)?
        .checked_next_multiple_of(LARGEST_PAGE)
}

/// glibc puts the whole program's static thread-local storage, which can be megabytes, inside each
/// stack. It is measured at load, because a forked child cannot safely look up a symbol.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
pub(super) fn measure_overhead() {
    type MinStack = unsafe extern "C" fn(*const libc::pthread_attr_t) -> usize;

    #[cfg(target_feature = "crt-static")]
    let min_stack: Option<MinStack> = {
        extern "C" {
            fn __pthread_get_minstack(attributes: *const libc::pthread_attr_t) -> usize;
        }
        Some(__pthread_get_minstack)
    };
    // Linking to the symbol would tie the program to one build of glibc.
    #[cfg(not(target_feature = "crt-static"))]
    // SAFETY: the name is a C string, and glibc's function of that name has this type.
    let min_stack: Option<MinStack> = unsafe {
        let name = c"__pthread_get_minstack";
        std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()))
    };
    if let Some(min_stack) = min_stack {
        // SAFETY: the attributes are initialised.
        let size = with_attributes(|attributes| unsafe { min_stack(attributes) });
        OVERHEAD.store(size.unwrap_or(0), Relaxed);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
pub(super) fn measure_overhead() {}

/// The stack of a thread that is created with no attributes; glibc takes it from `ulimit -s`. It is
/// zero if that is set so high, for the main thread's sake, that no other could have it.
pub(super) fn default_of_c_library() -> usize {
    let mut size = 0;
    if !cfg!(miri) {
        // SAFETY: the attributes are initialised, and `size` is writable.
        with_attributes(|all| unsafe { libc::pthread_attr_getstacksize(all, &mut size) });
    }
    if size > 256 << 20 && Mapping::new(size).is_none() {
        return 0;
    }
    size
}

/// Calls `action` with default thread attributes. `None` if there is no memory for them.
pub(super) fn with_attributes<R>(action: impl FnOnce(&mut libc::pthread_attr_t) -> R) -> Option<R> {
    // SAFETY: the attributes are used only between their initialisation and their destruction.
    unsafe {
        let mut attributes = zeroed();
        (libc::pthread_attr_init(&mut attributes) == 0).then(|| {
            let result = action(&mut attributes);
            libc::pthread_attr_destroy(&mut attributes);
            result
        })
    }
}

/// Whether the process's memory limits leave room for a stack of `size`, and plenty more. A std
/// thread aborts the process if it cannot map a signal stack as it starts.
pub(super) fn fits_with_room_to_spare(size: usize) -> bool {
    let is_limited = |resource| {
        // SAFETY: zeros are a valid limit, and it is writable.
        unsafe {
            let mut limit: libc::rlimit = zeroed();
            libc::getrlimit(resource, &mut limit) == 0 && limit.rlim_cur != libc::RLIM_INFINITY
        }
    };
    cfg!(miri)
        || !(is_limited(libc::RLIMIT_AS) || is_limited(libc::RLIMIT_DATA))
        || Mapping::new(size.saturating_add(4 << 20)).is_some()
}

/// This thread's alternate signal stack, until it is dropped.
pub(in crate::sys) struct SignalStack {
    _memory: Mapping,
}

impl SignalStack {
    const SIZE: usize = 64 << 10;

    /// Gives this thread a signal stack, if the process has a handler for `SIGSEGV` that wants one.
    /// Without it, an overflow would kill the process before that handler could run.
    pub(in crate::sys) fn if_wanted() -> Option<Self> {
        if cfg!(miri) {
            return None;
        }
        // SAFETY: zeros are valid for both structures. The new stack lies within a mapping that is
        // kept until the stack is disabled, above a guard.
        unsafe {
            let (mut action, mut stack): (libc::sigaction, libc::stack_t) = zeroed();
            libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
            if action.sa_flags & libc::SA_ONSTACK == 0
                || libc::sigaltstack(ptr::null(), &mut stack) != 0
                || stack.ss_flags & libc::SS_DISABLE == 0
            {
                return None;
            }
            let memory = Mapping::new(LARGEST_PAGE + Self::SIZE)?;
            libc::mprotect(memory.start, LARGEST_PAGE, libc::PROT_NONE);
            stack.ss_sp = memory.start.byte_add(LARGEST_PAGE);
            (stack.ss_size, stack.ss_flags) = (Self::SIZE, 0);
            (libc::sigaltstack(&stack, ptr::null_mut()) == 0).then(|| Self { _memory: memory })
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: zeros are a valid description, and this one names no memory.
        unsafe {
            let mut none: libc::stack_t = zeroed();
            (none.ss_size, none.ss_flags) = (Self::SIZE, libc::SS_DISABLE);
            libc::sigaltstack(&none, ptr::null_mut());
        }
    }
}

/// Private, writable memory that is unmapped on drop.
struct Mapping {
    start: *mut c_void,
    size: usize,
}

impl Mapping {
    fn new(size: usize) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the system chooses an address that is free.
        let start = unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| Self { start, size })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's, and nothing uses it any more.
        unsafe { libc::munmap(self.start, self.size) };
    }
}
