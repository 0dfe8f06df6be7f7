//! A thread that waits for another pool serves its own, as far as its stack allows.

use std::sync::Barrier;

use rayon::prelude::*;
use rayon::ThreadPool;

use crate::support::{isolated, thread_ids};
use crate::{builder, pool};

fn alternate(pools: &[ThreadPool; 2], depth: usize) {
    if depth > 0 {
        pools[depth % 2].scope(|scope| scope.spawn(|_| alternate(pools, depth - 1)));
    }
}

isolated! {
    fn scopes_may_alternate_between_pools() {
        alternate(&[pool(1), pool(1)], 400);
        alternate(&[pool(2), pool(3)], 400);
    }

    fn the_items_of_a_narrow_pool_overlap_in_a_wide_one_on_no_further_thread() {
        let (narrow, wide, all) = (pool(1), pool(32), Barrier::new(32));
        let threads = thread_ids().len();
        let item = |_| wide.install(|| (all.wait(), assert_eq!(thread_ids().len(), threads)).1);
        narrow.install(|| (0..32).into_par_iter().with_max_len(1).for_each(item));
    }

    fn a_thread_with_a_nearly_full_stack_still_takes_the_call_that_it_waits_for() {
        let (first, second) = (builder(1).stack_size(4 << 20).build().unwrap(), pool(1));
        first.install(|| {
            let filler = [std::hint::black_box(0_u8); 5 << 20];
            let filler = std::hint::black_box(&filler);
            second.install(|| first.install(|| second.install(|| first.install(|| filler[0]))))
        });
    }
}
