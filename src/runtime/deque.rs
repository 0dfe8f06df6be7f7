//! One thread's stack of frames, which other threads search from the oldest.
//!
//! It follows Cilk's THE protocol. A thief locks the deque, raises `top` past a frame, and then
//! checks that the frame is still there. The owner lowers `len`, and takes the lock only if it then
//! finds `top` above. So a thief can examine a frame before it decides, which a waiter must do to
//! take only descendants; and the buffer can grow with no garbage collector.
//!
//! That takes a fence in every pop. But thieves seldom get past the oldest few frames, so only those
//! are *public*, and the pop of any other does without. A thief that wants such a frame, because the
//! owner is blocked or in a long task, makes it public with a heavy fence.

use std::ptr;

use super::frame::Frame;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{asymmetric_fence, lock, AtomicPtr, AtomicUsize, Mutex, MutexGuard};

type Buffer = Vec<AtomicPtr<Frame>>;

pub(super) struct Deque {
    len: AtomicUsize,
    /// The frames below this have no work, or a thief is examining them. Written under the lock.
    top: AtomicUsize,
    /// Thieves examine only the frames below this, and never raise `top` above it. The owner may raise
    /// it at any time. It is lowered only under the lock, and never past a frame that a thief has met.
    public: AtomicUsize,
    /// How many frames from `top` on the owner keeps public.
    margin: usize,
    /// Counts the pushes onto a deque that had no work. While it stays, the same work is waiting.
    /// Relaxed: it only decides when thieves come.
    serial: AtomicUsize,
    /// The buffer's start and length, so that the owner needs no lock. Relaxed: only it uses them.
    start: AtomicPtr<AtomicPtr<Frame>>,
    capacity: AtomicUsize,
    buffer: Mutex<Buffer>,
}

/// What a thief makes of one frame.
pub(super) enum Verdict<T> {
    /// It has no work.
    Exhausted,
    /// It has work, but not for this thief.
    Skip,
    /// The search ends here.
    Found(T),
    /// The same, and the frame has no more work.
    Emptied(T),
}

fn new_buffer(capacity: usize) -> Buffer {
    let entries = std::iter::repeat_with(|| AtomicPtr::new(ptr::null_mut()));
    entries.take(capacity).collect()
}

impl Deque {
    /// Neither `capacity` nor `margin` is zero.
    pub(super) fn new(capacity: usize, margin: usize) -> Self {
        let buffer = new_buffer(capacity);
        let margin = match asymmetric_fence::is_available() {
            true => margin,
            false => usize::MAX / 2,
        };
        Self {
            len: AtomicUsize::new(0),
            top: AtomicUsize::new(0),
            public: AtomicUsize::new(margin),
            margin,
            serial: AtomicUsize::new(0),
            start: AtomicPtr::new(buffer.as_ptr().cast_mut()),
            capacity: AtomicUsize::new(capacity),
            buffer: Mutex::new(buffer),
        }
    }

    /// Adds `frame`. Returns its position, and whether the deque had no work before.
    ///
    /// # Safety
    ///
    /// This thread owns the deque, and keeps the frame alive until it has popped it.
    #[inline]
    pub(super) unsafe fn push(&self, frame: *const Frame) -> (usize, bool) {
        // Relaxed: only this thread writes it.
        let position = self.len.load(Relaxed);
        if position == self.capacity.load(Relaxed) {
            self.grow();
        }
        // SAFETY: the position is within the buffer, which only this thread replaces.
        unsafe { &*self.start.load(Relaxed).add(position) }.store(frame.cast_mut(), Relaxed);
        // Relaxed, twice: only hints.
        let (top, public) = (self.top.load(Relaxed), self.public.load(Relaxed));
        if position >= public && top + self.margin > public {
            self.advance(top);
        }
        let is_first = top >= position;
        if is_first {
            let serial = self.serial.load(Relaxed);
            self.serial.store(serial.wrapping_add(1), Relaxed);
        }
        // Release: pairs with the load in `search`. It publishes the frame.
        self.len.store(position + 1, Release);
        (position, is_first)
    }

    /// Restores the margin above `top`, of which thieves have taken some.
    #[cold]
    fn advance(&self, top: usize) {
        // Release: pairs with the load in `search`, whose thread then sees every earlier pop.
        self.public.fetch_max(top + self.margin, Release);
    }

    /// Removes the newest frame, which is at `position`. After this no thief is examining it, and
    /// this thread sees whether any has visited it.
    ///
    /// # Safety
    ///
    /// This thread owns the deque.
    #[inline]
    pub(super) unsafe fn pop(&self, position: usize) {
        // Release: as in `push`, for the frames that remain.
        self.len.store(position, Release);
        // Pairs with the heavy fence in `make_public`. Either that thief sees that the frame is gone, or
        // this thread sees that it is public.
        asymmetric_fence::light();
        if position >= self.public.load(Relaxed) {
            return;
        }
        // SeqCst: pairs with the fence in `search`. Either the thief sees that the frame is gone, or
        // this thread sees `top` past it.
        fence(SeqCst);
        // Acquire: pairs with the stores in `search`, of a thief that has been and gone.
        if self.top.load(Acquire) > position {
            self.retreat(position);
        }
    }

    /// Waits for any thief to leave, and brings both limits back to an end that is now at `position`.
    #[cold]
    fn retreat(&self, position: usize) {
        let _buffer = lock(&self.buffer);
        // Release, twice: as in `search`, and in `advance`.
        self.top.fetch_min(position, Release);
        self.public.fetch_min(position + self.margin, Release);
    }

    /// Waits for any thief to leave, and makes later ones look at `position` again.
    #[cold]
    pub(super) fn reopen(&self, position: usize) {
        let _buffer = lock(&self.buffer);
        // Release: as in `search`.
        self.top.fetch_min(position, Release);
    }

    #[cold]
    fn grow(&self) {
        let larger = new_buffer(2 * self.capacity.load(Relaxed));
        let mut buffer = lock(&self.buffer);
        for (new, old) in larger.iter().zip(&*buffer) {
            // Relaxed: the lock orders it.
            new.store(old.load(Relaxed), Relaxed);
        }
        self.start.store(larger.as_ptr().cast_mut(), Relaxed);
        self.capacity.store(larger.len(), Relaxed);
        *buffer = larger;
    }

    #[inline]
    pub(super) fn serial(&self) -> usize {
        self.serial.load(Relaxed)
    }

    /// How many frames there are, with work or without. Relaxed: callers fence if they need more.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// How many frames may have work. It is only a hint.
    #[inline]
    pub(super) fn pending(&self) -> usize {
        self.len().saturating_sub(self.top.load(Relaxed))
    }

    /// Shows `examine` the frames that may have work, from the oldest. Each stays alive meanwhile.
    /// Unless it is `thorough`, it gives up if another thread has the lock, or at the end of the public
    /// frames if it has skipped one.
    pub(super) fn search<T>(
        &self,
        thorough: bool,
        mut examine: impl FnMut(*const Frame) -> Verdict<T>,
    ) -> Option<T> {
        let buffer: MutexGuard<'_, Buffer> = match thorough {
            true => lock(&self.buffer),
            false => self.buffer.try_lock().ok()?,
        };
        // Relaxed: the lock orders it.
        let mut position = self.top.load(Relaxed);
        let mut first_with_work = usize::MAX;
        let found = loop {
            // Acquire: pairs with `advance`.
            let is_public = position < self.public.load(Acquire);
            let is_wanted = thorough || first_with_work == usize::MAX;
            if !(is_public || is_wanted && self.make_public(position, &buffer)) {
                break None;
            }
            // Release, here and below: pairs with the load in `pop`.
            self.top.store(position + 1, Release);
            // SeqCst: pairs with the fence in `pop`.
            fence(SeqCst);
            // Acquire: pairs with the stores in `push` and `pop`.
            if position >= self.len.load(Acquire) {
                break None;
            }
            match examine(buffer[position].load(Relaxed)) {
                Verdict::Exhausted => (),
                Verdict::Skip => first_with_work = first_with_work.min(position),
                Verdict::Found(found) => break Some(found),
                Verdict::Emptied(found) => {
                    position += 1;
                    break Some(found);
                }
            }
            position += 1;
        };
        self.top.store(first_with_work.min(position), Release);
        found
    }

    /// Makes the frames public from `position`, the first that is not. False if there are none, or the
    /// system refuses.
    #[cold]
    fn make_public(&self, position: usize, _locked: &Buffer) -> bool {
        let len = self.len();
        if len <= position {
            return false;
        }
        // Relaxed, twice: the heavy fence orders it for the owner, and the lock for other thieves.
        let before = self.public.fetch_max(len, Relaxed);
        let is_fenced = asymmetric_fence::heavy();
        if !is_fenced {
            self.public.fetch_min(before, Relaxed);
        }
        is_fenced
    }
}
