//! The forms of parallel work that the storm checks, behind one signature.

use std::ops::Range;

use forkpool::{join, over, scope, Pool};

use crate::activity::Activity;
use crate::random::Random;

/// A way to call a function once for each index of a range.
#[derive(Clone, Copy)]
pub enum Form {
    Loop,
    Joins,
    Scope,
    NestedLoops,
}

impl Form {
    /// A plain loop half of the time, and otherwise one of the others.
    pub fn any(random: &mut Random) -> Self {
        let forms = [Self::Joins, Self::Scope, Self::NestedLoops];
        *forms.get(random.pick(0..=5)).unwrap_or(&Self::Loop)
    }

    /// The activity that this form is, unless it is a plain loop.
    pub fn activity(self) -> Option<Activity> {
        match self {
            Self::Loop => None,
            Self::Joins => Some(Activity::Joins),
            Self::Scope => Some(Activity::Scope),
            Self::NestedLoops => Some(Activity::NestedLoops),
        }
    }

    pub fn run(self, pool: &Pool, range: usize, task: impl Fn(usize) + Sync) {
        let (task, halves) = (&task, [0..range / 2, range / 2..range]);
        pool.install(|| match self {
            Self::Loop => forkpool::parallelize_1d(range, task),
            Self::Joins => join_tree(0..range, task),
            Self::Scope => scope(|s| (0..range).for_each(|index| s.spawn(move |_| task(index)))),
            Self::NestedLoops => {
                let inner = |half: &Range<usize>| over(half.clone()).for_each(task);
                over(&halves).nested().for_each(inner);
            }
        });
    }
}

fn join_tree(indices: Range<usize>, task: &(impl Fn(usize) + Sync)) {
    if indices.len() < 2 {
        return indices.for_each(task);
    }
    let middle = indices.start + indices.len() / 2;
    join(
        || join_tree(indices.start..middle, task),
        || join_tree(middle..indices.end, task),
    );
}
