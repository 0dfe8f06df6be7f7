//! Workers are std's threads until the process forks, and never leave std's locks held in a child.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use forkpool::Pool;

use crate::on_workers;
use crate::support::*;

static IS_STALLING: AtomicBool = AtomicBool::new(false);
thread_local!(static IS_EXEMPT: Cell<bool> = const { Cell::new(false) });

/// An allocator that can be made slow. std allocates and frees under the lock that a thread takes
/// as it starts and ends, so a fork then often lands there.
pub struct Stalling;

fn stall() {
    if IS_STALLING.load(Relaxed) && !IS_EXEMPT.get() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Stalling {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        stall();
        // SAFETY: the conditions are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        stall();
        // SAFETY: the conditions are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

isolated! {
    fn loading_the_crate_starts_no_thread() {
        let (main, this) = (std::process::id() as usize, thread_id());
        assert_eq!(thread_ids(), [main, this].into());
    }

    fn std_knows_a_workers_whole_name() {
        let pool = Pool::builder().threads(2).thread_name("a-name-of-over-15-bytes").build().unwrap();
        let names = on_workers(&pool, || (std::thread::current().name().unwrap().to_owned(), thread_name()));
        assert_eq!(names, [("a-name-of-over-15-bytes-1".into(), "a-name-of-over-".into())]);
    }

    fn a_child_can_start_a_std_thread_though_workers_were_starting_and_ending_at_the_fork() {
        let [is_ready, is_done] = [(); 2].map(|()| AtomicBool::new(false));
        let restart_workers = || {
            IS_EXEMPT.set(true);
            let pool = Pool::new(4).unwrap();
            while !is_done.load(Relaxed) {
                assert_full_width(&pool, 4);
                pool.shutdown();
                is_ready.store(true, Relaxed);
            }
        };
        let start_a_thread = || {
            IS_STALLING.store(false, Relaxed);
            // SAFETY: `alarm` takes no pointers.
            unsafe { libc::alarm(20) };
            std::thread::spawn(|| ()).join().unwrap();
        };
        IS_EXEMPT.set(true);
        let mut random = Random::new(1);
        let children: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(restart_workers);
            wait_until("the pool has run", || is_ready.load(Relaxed));
            IS_STALLING.store(true, Relaxed);
            let fork_later = |_| {
                std::thread::sleep(std::time::Duration::from_micros(random.below(8000) as u64));
                fork(start_a_thread)
            };
            let children = (0..60).map(fork_later).collect();
            is_done.store(true, Relaxed);
            children
        });
        children.into_iter().for_each(|child| assert_eq!(child.wait(), Ending::Exited(0)));
    }

    fn a_loop_finishes_under_every_limit_on_address_space() {
        const STACK: usize = 256 << 10;
        let Some(spare) = crate::role() else {
            // The limit falls just above a stack, where std would fail to map a signal stack.
            let limits = (STACK..STACK + (160 << 10)).step_by(4096);
            return limits.for_each(|spare| crate::assert_rerun_passes(&spare.to_string(), ""));
        };
        let pool = Pool::builder().threads(2).stack_size(STACK).build().unwrap();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let in_use = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
        let in_use = in_use.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10;
        let set_limit = |bytes| {
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: the limit is valid for reads.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
        };
        set_limit((in_use + spare.parse::<usize>().unwrap()) as _);
        pool.parallelize_1d(4, |_| std::thread::sleep(std::time::Duration::from_millis(1)));
        pool.shutdown();
        set_limit(libc::RLIM_INFINITY);
    }
}
