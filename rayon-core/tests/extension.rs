//! `python_extension!` puts this core's pools under the controls that Python users set.
#![allow(unsafe_code)]

#[path = "../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::time::Duration;

use rayon::prelude::*;
use support::{in_child, isolated};

forkpool::python_extension!();

extern "C" {
    fn forkpool_extension_set_thread_limit(threads: usize);
}

/// How many threads take part in a parallel iterator that lasts long enough for all to come.
fn width() -> usize {
    let item = |_| {
        std::thread::sleep(Duration::from_millis(2));
        rayon::current_thread_index()
    };
    let indices: BTreeSet<_> = (0..200).into_par_iter().with_max_len(1).map(item).collect();
    indices.len()
}

isolated! {
    fn the_count_follows_openmps_variable_unless_rayons_is_set() {
        std::env::set_var("OMP_NUM_THREADS", "7,2");
        in_child(|| assert_eq!(rayon::current_num_threads(), 7));
        std::env::set_var("RAYON_NUM_THREADS", "5");
        in_child(|| assert_eq!(rayon::current_num_threads(), 5));
    }

    fn a_limit_holds_on_every_pool_and_in_a_child() {
        let builder = || rayon::ThreadPoolBuilder::new().num_threads(4);
        builder().build_global().unwrap();
        let own = builder().build().unwrap();
        for (limit, expected) in [(1, 1), (2, 2), (0, 4)] {
            // SAFETY: it takes no pointer.
            unsafe { forkpool_extension_set_thread_limit(limit) };
            let check = || assert_eq!([width(), own.install(width)], [expected; 2]);
            check();
            in_child(check);
        }
    }
}
