//! What a loop asks of a team.

use crate::runtime::loop_body::LoopBody;
use crate::runtime::panic::Panic;
use crate::schedule::Cost;
use crate::sys::float::{Mode, ModeGuard};

/// What one loop asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopOptions {
    pub max_threads: usize,
    /// Whether the calls inside its items may use idle threads.
    pub nests: bool,
    /// Whether the body treats a run as one piece of work.
    pub merges: bool,
    /// Whether workers go to sleep after it, without spinning.
    pub sleep_after: bool,
    /// Whether its tasks treat denormal numbers as zero. Whoever sets it has accepted that mode.
    pub flushes_denormals: bool,
    /// The address of the task, if it is a C function. Many such loops share one body, so this is what
    /// tells them apart. They never nest.
    pub foreign_task: Option<usize>,
}

impl LoopOptions {
    pub(crate) const DEFAULT: Self = Self {
        max_threads: usize::MAX,
        nests: false,
        merges: false,
        sleep_after: false,
        flushes_denormals: false,
        foreign_task: None,
    };

    /// The floating-point mode of the loop's tasks, if this thread is its caller.
    #[inline]
    pub(super) fn float_mode(&self) -> Mode {
        if self.flushes_denormals {
            Mode::current().flushing_denormals()
        } else {
            Mode::current()
        }
    }

    /// Puts the caller in that mode. It must not start threads meanwhile, since they would inherit it.
    #[inline]
    pub(crate) fn enter_float_mode(&self) -> Option<ModeGuard> {
        self.flushes_denormals.then(|| self.float_mode().enter())
    }
}

/// A loop to run on a team.
#[derive(Clone, Copy)]
pub(crate) struct LoopRequest<'a> {
    pub body: LoopBody<'a>,
    pub items: usize,
    /// The most threads that may take part: at least 2, and at most `items` and the team's size.
    pub width: usize,
    /// What an item is expected to cost.
    pub cost: Option<Cost>,
    /// Whether it nests, by its own option or its pool's.
    pub nests: bool,
    pub options: &'a LoopOptions,
}

/// What an item turned out to cost, or the first panic.
pub(crate) type LoopResult = Result<Cost, Panic>;
