//! Work on one thread's stack that other threads can take part in, and what its tasks inherit.

use std::ptr;

use super::latch::Latch;
use super::members::Members;
use crate::fork::ForkGuard;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicBool, Parker};
use crate::sys::float::Mode;

/// What a task inherits from the code that started it, whichever thread runs it.
#[derive(Clone, Copy)]
pub(crate) struct Env {
    /// The pool that the free functions use, or null for the default. Only `pool/` knows its type.
    pub pool: *const (),
    /// The most threads that a call may use.
    pub cap: usize,
    /// The process to which the enclosing task belongs, if there is one.
    pub guard: Option<ForkGuard>,
    /// The threads that may take the tasks of this team, or null if any may.
    pub(super) members: *const Members<'static>,
}

impl Env {
    /// What holds outside any task or scope.
    pub(crate) const DEFAULT: Self = Self {
        pool: ptr::null(),
        cap: usize::MAX,
        guard: None,
        members: ptr::null(),
    };

    #[inline]
    pub(crate) fn with_pool(&self, pool: *const ()) -> Self {
        Self { pool, ..*self }
    }

    #[inline]
    pub(super) fn members(&self) -> Option<&Members<'_>> {
        // SAFETY: they outlive each `Env` that names them.
        unsafe { self.members.as_ref() }
    }
}

/// What differs between a join, a scope and a loop. Each function takes a pointer to the whole
/// structure, of which a [`Frame`] is the first field.
pub(super) struct FrameKind {
    /// Whether a visitor would find work. Only a scope can go from false back to true.
    pub has_work: unsafe fn(*const Frame) -> bool,
    /// Does the work on a visitor's thread, and does not unwind.
    pub run: unsafe fn(*const Frame),
}

impl FrameKind {
    /// For a frame that is only an ancestor, and is never in a deque.
    pub(super) const INERT: Self = Self {
        has_work: |_| false,
        run: |_| (),
    };
}

/// The header of a join's second half, a scope or a loop.
///
/// Its owner does not return while it has a visitor or an unfinished task. So a frame that is alive
/// keeps its ancestors and its `env` alive.
pub(super) struct Frame {
    pub kind: &'static FrameKind,
    /// The frame whose task made this one, or null. A join that was not stolen is passed over.
    pub ancestor: *const Frame,
    pub env: *const Env,
    /// The owner's, which belongs to the team and so outlives the frame.
    pub parker: *const Parker,
    /// Counts the visitors, and a scope's tasks.
    pub latch: Latch,
    pub float_mode: Mode,
    /// Whether any thread has come. Relaxed: the deque's lock and its `top` order it.
    pub visited: AtomicBool,
}

impl Frame {
    /// In place of a frame that is never shared.
    pub(super) fn unused() -> Self {
        Self {
            kind: &FrameKind::INERT,
            ancestor: ptr::null(),
            env: &Env::DEFAULT,
            parker: ptr::null(),
            latch: Latch::default(),
            float_mode: Mode::current(),
            visited: AtomicBool::new(false),
        }
    }

    /// The guard of the process whose team this frame was made for.
    #[inline]
    pub(super) fn guard(&self) -> ForkGuard {
        self.env()
            .guard
            .expect("a shared frame is made inside a call")
    }

    #[inline]
    pub(super) fn env(&self) -> &Env {
        // SAFETY: it outlives the frame.
        unsafe { &*self.env }
    }

    #[inline]
    pub(super) fn was_visited(&self) -> bool {
        self.visited.load(Relaxed)
    }

    /// This frame, and then its ancestors from the nearest.
    #[inline]
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: a frame keeps its ancestors alive.
        std::iter::successors(Some(self), |frame| unsafe { frame.ancestor.as_ref() })
    }
}
