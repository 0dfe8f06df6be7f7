//! A loop's body with its type erased, so that the rest of the scheduler is compiled once.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

/// A thread's place in one loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    index: u16,
    width: u16,
}

impl Thread {
    /// The only thread of a loop that runs inline.
    pub(crate) const ALONE: Self = Self::new(0, 1);

    #[inline]
    pub(super) const fn new(index: usize, width: usize) -> Self {
        Self {
            index: index as u16,
            width: width as u16,
        }
    }

    /// A number below [`width`](Self::width) that no other thread has in this loop. The caller's
    /// is 0. Another loop that runs at the same time, nested or not, uses the same numbers.
    #[inline]
    pub fn index(self) -> usize {
        self.index.into()
    }

    /// The most threads that can take part in this loop. It is fixed when the loop starts.
    #[inline]
    pub fn width(self) -> usize {
        self.width.into()
    }
}

type ErasedFn = unsafe fn(*const (), Range<usize>, Thread);

/// A borrowed `Fn(Range<usize>, Thread) + Sync`.
#[derive(Clone, Copy)]
pub(crate) struct LoopBody<'a> {
    call: ErasedFn,
    body: *const (),
    borrows: PhantomData<&'a ()>,
}

// SAFETY: it stands for a shared reference to a closure that is `Sync`.
unsafe impl Sync for LoopBody<'_> {}

impl<'a> LoopBody<'a> {
    #[inline]
    pub(crate) fn new<F: Fn(Range<usize>, Thread) + Sync>(body: &'a F) -> Self {
        // Because `body` is a reference argument, the compiler knows that the task's writes cannot
        // change it, and can vectorise the loop inside.
        fn call<F: Fn(Range<usize>, Thread)>(body: &F, run: Range<usize>, thread: Thread) {
            body(run, thread);
        }

        let call: fn(&F, Range<usize>, Thread) = call::<F>;
        Self {
            // SAFETY: a reference and a thin raw pointer are passed alike.
            call: unsafe { std::mem::transmute::<fn(&F, Range<usize>, Thread), ErasedFn>(call) },
            body: std::ptr::from_ref(body).cast(),
            borrows: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn run(self, run: Range<usize>, thread: Thread) {
        // SAFETY: `body` is the `&F` that `call` takes, and is borrowed for `'a`.
        unsafe { (self.call)(self.body, run, thread) }
    }

    /// Tells this loop from others in the program.
    #[inline]
    pub(crate) fn code(self) -> usize {
        self.call as usize
    }

    #[inline]
    pub(super) fn into_raw(self) -> [*mut (); 2] {
        [self.call as *mut (), self.body.cast_mut()]
    }

    /// # Safety
    ///
    /// The pair came from one call of `into_raw`, and that body lives for `'a`.
    #[inline]
    pub(super) unsafe fn from_raw([call, body]: [*mut (); 2]) -> Self {
        Self {
            // SAFETY: it was a `ErasedFn`.
            call: unsafe { std::mem::transmute::<*mut (), ErasedFn>(call) },
            body,
            borrows: PhantomData,
        }
    }
}
