//! The crate's one `pthread_atfork` registration, and the handlers that other modules add to it.
//!
//! It is made when the code is loaded. Made on first use, it could come during another thread's
//! fork, which then skips it (glibc 2.36), or from inside a fork handler, which deadlocks (musl,
//! and older glibc).

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::chain::{Chain, Linked};
use super::{counts, generation_word};
use crate::sys;

static HANDLERS: Chain<Handlers> = Chain::new();

/// Functions that run on the forking thread around each `fork()`. They must not unwind.
///
/// `in_parent` and `in_child` run for every fork that copies the process after
/// [`enable`](Self::enable) has returned. A fork that was already under way may have passed
/// `prepare`, so they must not rely on it. [`ForkWatch`](super::watch::ForkWatch) sees those forks too.
pub(crate) struct Handlers {
    prepare: fn(),
    in_parent: fn(),
    in_child: fn(),
    rest: Chain<Self>,
}

#[allow(dead_code)] // Only optional features have handlers.
impl Handlers {
    pub(crate) const fn new(prepare: fn(), in_parent: fn(), in_child: fn()) -> Self {
        Self {
            prepare,
            in_parent,
            in_child,
            rest: Chain::new(),
        }
    }

    /// Has them run from now on. It takes no lock, and a second call does nothing.
    pub(crate) fn enable(&'static self) {
        register();
        HANDLERS.add(self);
    }
}

impl Linked for Handlers {
    fn rest(&self) -> &Chain<Self> {
        &self.rest
    }
}

/// Whether forks run the hooks. It registers them if another constructor uses the crate before
/// ours has run.
pub(super) fn register() -> bool {
    static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

    // A thread that loses the claim does not wait: in a forked child, the winner may be gone.
    // Relaxed: the claim publishes nothing.
    if !IS_CLAIMED.load(Relaxed) && !IS_CLAIMED.swap(true, Relaxed) {
        // A C linker takes from a static library only the object files that are referred to.
        std::hint::black_box(&CONSTRUCTOR);
        // Release: pairs with the load below.
        // No model: it publishes the C library's list of handlers, which loom does not see.
        IS_REGISTERED.store(sys::fork::on_fork(prepare, in_parent, in_child), Release);
    }
    // Acquire: pairs with the store above.
    // No model: as for that store.
    IS_REGISTERED.load(Acquire)
}

/// The priority puts it before the constructors that turn a process into an invoker's worker.
#[used]
#[allow(unsafe_code)]
#[cfg_attr(target_vendor = "apple", link_section = "__DATA,__mod_init_func")]
#[cfg_attr(
    all(unix, not(any(target_vendor = "apple", target_family = "wasm", miri))),
    link_section = ".init_array.00150"
)]
static CONSTRUCTOR: extern "C" fn() = at_load;

extern "C" fn at_load() {
    // An allocator such as jemalloc registers its hooks on first use. They must come before ours,
    // so that its locks are free while our handlers run.
    drop(std::hint::black_box(Box::new(0_u8)));
    sys::cpus::at_load();
    sys::asymmetric_fence::at_load();
    if register() {
        sys::thread::at_load();
    }
}

extern "C" fn prepare() {
    counts::fork_begins();
    sys::thread::with_bounded_joins(|| HANDLERS.iter().for_each(|handlers| (handlers.prepare)()));
    sys::thread::before_fork();
}

extern "C" fn in_parent() {
    sys::thread::after_fork_in_parent();
    counts::fork_ends_in_parent();
    HANDLERS.iter().for_each(|handlers| (handlers.in_parent)());
}

extern "C" fn in_child() {
    sys::thread::after_fork_in_child();
    counts::fork_ends_in_child();
    generation_word::advance();
    HANDLERS.iter().for_each(|handlers| (handlers.in_child)());
}
