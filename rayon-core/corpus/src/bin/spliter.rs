//! A tree search that splits again whenever `join_context` says that it was stolen.

use rayon::prelude::*;
use spliter::{ParallelSpliterator, Spliterator};

/// The unvisited nodes of a tree in which n has the children 2n and 2n + 1.
struct Search(Vec<u64>);

impl Iterator for Search {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let node = self.0.pop()?;
        if node < 100_000 && node % 11 != 0 {
            self.0.extend([2 * node, 2 * node + 1]);
        }
        Some(node)
    }
}

impl Spliterator for Search {
    fn split(&mut self) -> Option<Self> {
        let half = self.0.len() / 2;
        (half > 0).then(|| Search(self.0.split_off(half)))
    }
}

fn main() {
    corpus::run(|| Search(vec![1]).par_split().sum::<u64>());
}
