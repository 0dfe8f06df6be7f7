//! Each way to run tasks in parallel behind one signature, so that a test covers them all.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use forkpool::{join, over, scope, Scope};

use crate::support::{thread_id, wait_until};

pub type Leaf<'a> = &'a (dyn Fn(usize) + Sync);

/// A way to call a leaf once for each number of a range, through the free functions.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    JoinTree,
    FlatScope,
    /// Each task spawns the next.
    SpawnChain,
    NestedLoops,
    LoopsInJoin,
    LoopsInScope,
    JoinsInLoop,
}

impl Shape {
    pub const ALL: [Self; 7] = [
        Self::JoinTree,
        Self::FlatScope,
        Self::SpawnChain,
        Self::NestedLoops,
        Self::LoopsInJoin,
        Self::LoopsInScope,
        Self::JoinsInLoop,
    ];

    pub fn each<R>(mut check: impl FnMut(Self) -> R) {
        for shape in Self::ALL {
            check(shape);
        }
    }

    pub fn run(self, count: usize, leaf: Leaf<'_>) {
        let half = |which: usize| [0..count / 2, count / 2..count][which].clone();
        let half_loop = |which| over(half(which)).for_each(leaf);
        match self {
            Self::JoinTree => join_tree(0..count, leaf),
            Self::FlatScope => scope(|s| (0..count).for_each(|i| s.spawn(move |_| leaf(i)))),
            Self::SpawnChain => scope(|s| spawn_chain(s, 0..count, leaf)),
            Self::NestedLoops => over(0..2).nested().for_each(half_loop),
            Self::LoopsInJoin => _ = join(|| half_loop(0), || half_loop(1)),
            Self::LoopsInScope => scope(|s| (0..2).for_each(|i| s.spawn(move |_| half_loop(i)))),
            Self::JoinsInLoop => over(0..2).nested().for_each(|i| join_tree(half(i), leaf)),
        }
    }

    /// Ends only if `width` threads run leaves at once. Each calls `visit`. Returns their ids.
    pub fn meet(self, width: usize, visit: impl Fn() + Sync) -> BTreeSet<usize> {
        let meeting = Meeting::of(width);
        self.run(width, &|_| {
            visit();
            meeting.attend(self);
        });
        meeting.arrived.into_inner().unwrap()
    }

    #[track_caller]
    pub fn assert_each_once(self, count: usize) {
        let runs: Vec<AtomicU8> = (0..count).map(|_| 0.into()).collect();
        self.run(count, &|i| _ = runs[i].fetch_add(1, SeqCst));
        let wrong = runs.iter().position(|runs| runs.load(SeqCst) != 1);
        assert_eq!(wrong, None, "{self:?}: a leaf of {count} did not run once");
    }

    /// Asserts that every leaf runs on this thread.
    #[track_caller]
    pub fn assert_inline(self) {
        let threads = Mutex::new(Vec::new());
        self.run(12, &|_| {
            pause();
            threads.lock().unwrap().push(thread_id());
        });
        assert_eq!(threads.into_inner().unwrap(), [thread_id(); 12], "{self:?}");
    }
}

/// Asserts that every shape gets `width` threads at once, and runs each leaf once.
#[track_caller]
pub fn assert_tasks_have_width(width: usize) {
    for shape in Shape::ALL {
        shape.meet(width, || ());
        shape.assert_each_once(200);
    }
}

fn join_tree(Range { start, end }: Range<usize>, leaf: Leaf<'_>) {
    let middle = start + (end - start) / 2;
    match end - start {
        0 => {}
        1 => leaf(start),
        _ => {
            _ = join(
                || join_tree(start..middle, leaf),
                || join_tree(middle..end, leaf),
            )
        }
    }
}

fn spawn_chain<'s>(s: &Scope<'s>, mut numbers: Range<usize>, leaf: Leaf<'s>) {
    if let Some(number) = numbers.next() {
        s.spawn(move |s| spawn_chain(s, numbers, leaf));
        leaf(number);
    }
}

/// Sleeps for long enough that an idle worker can come.
pub fn pause() {
    std::thread::sleep(Duration::from_micros(200));
}

/// A barrier that panics rather than hangs.
pub struct Meeting {
    width: usize,
    arrived: Mutex<BTreeSet<usize>>,
    complete: Condvar,
}

impl Meeting {
    pub fn of(width: usize) -> Self {
        Self {
            width,
            arrived: Mutex::default(),
            complete: Condvar::new(),
        }
    }

    #[track_caller]
    pub fn attend(&self, what: impl std::fmt::Debug) {
        let mut arrived = self.arrived.lock().unwrap();
        arrived.insert(thread_id());
        self.complete.notify_all();
        let (limit, width) = (Duration::from_secs(30), self.width);
        let waited = self
            .complete
            .wait_timeout_while(arrived, limit, |ids| ids.len() < width);
        let came = waited.unwrap().0.len();
        assert!(came >= width, "{what:?}: {came} of {width} threads came");
    }
}

/// A one-time signal from one task to another.
#[derive(Default)]
pub struct Event(AtomicBool);

impl Event {
    pub fn set(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub fn wait(&self, what: &str) {
        wait_until(what, || self.is_set());
    }
}

/// A `join` whose first half starts only once another thread has taken the second.
pub fn stolen_join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let stolen = Event::default();
    join(
        || {
            stolen.wait("the second half is stolen");
            a()
        },
        || {
            stolen.set();
            b()
        },
    )
}

/// Ends only if a thief reaches the innermost of `depth` joins while its owner is blocked.
pub fn meet_at_depth(depth: usize) {
    match depth {
        0 => _ = Shape::JoinTree.meet(2, || ()),
        _ => _ = join(|| meet_at_depth(depth - 1), || ()),
    }
}
