//! Which signals reach a pool's workers, and the programs that they spawn.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use forkpool::{global, set_thread_count, Pool};

use crate::on_workers;
use crate::support::*;

const PROFILING: [i32; 2] = [libc::SIGPROF, libc::SIGVTALRM];

fn block(signals: impl IntoIterator<Item = i32>) {
    // SAFETY: zeros are a valid, empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        signals
            .into_iter()
            .for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
    }
}

fn on_thread_that_blocks_all<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| (block(1..32), action()).1).join().unwrap())
}

isolated! {
    fn a_profiler_samples_the_worker_that_uses_the_time() {
        static WORKER: AtomicUsize = AtomicUsize::new(0);
        static SAMPLES: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn sample(_: i32) {
            SAMPLES.fetch_add(usize::from(thread_id() == WORKER.load(Relaxed)), Relaxed);
        }
        let pool = Pool::new(2).unwrap();
        for (timer, signal) in [libc::ITIMER_PROF, libc::ITIMER_VIRTUAL].into_iter().zip(PROFILING) {
            let set_timer = |microseconds: libc::c_long| {
                // SAFETY: the kernel's `itimerval` is these four numbers.
                unsafe { libc::syscall(libc::SYS_setitimer, timer, &[0, microseconds, 0, microseconds], 0_usize) };
            };
            // SAFETY: the handler touches only atomics.
            unsafe { libc::signal(signal, sample as *const () as usize) };
            SAMPLES.store(0, Relaxed);
            on_workers(&pool, || {
                WORKER.store(thread_id(), Relaxed);
                set_timer(2000);
                let started = std::time::Instant::now();
                while SAMPLES.load(Relaxed) < 5 {
                    (0..100_000).for_each(|step| _ = std::hint::black_box(step));
                    assert!(started.elapsed().as_secs() < 20, "signal {signal} never came");
                }
                set_timer(0);
            });
        }
    }

    fn a_workers_mask_does_not_depend_on_the_thread_that_starts_it() {
        let usual = on_workers(&Pool::new(3).unwrap(), blocked_signals);
        assert!(usual[0].contains(&libc::SIGTERM));
        assert!(![libc::SIGSEGV, libc::SIGPROF].iter().any(|signal| usual[0].contains(signal)));
        // The C library blocks everything on the main thread while that starts this one.
        let status = || std::fs::read_to_string("/proc/self/status").unwrap();
        if !status().contains("SigBlk:") {
            return note_skipped("a test of signal masks: `/proc` does not show the main thread's");
        }
        wait_until("the main thread blocks nothing", || !status().contains("SigBlk:\tf"));
        set_thread_count(3).unwrap();
        assert_eq!(on_thread_that_blocks_all(|| on_workers(global(), blocked_signals)), usual);
    }

    fn a_profiling_signal_that_the_whole_host_blocks_stays_blocked() {
        // In a child, this thread is the main one.
        in_child(|| {
            block([libc::SIGPROF]);
            let blocked = on_workers(&Pool::new(2).unwrap(), blocked_signals).remove(0);
            assert_eq!(PROFILING.map(|signal| blocked.contains(&signal)), [true, false]);
        });
    }

    fn workers_can_take_the_mask_of_the_thread_that_builds_the_pool() {
        block([libc::SIGUSR2]);
        let pool = Pool::builder().threads(3).block_signals(false).build().unwrap();
        let masks = on_thread_that_blocks_all(|| on_workers(&pool, blocked_signals));
        assert_eq!(masks, [[libc::SIGUSR2]; 2]);
        in_child(|| assert_eq!(on_workers(&pool, blocked_signals), [[libc::SIGUSR2]; 2]));
    }

    fn a_program_that_such_a_worker_spawns_can_be_terminated() {
        let pool = Pool::builder().threads(2).block_signals(false).build().unwrap();
        let mut program = on_workers(&pool, || Command::new("sleep").arg("20").spawn().unwrap()).remove(0);
        // SAFETY: `kill` takes no pointers, and the child has not been waited for.
        unsafe { libc::kill(program.id() as _, libc::SIGTERM) };
        assert_eq!(program.wait().unwrap().signal(), Some(libc::SIGTERM));
    }

    fn the_variable_unblocks_the_signals_of_pools_that_do_not_say() {
        std::env::set_var("FORKPOOL_BLOCK_SIGNALS", " 0 ");
        set_thread_count(2).unwrap();
        assert_eq!(on_workers(global(), blocked_signals), [[]; 1]);
        assert_eq!(on_workers(&Pool::new(2).unwrap(), blocked_signals), [[]; 1]);
        let insisting = Pool::builder().threads(2).block_signals(true).build().unwrap();
        assert!(on_workers(&insisting, blocked_signals)[0].contains(&libc::SIGTERM));
    }
}
