//! The documented cases in which a program may end on rayon, and hang on our core.
//!
//! Both need every thread of a pool to be held up at once. Whether that happens depends on timing, so
//! this counts the threads that could be. With the `waiters_take_jobs` switch neither case exists.

use crate::program::{Loop, Node, Op};

/// What one round asks of one pool.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// The tasks that block or call `yield_local`.
    pub blocked: usize,
    pub broadcasts: bool,
    /// The waits of joins, loops and scopes.
    waits: usize,
    /// The closures that have asked for their index, and may then wait.
    index_holders: usize,
    /// Whether a job that some task awaits asks for its index.
    awaited_job_asks: bool,
}

impl Demand {
    pub fn add(&mut self, node: &Node, is_awaited: bool) {
        match node.op {
            Op::Join | Op::JoinWithPanic { .. } | Op::Scope { .. } => self.waits += 1,
            Op::Loop(_) => self.waits += node.children.len() - 1,
            Op::Broadcast { .. } | Op::BroadcastTask => self.broadcasts = true,
            _ => {}
        }
        // `par_bridge` asks for the index too.
        if matches!(node.op, Op::HoldIndex | Op::Loop(Loop::Bridge)) {
            let may_wait = |child: &&Node| child.size() > 1;
            self.index_holders += node.children.iter().filter(may_wait).count();
            self.awaited_job_asks |= is_awaited;
        }
    }

    pub fn may_hang(&self, threads: usize, has_spares: bool) -> bool {
        let held_up = match (has_spares, self.awaited_job_asks) {
            // No spare thread takes the job that a task has blocked on.
            (false, _) => self.waits,
            // One takes it, but gets no index.
            (true, true) => self.index_holders,
            (true, false) => 0,
        };
        self.blocked > 0 && self.blocked + held_up >= threads
    }
}
