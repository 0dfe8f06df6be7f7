//! What a program is: some pools, and a tree of calls into them.

use std::fmt;

/// An index into [`Program::pools`].
pub type PoolId = usize;
pub const GLOBAL: PoolId = 0;

pub struct Program {
    pub pools: Vec<Pool>,
    /// Whether it runs with our core's switch of that name.
    pub waiters_take_jobs: bool,
    pub root: Node,
}

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub threads: usize,
    pub kind: PoolKind,
    /// Whether a last broadcast sums the thread-locals in which its threads count their leaves.
    pub gathers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PoolKind {
    Plain,
    /// A first broadcast sets a thread-local, which every leaf reads.
    SetUpByBroadcast,
    /// A start handler sets that thread-local.
    SetUpByHandler,
}

pub struct Node {
    pub op: Op,
    pub children: Vec<Node>,
}

/// What a node does with its children. A `pool` of `None` stands for rayon's free function.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// A leaf that computes for this many rounds.
    Work(u32),
    /// A leaf that sleeps.
    Sleep { micros: u64 },
    /// Runs them in turn, on this thread.
    Sequence,
    /// Runs them in turn, while using this thread's index as the key to data that nobody else may use.
    HoldIndex,
    /// Runs each on a new thread outside every pool, and blocks until all have ended.
    Callers,
    /// Runs them in turn, in `install`.
    Install { pool: PoolId },
    /// Joins the two.
    Join,
    /// Joins the only child with a closure that panics, and catches the panic.
    JoinWithPanic { panic_first: bool },
    /// Makes them the items of a parallel iterator.
    Loop(Loop),
    /// Runs them in turn, as the body of a scope.
    Scope {
        pool: Option<PoolId>,
        fifo: bool,
        in_place: bool,
    },
    /// Spawns them as one task of the enclosing scope, and goes on.
    Task,
    /// Spawns them on every thread as a task of the enclosing scope, and goes on.
    BroadcastTask,
    /// Queues the first as a job, runs the others, and then waits for the job.
    Await { queue: Queue, wait: Wait },
    /// Runs them in turn, on every thread.
    Broadcast { pool: Option<PoolId> },
    /// Runs them in a scope of a new pool of one thread. Its value is the order in which they ran.
    Order { fifo: bool },
    /// A node under `Order`.
    Step(Step),
}

#[derive(Clone, Copy, Debug)]
pub enum Loop {
    Collect,
    CollectSingleItems,
    Sum,
    Bridge,
}

#[derive(Clone, Copy, Debug)]
pub enum Queue {
    Spawn { pool: Option<PoolId>, fifo: bool },
    EnclosingScope,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Block,
    YieldNow,
    YieldLocal,
}

/// The first three queue their children as one job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Task,
    Spawn,
    SpawnFifo,
    YieldNow,
    YieldLocal,
    Broadcast,
}

impl Node {
    pub fn size(&self) -> usize {
        1 + self.children.iter().map(Node::size).sum::<usize>()
    }

    fn write_outline(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        writeln!(f, "{:indent$}{:?}", "", self.op)?;
        self.children
            .iter()
            .try_for_each(|child| child.write_outline(f, indent + 2))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, pool) in self.pools.iter().enumerate() {
            writeln!(
                f,
                "{id}{}: {pool:?}",
                if id == GLOBAL { " (global)" } else { "" }
            )?;
        }
        writeln!(f, "waiters take jobs: {}", self.waiters_take_jobs)?;
        self.root.write_outline(f, 0)
    }
}
