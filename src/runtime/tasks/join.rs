//! Two closures, of which another thread may take the second.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::ptr;

use crate::runtime::context::{float_mode, Context, Member};
use crate::runtime::frame::{Frame, FrameKind};
use crate::runtime::panic::{discard, run_task, Panic};
use crate::runtime::wait::wait_for_visitors;
use crate::schedule::tuning::EXACT_MODE_DEPTH;

/// The second closure. Whoever runs it takes it out: the one visitor, or else the owner.
#[repr(C)]
struct Half<F, R> {
    frame: Frame,
    task: UnsafeCell<ManuallyDrop<F>>,
    /// Written by the visitor, and read by the owner once the latch has counted down.
    result: UnsafeCell<MaybeUninit<Result<R, Panic>>>,
}

impl<F: FnOnce(bool) -> R, R> Half<F, R> {
    const KIND: FrameKind = FrameKind {
        // SAFETY: the frame is alive.
        has_work: |frame| !unsafe { &*frame }.was_visited(),
        run: Self::run_as_visitor,
    };

    /// # Safety
    ///
    /// It is called once, by the visitor, or by the owner when none can come.
    #[inline]
    unsafe fn take(&self) -> F {
        // SAFETY: no other thread is using the cell.
        unsafe { ManuallyDrop::take(&mut *self.task.get()) }
    }

    /// Waits for the visitor's result, or runs the closure if there was no visitor.
    ///
    /// # Safety
    ///
    /// The owner calls it once, after the pop, and has not taken the closure.
    #[cold]
    unsafe fn finish(&self, member: &Member<'_>) -> Result<R, Panic> {
        if !self.frame.was_visited() {
            // SAFETY: no visitor came, and none can now.
            return run_task(member.guard, || unsafe { self.take() }(false));
        }
        wait_for_visitors(member, &self.frame);
        // SAFETY: the visitor wrote it, and the latch has published that.
        unsafe { (*self.result.get()).assume_init_read() }
    }

    /// # Safety
    ///
    /// `frame` is that of a live `Half` of this type, and this thread is its visitor.
    unsafe fn run_as_visitor(frame: *const Frame) {
        // SAFETY: the owner touches neither cell until the visit ends.
        unsafe {
            let this = &*frame.cast::<Self>();
            let task = this.take();
            (*this.result.get()).write(run_task(this.frame.guard(), || task(true)));
        }
    }
}

/// Runs `a`, and then `b` unless another thread has. `b` is told whether it was stolen. Both run even
/// if one panics; if both do, `a`'s panic is the one that goes on.
///
/// `member` is that of `context`, which is this thread's.
#[inline(always)]
pub(crate) fn join<RA, RB: Send, B: FnOnce(bool) -> RB + Send>(
    member: &Member<'_>,
    context: &Context,
    a: impl FnOnce() -> RA,
    b: B,
) -> (RA, RB) {
    let deque = &member.place.deque;
    let float_mode = float_mode(deque.len() >= EXACT_MODE_DEPTH);
    let half = Half::<B, RB> {
        frame: member.new_frame_in(float_mode, &Half::<B, RB>::KIND, context),
        task: UnsafeCell::new(ManuallyDrop::new(b)),
        result: UnsafeCell::new(MaybeUninit::uninit()),
    };
    // SAFETY: the deque is this thread's. Nothing unwinds before the pop and the wait, and the frames
    // that `a` pushes are gone by then.
    let (position, is_first) = unsafe { deque.push(ptr::from_ref(&half).cast()) };
    if is_first {
        member.shared.notify(&half.frame);
    }
    let first = run_task(member.guard, a);
    // SAFETY: as above.
    unsafe { deque.pop(position) };

    match first {
        // If `b` forks, the child is caught when the enclosing task ends.
        Ok(first) if !half.frame.was_visited() => {
            // SAFETY: no visitor came, and none can now.
            (first, unsafe { half.take() }(false))
        }
        // SAFETY: the frame has been popped, and its closure is used nowhere else.
        first => both(first, unsafe { half.finish(member) }),
    }
}

/// The same, on this thread alone.
#[inline]
pub(crate) fn join_serially<RA, RB>(
    a: impl FnOnce() -> RA,
    b: impl FnOnce(bool) -> RB,
) -> (RA, RB) {
    let first = catch_unwind(AssertUnwindSafe(a));
    both(first, catch_unwind(AssertUnwindSafe(|| b(false))))
}

#[inline]
fn both<RA, RB>(first: Result<RA, Panic>, second: Result<RB, Panic>) -> (RA, RB) {
    match (first, second) {
        (Ok(first), Ok(second)) => (first, second),
        (Err(panic), other) => unwind(panic, other),
        (other, Err(panic)) => unwind(panic, other),
    }
}

#[cold]
fn unwind<T>(panic: Panic, other: T) -> ! {
    discard(other);
    resume_unwind(panic)
}
