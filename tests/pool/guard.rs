//! The no-pool guard.

use forkpool::{available_threads, global, no_pool, set_thread_count, thread_count, Pool};

use crate::support::*;

isolated! {
    fn under_the_guard_loops_run_in_order_and_start_no_thread() {
        set_thread_count(3).unwrap();
        let (pool, before, _guard) = (Pool::new(3).unwrap(), thread_ids(), no_pool());
        assert_inline(global());
        assert_inline(&pool);
        assert_eq!((thread_count(), available_threads()), (3, 1));
        assert_eq!(thread_ids(), before);
    }

    fn guards_may_be_dropped_in_any_order() {
        set_thread_count(2).unwrap();
        let (outer, inner) = (no_pool(), no_pool());
        drop(outer);
        assert_inline(global());
        drop(inner);
        assert_full_width(global(), 2);
    }

    fn a_guard_holds_only_its_own_thread() {
        set_thread_count(2).unwrap();
        let _guard = no_pool();
        std::thread::spawn(|| assert_full_width(global(), 2)).join().unwrap();
    }
}
