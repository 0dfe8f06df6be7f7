//! Calls leave nothing behind, and a worker gets nothing that it was not given.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{children, descriptors};
use crate::support::{in_child, isolated, Random};
use crate::{matched, AMPLE};

/// The bytes now allocated, and the largest single request.
struct Counting;
static LIVE: AtomicUsize = AtomicUsize::new(0);
pub static LARGEST: AtomicUsize = AtomicUsize::new(0);

/// The size of the next block that is slow to free, and how many milliseconds that takes.
static SLOW_FREE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Stands for a value of millions of allocations.
pub fn slow_down_frees_of(size: usize, time: Duration) {
    SLOW_FREE[0].store(size, Relaxed);
    SLOW_FREE[1].store(time.as_millis() as usize, Relaxed);
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        LARGEST.fetch_max(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if layout.size() == SLOW_FREE[0].load(Relaxed) {
            std::thread::sleep(Duration::from_millis(SLOW_FREE[1].swap(0, Relaxed) as u64));
        }
        LIVE.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn mixed_calls(invoker: &mut Invoker, count: usize) {
    let mut random = Random::new(4);
    for _ in 0..count {
        match random.below(5) {
            0 => matched!(
                invoker.call(raise, &libc::SIGSEGV, AMPLE),
                Err(CallError::Signaled { .. })
            ),
            1 => matched!(invoker.call(exit, &1, AMPLE), Err(CallError::Exited { .. })),
            2 => matched!(
                invoker.call(hang, &(), Duration::from_micros(200)),
                Err(CallError::Timeout)
            ),
            _ => {
                let size = random.below(300_000);
                assert_eq!(
                    invoker
                        .call(echo, &vec![1; size], AMPLE)
                        .unwrap()
                        .value
                        .len(),
                    size
                );
            }
        }
    }
    worker_of(invoker);
}

/// Opens a descriptor that `exec` would keep, and checks that a worker does not get it.
pub fn check_that_a_worker_inherits_nothing() {
    for number in [3, 4, 200] {
        assert_eq!(
            unsafe { libc::dup2(libc::open(c"/dev/zero".as_ptr(), libc::O_RDONLY), number) },
            number
        );
    }
    let mut invoker = Invoker::new();
    let held = descriptors(worker_of(&mut invoker));
    // The standard three, the channel, the watchdog's pidfd, and the folder of its threads.
    assert!(
        held.len() <= 6 && held[0].1 == "/dev/null" && held[3].1.starts_with("socket:"),
        "{held:?}"
    );
    assert!(
        held.iter().all(|(_, target)| target != "/dev/zero"),
        "{held:?}"
    );
}

isolated! {
    fn two_thousand_mixed_calls_leave_no_zombie_descriptor_or_memory() {
        // In a child, so that no thread of the test harness allocates meanwhile.
        in_child(|| {
            unsafe { libc::alarm(170) };
            let count = || {
                let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
                // musl's allocator keeps a number of mappings that varies.
                let mappings = mappings * usize::from(cfg!(target_env = "gnu"));
                let counts = (children().len(), descriptors(std::process::id()).len(), mappings);
                (counts, LIVE.load(Relaxed))
            };
            mixed_calls(&mut Invoker::new(), 50);
            let at_rest = count();
            let mut invoker = Invoker::new();
            mixed_calls(&mut invoker, 50);
            let in_use = count();
            mixed_calls(&mut invoker, 2000);
            assert_eq!(count(), in_use);
            drop(invoker);
            assert_eq!(count(), at_rest);
        });
    }

    fn a_worker_inherits_no_descriptor_that_it_was_not_given() {
        check_that_a_worker_inherits_nothing();
    }

    fn a_program_that_the_function_starts_does_not_get_the_channel() {
        forkpool::timed_fn! {
            fn child_sees_the_channel() -> Result<bool, ()> {
                let mut shell = std::process::Command::new("sh");
                Ok(shell.args(["-c", "test -S /proc/self/fd/3"]).status().unwrap().success())
            }
        }
        assert!(!Invoker::new().call(child_sees_the_channel, &(), AMPLE).unwrap().value);
    }

    fn running_out_of_descriptors_is_an_error_that_leaks_none() {
        let before = descriptors(std::process::id());
        let set_limit = |count| unsafe {
            let mut limit = std::mem::zeroed();
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            limit.rlim_cur = count;
            assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
        };
        let started: Vec<bool> = (3..12)
            .map(|count| {
                set_limit(count);
                let outcome = Invoker::new().call(pid, &(), AMPLE);
                set_limit(256);
                assert_eq!((descriptors(std::process::id()), children()), (before.clone(), vec![]));
                matched!(&outcome, Ok(_) | Err(CallError::Start(_)));
                outcome.is_ok()
            })
            .collect();
        assert!(!started[0] && started[8], "{started:?}");
    }
}
