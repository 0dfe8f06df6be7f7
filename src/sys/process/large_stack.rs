//! Running code on a large stack of its own, without leaving the calling thread.
//!
//! A value that is large or deeply nested needs more stack to convert than the caller's thread may
//! have. Another thread would not do: the value need not be `Send`.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::mm::{mmap_anonymous, mprotect, munmap, MapFlags, MprotectFlags, ProtFlags};

/// The least size of a stack. Only the pages that are touched take memory.
const USUAL_SIZE: usize = 64 << 20;
/// The size to fall back to when address space is short.
const FALLBACK_SIZE: usize = 4 << 20;
/// The inaccessible bottom of a stack, and a multiple of every page size.
const GUARD_SIZE: usize = 64 << 10;

/// The start of one idle stack of the usual size, or null. Mapping one costs as much as a call.
static SPARE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// Tells recursive code when to stop.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "serde"), allow(dead_code))]
pub(crate) struct StackLimit(usize);

impl StackLimit {
    /// Whether less than a quarter of the stack is left.
    #[cfg(feature = "serde")]
    pub(crate) fn is_near(self) -> bool {
        let local = 0_u8;
        (std::ptr::from_ref(std::hint::black_box(&local)) as usize) < self.0
    }
}

/// Runs `body` on a stack of at least `size` bytes, or where it is if there can be no such stack.
pub(crate) fn run_on_large_stack<R>(size: usize, body: impl FnOnce(StackLimit) -> R) -> R {
    match MappedStack::take(size) {
        Some(stack) => {
            let limit = StackLimit(stack.start as usize + stack.size / 4);
            switch::call_on(stack, || body(limit))
        }
        None => run_in_place(body),
    }
}

/// Not inlined, so that the body's large frame is made only when this runs.
#[inline(never)]
fn run_in_place<R>(body: impl FnOnce(StackLimit) -> R) -> R {
    body(StackLimit(0))
}

struct MappedStack {
    start: *mut u8,
    size: usize,
}

impl MappedStack {
    fn take(size: usize) -> Option<Self> {
        if !switch::IS_SUPPORTED {
            return None;
        }
        let size = size.max(USUAL_SIZE).checked_next_multiple_of(GUARD_SIZE)?;
        // Acquire: pairs with the exchange in `drop`.
        let spare = (size == USUAL_SIZE).then(|| SPARE.swap(null_mut(), Ordering::Acquire));
        match spare.filter(|start| !start.is_null()) {
            Some(start) => Some(Self { start, size }),
            None => Self::map(size).or_else(|| Self::map(FALLBACK_SIZE)),
        }
    }

    fn map(size: usize) -> Option<Self> {
        // With `GROWSDOWN` the kernel counts it as a stack, and not against a worker's memory limit.
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK | MapFlags::GROWSDOWN;
        // SAFETY: the kernel chooses a range that is not in use, and the guard lies within it.
        unsafe {
            let start = mmap_anonymous(null_mut(), size, ProtFlags::READ | ProtFlags::WRITE, flags);
            let start = start.ok()?;
            if mprotect(start, GUARD_SIZE, MprotectFlags::empty()).is_err() {
                let _ = munmap(start, size);
                return None;
            }
            let start = start.cast();
            Some(Self { start, size })
        }
    }
}

impl Drop for MappedStack {
    fn drop(&mut self) {
        // Release: pairs with the swap in `take`.
        let is_kept = self.size == USUAL_SIZE
            && (SPARE.compare_exchange(
                null_mut(),
                self.start,
                Ordering::Release,
                Ordering::Relaxed,
            ))
            .is_ok();
        if !is_kept {
            // SAFETY: the range is ours, and no code runs on it any more.
            let _ = unsafe { munmap(self.start.cast(), self.size) };
        }
    }
}

#[cfg(all(
    any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        target_arch = "riscv64"
    ),
    not(miri)
))]
mod switch {
    use corosensei::stack::{Stack, StackPointer};

    use super::MappedStack;

    pub(super) const IS_SUPPORTED: bool = true;

    // SAFETY: the range is mapped and aligned to a page, and has a guard at its bottom.
    unsafe impl Stack for MappedStack {
        fn base(&self) -> StackPointer {
            self.limit().saturating_add(self.size)
        }

        fn limit(&self) -> StackPointer {
            StackPointer::new(self.start as usize).expect("a mapping is not at address 0")
        }
    }

    pub(super) fn call_on<R>(mut stack: MappedStack, body: impl FnOnce() -> R) -> R {
        corosensei::on_stack(&mut stack, body)
    }
}

#[cfg(not(all(
    any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        target_arch = "riscv64"
    ),
    not(miri)
)))]
mod switch {
    pub(super) const IS_SUPPORTED: bool = false;

    pub(super) fn call_on<R>(_: super::MappedStack, _: impl FnOnce() -> R) -> R {
        unreachable!("no stack is mapped on this target")
    }
}
