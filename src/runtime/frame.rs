//! Work on one thread's stack that other threads can take part in, and what its tasks inherit.
//!
//! A *frame* is a join's second half, a scope or a loop. Its *owner* is the thread on whose stack it
//! lies. Any other thread reaches it through a [`Visit`], for which the owner waits. This module is the
//! only one that follows a pointer to a frame.
#![allow(unsafe_code)]

use std::any::Any;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::cap::{Cap, ThreadKey};
use super::latch::Latch;
use crate::fork::ForkGuard;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicBool, Parker};
use crate::sys::float::Mode;

/// What a task inherits from the code that started it, whichever thread runs it.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    /// The pool that the free functions use, if it is not the default. Only `pool/` knows its type.
    pub pool: Option<&'a (dyn Any + Send + Sync)>,
    /// The most threads that a call may use.
    pub max_threads: usize,
    /// The threads that may take the tasks of the enclosing call, unless any may.
    pub cap: Option<&'a Cap<'a>>,
}

impl Env<'_> {
    /// What holds outside any task.
    pub(crate) const DEFAULT: Self = Self {
        pool: None,
        max_threads: usize::MAX,
        cap: None,
    };
}

/// What other threads need to know about a frame's owner.
pub(super) struct Owner<'a> {
    pub key: ThreadKey,
    /// It sleeps on this while it waits.
    pub parker: &'a Arc<Parker>,
    /// The address of the team whose tasks it can help with. That is zero for a thread that waits
    /// outside the team, which therefore does not keep the parker alive.
    pub team: usize,
    pub guard: ForkGuard,
}

/// The frames of other threads that cannot end before the current task has, from the nearest.
///
/// A waiting thread may run a task only if the frame that it waits for is on this list. A thread can
/// only be waiting for the newest of its frames on the path to a task, so the older ones are left out.
/// The list therefore has at most one entry for each thread, however deep the recursion is.
pub(crate) type Ancestors<'a> = Option<&'a Ancestor<'a>>;

/// One entry of [`Ancestors`]. It lies on the stack of a thread that visits a frame.
pub(crate) struct Ancestor<'a> {
    frame: &'a Header<'a>,
    next: Ancestors<'a>,
}

/// Whether `thread` owns a frame in `list`.
pub(super) fn has_frame_of(list: Ancestors<'_>, thread: ThreadKey) -> bool {
    std::iter::successors(list, |entry| entry.next).any(|entry| entry.frame.owner.key == thread)
}

/// Calls `body` with `list`, less any frame of `thread`. The entries before that frame are copied.
fn without(list: Ancestors<'_>, thread: ThreadKey, body: &mut dyn FnMut(Ancestors<'_>)) {
    match list {
        Some(first) if first.frame.owner.key == thread => body(first.next),
        Some(&Ancestor { frame, next }) if has_frame_of(next, thread) => {
            without(next, thread, &mut |next| {
                body(Some(&Ancestor { frame, next }))
            });
        }
        _ => body(list),
    }
}

/// What differs between the kinds of frame. Neither method unwinds.
pub(super) trait Work: Sync {
    /// Whether a visitor would find anything to do. It never goes from false back to true.
    fn has_work(&self, header: &Header<'_>) -> bool;

    /// Does the work on a visitor's thread.
    fn run(&self, header: &Header<'_>);
}

/// A frame whose work lies elsewhere, as a scope's does, is only an ancestor.
impl Work for () {
    fn has_work(&self, _: &Header<'_>) -> bool {
        false
    }

    fn run(&self, _: &Header<'_>) {}
}

/// The methods of [`Work`], for a thin pointer to a whole frame, which fits in an atomic.
struct Vtable {
    has_work: unsafe fn(*const ()) -> bool,
    run: unsafe fn(*const ()),
}

/// The part that all frames have.
pub(super) struct Header<'a> {
    vtable: &'static Vtable,
    pub owner: &'a Owner<'a>,
    pub env: &'a Env<'a>,
    pub ancestors: Ancestors<'a>,
    /// Counts the visits.
    pub latch: Latch,
    /// How many tasks the owner's queue had been given by then. It says which of the two is newer.
    pub stamp: usize,
    pub float_mode: Mode,
    /// Whether a thief has come. Relaxed: the deque orders it.
    visited: AtomicBool,
}

impl<'a> Header<'a> {
    /// Whether a thief has taken work from the frame. Once it has been popped, the answer is final.
    #[inline]
    pub(super) fn was_visited(&self) -> bool {
        self.visited.load(Relaxed)
    }

    /// This frame, and then its ancestors.
    #[inline]
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Header<'_>> {
        let ancestors = std::iter::successors(self.ancestors, |entry| entry.next);
        std::iter::once::<&Header<'_>>(self).chain(ancestors.map(|entry| entry.frame))
    }

    /// Calls `body` with the ancestors that this frame's tasks have when `thread` runs them.
    pub(super) fn with_ancestors_on(&self, thread: ThreadKey, body: &mut dyn FnMut(Ancestors<'_>)) {
        if self.owner.key == thread {
            return body(self.ancestors);
        }
        without(self.ancestors, thread, &mut |next| {
            body(Some(&Ancestor { frame: self, next }));
        });
    }
}

/// A frame of one kind. The header comes first, so that a thin pointer serves for both.
#[repr(C)]
pub(super) struct Frame<'a, W> {
    pub header: Header<'a>,
    pub work: W,
}

impl<'a, W: Work> Frame<'a, W> {
    const VTABLE: Vtable = Vtable {
        has_work: |frame| {
            // SAFETY: `FrameRef` passes a pointer to a live frame of this type.
            let frame = unsafe { &*frame.cast::<Self>() };
            frame.work.has_work(&frame.header)
        },
        run: |frame| {
            // SAFETY: as above.
            let frame = unsafe { &*frame.cast::<Self>() };
            frame.work.run(&frame.header);
        },
    };

    #[inline]
    pub(super) fn new(
        owner: &'a Owner<'a>,
        (env, ancestors): (&'a Env<'a>, Ancestors<'a>),
        stamp: usize,
        float_mode: Mode,
        work: W,
    ) -> Self {
        let header = Header {
            vtable: &Self::VTABLE,
            owner,
            env,
            ancestors,
            latch: Latch::default(),
            stamp,
            float_mode,
            visited: AtomicBool::new(false),
        };
        Self { header, work }
    }

    /// A reference from which visits can start.
    ///
    /// # Safety
    ///
    /// The frame stays where it is until its latch has counted down, after the last use of the reference.
    #[inline]
    pub(super) unsafe fn share(&self) -> FrameRef<'_> {
        FrameRef(NonNull::from(self).cast(), PhantomData)
    }
}

/// A reference to a frame of any kind, whose owner waits for the visits that start from it.
#[derive(Clone, Copy)]
pub(super) struct FrameRef<'a>(NonNull<()>, PhantomData<&'a Header<'a>>);

impl<'a> FrameRef<'a> {
    #[inline]
    pub(super) fn into_raw(self) -> *mut () {
        self.0.as_ptr()
    }

    /// # Safety
    ///
    /// `pointer` is null, or came from `into_raw` on a reference that is valid for `'a`.
    #[inline]
    pub(super) unsafe fn from_raw(pointer: *mut ()) -> Option<Self> {
        Some(Self(NonNull::new(pointer)?, PhantomData))
    }

    #[inline]
    pub(super) fn header(self) -> &'a Header<'a> {
        // SAFETY: the frame is alive for `'a`, and begins with its header.
        unsafe { self.0.cast().as_ref() }
    }

    #[inline]
    pub(super) fn has_work(self) -> bool {
        // SAFETY: the frame is alive, and the vtable is that of its type.
        unsafe { (self.header().vtable.has_work)(self.into_raw()) }
    }

    /// Keeps the frame alive beyond `'a`.
    #[inline]
    pub(super) fn visit(self) -> Visit {
        self.header().latch.increment();
        Visit(self.0)
    }

    /// The same, for a thief that has found the frame in a deque and is going to do its work.
    pub(super) fn steal(self) -> Visit {
        self.header().visited.store(true, Relaxed);
        self.visit()
    }
}

/// A counted reference to a frame. The owner does not return until every one has been dropped.
pub(super) struct Visit(NonNull<()>);

// SAFETY: a frame's work is `Sync`, and so is all that its header refers to.
unsafe impl Send for Visit {}

impl Visit {
    #[inline]
    pub(super) fn frame(&self) -> FrameRef<'_> {
        FrameRef(self.0, PhantomData)
    }

    /// Does the frame's work on this thread.
    pub(super) fn run(&self) {
        // SAFETY: the frame is alive, and the vtable is that of its type.
        unsafe { (self.frame().header().vtable.run)(self.0.as_ptr()) }
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        let header = self.frame().header();
        let shared = (header.owner.team == 0).then(|| header.owner.parker.clone());
        let parker: *const Parker = ptr::from_ref(header.owner.parker.as_ref());
        if Latch::decrement(header.latch.word()) {
            // SAFETY: the frame may be gone, but not the parker. It belongs to the team in which this
            // thread is working, or else `shared` keeps it.
            unsafe { &*parker }.unpark();
        }
        drop(shared);
    }
}
