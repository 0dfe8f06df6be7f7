//! One thread's stack of frames, which other threads search from the oldest.
//!
//! It follows Cilk's THE protocol. A thief locks the deque, raises `reached` past a frame, and then
//! checks that the frame is still there. The owner lowers `len`, and takes the lock only if it then
//! finds `reached` above. So a thief can examine a frame before it decides, which a waiter must do to
//! take only descendants; and the buffer can grow with no garbage collector.
//!
//! That takes a fence in every pop. But thieves seldom get past the oldest few frames, so only those
//! are *public*, and the pop of any other does without. A thief that wants such a frame, because the
//! owner is blocked or in a long task, makes it public with a heavy fence.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::compiler_fence;

use super::frame::FrameRef;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{asymmetric_fence, lock, AtomicPtr, AtomicUsize, Mutex};

/// The limits always keep the order `oldest <= reached <= public`.
pub(super) struct Deque {
    len: AtomicUsize,
    /// The frames below this have no work. It is written under the lock, and is otherwise a hint.
    oldest: AtomicUsize,
    /// A thief has looked at the frames below this, or is looking. It may have gone to sleep since, so
    /// a frame that is pushed here has to be announced. It is written under the lock.
    reached: AtomicUsize,
    /// Thieves examine only the frames below this. The owner may raise it at any time. It is lowered
    /// only under the lock.
    public: AtomicUsize,
    /// How many frames from `oldest` on the owner keeps public.
    margin: usize,
    /// Counts the pushes that have to be announced. While it stays the same, the same work is waiting.
    /// Relaxed: it only decides when thieves come.
    serial: AtomicUsize,
    /// The buffer's start and length, so that the owner needs no lock. Relaxed: only it uses them.
    start: AtomicPtr<AtomicPtr<()>>,
    capacity: AtomicUsize,
    locked: Mutex<Locked>,
}

struct Locked {
    buffer: Vec<AtomicPtr<()>>,
    /// Where the frames of the last task that the owner took from elsewhere begin.
    newest_task: usize,
}

/// What a thief makes of a frame that has work.
pub(super) enum Verdict<T> {
    /// The work is not for this thief.
    Skip,
    /// The search ends here.
    Found(T),
}

fn new_buffer(capacity: usize) -> Vec<AtomicPtr<()>> {
    let entries = std::iter::repeat_with(|| AtomicPtr::new(ptr::null_mut()));
    entries.take(capacity).collect()
}

impl Deque {
    /// Neither `capacity` nor `margin` is zero.
    pub(super) fn new(capacity: usize, mut margin: usize) -> Self {
        let buffer = new_buffer(capacity);
        if !asymmetric_fence::is_available() {
            margin = usize::MAX / 2;
        }
        Self {
            len: AtomicUsize::new(0),
            oldest: AtomicUsize::new(0),
            reached: AtomicUsize::new(0),
            public: AtomicUsize::new(margin),
            margin,
            serial: AtomicUsize::new(0),
            start: AtomicPtr::new(buffer.as_ptr().cast_mut()),
            capacity: AtomicUsize::new(capacity),
            locked: Mutex::new(Locked {
                buffer,
                newest_task: 0,
            }),
        }
    }

    /// Adds `frame`. Returns its position, and whether it has to be announced. Any other frame lies above
    /// one that has been announced, and whoever comes for that will find this one too.
    ///
    /// # Safety
    ///
    /// This thread owns the deque, and the reference stays valid until it has popped the frame.
    #[inline]
    pub(super) unsafe fn push(&self, frame: FrameRef<'_>) -> (usize, bool) {
        // Relaxed: only this thread writes it.
        let position = self.len.load(Relaxed);
        if position == self.capacity.load(Relaxed) {
            self.grow();
        }
        // SAFETY: the position is within the buffer, which only this thread replaces.
        unsafe { &*self.start.load(Relaxed).add(position) }.store(frame.into_raw(), Relaxed);
        // Relaxed, twice: only hints.
        let (oldest, public) = (self.oldest.load(Relaxed), self.public.load(Relaxed));
        if position >= public && oldest + self.margin > public {
            self.make_public_to(oldest + self.margin);
        }
        // Release: pairs with the load in `reach`. It publishes the frame.
        self.len.store(position + 1, Release);
        // A real fence would double a join's cost. Without one, this thread and a thief on its way to
        // sleep can miss each other, but only while the store is in flight. The thief's nap covers that.
        // No model: it binds only the compiler, which loom does not model.
        compiler_fence(SeqCst);
        let is_first = self.reached.load(Relaxed) >= position;
        if is_first {
            let serial = self.serial.load(Relaxed);
            self.serial.store(serial.wrapping_add(1), Relaxed);
        }
        (position, is_first)
    }

    /// The owner's way to raise `public`.
    #[cold]
    fn make_public_to(&self, end: usize) {
        // Release: pairs with the load in `reach`, whose thread then sees every earlier pop.
        self.public.fetch_max(end, Release);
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
        // Pairs with the heavy fence in `make_all_public`. Either that thief sees that the frame is
        // gone, or this thread sees that it is public.
        asymmetric_fence::light();
        if position >= self.public.load(Relaxed) {
            return;
        }
        // SeqCst: pairs with the fence in `reach`. Either the thief sees that the frame is gone, or
        // this thread sees `reached` past it.
        fence(SeqCst);
        // Acquire: pairs with the store that ends a search, of a thief that has been and gone.
        if self.reached.load(Acquire) > position {
            self.retreat(position);
        }
    }

    /// Waits for any thief to leave, and brings the limits back to an end that is now at `position`.
    #[cold]
    fn retreat(&self, position: usize) {
        let mut locked = lock(&self.locked);
        // Relaxed, thrice: the lock orders them for thieves.
        self.oldest.fetch_min(position, Relaxed);
        self.reached.fetch_min(position, Relaxed);
        self.public.fetch_min(position + self.margin, Relaxed);
        locked.newest_task = locked.newest_task.min(position);
    }

    /// Notes that the owner starts on a task with other ancestors. Threads that could not take the
    /// frames below may be able to take the next one, so that is announced.
    pub(super) fn begin_task(&self) {
        let len = self.len();
        if self.pending() > 0 {
            let mut locked = lock(&self.locked);
            // Relaxed, twice: the lock orders them for thieves.
            self.public.fetch_max(len, Relaxed);
            self.reached.store(len, Relaxed);
            locked.newest_task = len;
        }
    }

    /// Doubles the buffer. Thieves read it only under the lock, so the old one can be freed at once.
    #[cold]
    fn grow(&self) {
        let larger = new_buffer(2 * self.capacity.load(Relaxed));
        let mut locked = lock(&self.locked);
        for (new, old) in larger.iter().zip(&locked.buffer) {
            // Relaxed: the lock orders it.
            new.store(old.load(Relaxed), Relaxed);
        }
        self.start.store(larger.as_ptr().cast_mut(), Relaxed);
        self.capacity.store(larger.len(), Relaxed);
        locked.buffer = larger;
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
        self.len().saturating_sub(self.oldest.load(Relaxed))
    }

    /// Shows `examine` the frames that have work, from the oldest.
    ///
    /// A search that is not `thorough` takes a bounded time. It gives up if another thread has the lock,
    /// and after a skipped frame it tries only the owner's newest task: the frames of one task are all
    /// descendants of a waiter's frame, or none is.
    pub(super) fn search<T>(
        &self,
        thorough: bool,
        mut examine: impl FnMut(FrameRef<'_>) -> Verdict<T>,
    ) -> Option<T> {
        if self.pending() == 0 {
            return None;
        }
        let locked = if thorough {
            lock(&self.locked)
        } else {
            self.locked.try_lock().ok()?
        };
        // Relaxed, twice: the lock orders them.
        let (mut position, reached) = (self.oldest.load(Relaxed), self.reached.load(Relaxed));
        let (mut first_skipped, mut found) = (usize::MAX, None);
        while found.is_none() && self.reach(position, reached, &locked) {
            // SAFETY: the frame is still there, and its pop has to wait for the lock.
            let frame = unsafe { locked.frame(position) };
            if frame.has_work() {
                match examine(frame) {
                    Verdict::Found(value) => found = Some(value),
                    Verdict::Skip => first_skipped = first_skipped.min(position),
                }
            }
            if found.is_some() && frame.has_work() {
                break;
            }
            position += 1;
            if !thorough && found.is_none() && first_skipped < position {
                if position > locked.newest_task {
                    break;
                }
                position = locked.newest_task;
            }
        }
        self.oldest.store(first_skipped.min(position), Relaxed);
        // Release: pairs with the load in `pop`.
        self.reached.store(reached.max(position), Release);
        found
    }

    /// Shows `examine` the frames that have work, from the newest.
    ///
    /// # Safety
    ///
    /// This thread owns the deque.
    pub(super) unsafe fn search_own<T>(
        &self,
        mut examine: impl FnMut(FrameRef<'_>) -> Verdict<T>,
    ) -> Option<T> {
        if self.pending() == 0 {
            return None;
        }
        let locked = lock(&self.locked);
        let positions = (self.oldest.load(Relaxed)..self.len()).rev();
        // SAFETY: only this thread could pop the frames, and the lock keeps thieves from them.
        let frames = positions.map(|position| unsafe { locked.frame(position) });
        let mut with_work = frames.filter(|frame| frame.has_work());
        with_work.find_map(|frame| match examine(frame) {
            Verdict::Found(value) => Some(value),
            Verdict::Skip => None,
        })
    }

    /// Keeps the owner from popping the frame at `position` without the lock. False if it is gone.
    fn reach(&self, position: usize, reached: usize, locked: &Locked) -> bool {
        // Acquire: pairs with `make_public_to`.
        // No model: the fence below acquires it too, before `len` is read.
        if position >= self.public.load(Acquire) && !self.make_all_public(position, locked) {
            return false;
        }
        // Release: pairs with the load in `pop`, for the frames that an earlier search has visited.
        self.reached.store(reached.max(position + 1), Release);
        // SeqCst: pairs with the fence in `pop`.
        fence(SeqCst);
        // Acquire: pairs with the stores in `push` and `pop`.
        position < self.len.load(Acquire)
    }

    /// A thief's way to raise `public`, which is at `position`. False if there are no more frames, or
    /// the system refuses the fence.
    #[cold]
    fn make_all_public(&self, position: usize, _: &Locked) -> bool {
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

impl Locked {
    /// # Safety
    ///
    /// The frame at `position` is not popped while the lock is held.
    unsafe fn frame(&self, position: usize) -> FrameRef<'_> {
        // SAFETY: `push` stored a reference that is valid until the pop.
        let frame = unsafe { FrameRef::from_raw(self.buffer[position].load(Relaxed)) };
        frame.expect("a pushed frame is not null")
    }
}
