//! Offering a frame to other threads, and the simplest such frame: the second half of a join.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};

use super::context::{float_mode, Context, Member};
use super::frame::{Frame, Header, Work};
use super::panic::{discard, run_task, Panic};
use super::wait::wait_for_visitors;
use crate::schedule::tuning::EXACT_MODE_DEPTH;

/// Keeps `frame`, which `member` has made, in this thread's deque while `body` runs. Then it waits for
/// any thieves. `body` is told whether the frame has to be announced.
#[inline(always)]
pub(super) fn offer<W: Work, R>(
    member: &Member<'_>,
    frame: &Frame<'_, W>,
    body: impl FnOnce(bool) -> R,
) -> Result<R, Panic> {
    let deque = &member.place.deque;
    // SAFETY: a member owns its deque. Nothing unwinds before the pop and the wait, and the frames that
    // `body` pushes are gone by then.
    let (position, is_first) = unsafe { deque.push(frame.share()) };
    let result = run_task(member.guard(), || body(is_first));
    // SAFETY: as above.
    unsafe { deque.pop(position) };
    if frame.header.was_visited() {
        wait_for_visitors(member, &frame.header);
    }
    result
}

/// The second closure. Whoever runs it takes it out: the one thief, or else the owner.
struct Half<F, R> {
    task: UnsafeCell<ManuallyDrop<F>>,
    /// Written by the thief, and read by the owner once the visit has ended.
    result: UnsafeCell<MaybeUninit<Result<R, Panic>>>,
}

// SAFETY: one thread at a time uses the cells, and what they hold may be sent.
unsafe impl<F: Send, R: Send> Sync for Half<F, R> {}

impl<F: FnOnce(bool) -> R + Send, R: Send> Work for Half<F, R> {
    fn has_work(&self, header: &Header<'_>) -> bool {
        !header.was_visited()
    }

    fn run(&self, header: &Header<'_>) {
        // SAFETY: thieves come under the deque's lock, so only one finds work. The owner touches
        // neither cell until that visit ends.
        unsafe {
            let task = ManuallyDrop::take(&mut *self.task.get());
            (*self.result.get()).write(run_task(header.owner.guard, || task(true)));
        }
    }
}

/// Runs `a`, and then `b` unless another thread has. `b` is told whether it was stolen. Both run even
/// if one panics; if both do, `a`'s panic is the one that goes on.
///
/// `member` is that of `context`, which is this thread's.
#[inline(always)]
pub(crate) fn join<RA, RB: Send>(
    member: &Member<'_>,
    context: Context<'_>,
    a: impl FnOnce() -> RA,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let half = Half {
        task: UnsafeCell::new(ManuallyDrop::new(b)),
        result: UnsafeCell::new(MaybeUninit::uninit()),
    };
    let mode = float_mode(member.place.deque.len() >= EXACT_MODE_DEPTH);
    let frame = member.new_frame(context, mode, half);
    let first = offer(member, &frame, |is_first| {
        if is_first {
            member.team.announce(Some(&frame.header), 1);
        }
        a()
    });
    if frame.header.was_visited() {
        // SAFETY: the thief wrote it, and the end of its visit has published that.
        return both(first, unsafe {
            (*frame.work.result.get()).assume_init_read()
        });
    }
    // SAFETY: no thief came, and none can now.
    let b = unsafe { ManuallyDrop::take(&mut *frame.work.task.get()) };
    match first {
        // If `b` forks, the child is caught when the enclosing task ends.
        Ok(first) => (first, b(false)),
        Err(panic) => run_after_panic(member, panic, b),
    }
}

/// Runs the second half although the first has panicked, and then goes on with that panic.
#[cold]
#[inline(never)]
fn run_after_panic<R>(member: &Member<'_>, panic: Panic, b: impl FnOnce(bool) -> R) -> ! {
    unwind(panic, run_task(member.guard(), || b(false)))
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

/// Returns both results, or goes on with the first panic.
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
