//! Limits that the system sets. Each test sets them in a child of its own.

use std::fs;
use std::path::PathBuf;

use forkpool::{global, set_thread_count, Pool};

use crate::seccomp::try_refuse;
use crate::support::*;

/// A new cgroup below this process's own, with a quota of one processor.
fn make_cgroup() -> Option<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    groups.lines().find_map(|line| {
        let [_, controllers, own] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (mount, file, quota) = match controllers {
            "" => ("", "cpu.max", "100000 100000"),
            _ if controllers.split(',').any(|name| name == "cpu") => {
                ("/cpu", "cpu.cfs_quota_us", "100000")
            }
            _ => return None,
        };
        let parent = PathBuf::from(format!("/sys/fs/cgroup{mount}{own}"));
        parent.join("cgroup.procs").exists().then_some(())?;
        let group = parent.join(format!("forkpool-test-{}", std::process::id()));
        fs::create_dir(&group).ok()?;
        let made = fs::write(group.join(file), quota).map(|()| group.clone());
        made.map_err(|_| fs::remove_dir(&group)).ok()
    })
}

isolated! {
    fn the_default_follows_a_cgroup_quota() {
        let Some(group) = make_cgroup() else {
            return note_skipped("the cgroup quota test: it cannot create a cgroup");
        };
        let ending = fork(|| {
            fs::write(group.join("cgroup.procs"), "0").unwrap();
            assert_eq!(forkpool::thread_count(), 1);
        })
        .wait();
        fs::remove_dir(group).unwrap();
        assert_eq!(ending, Ending::Exited(0));
    }

    fn the_hook_is_enough_where_no_page_is_wiped() {
        // As before Linux 4.14.
        if !try_refuse(libc::SYS_madvise, Some((2, libc::MADV_WIPEONFORK as u32)), libc::EINVAL) {
            return note_skipped("the test without wiped pages: it cannot filter system calls");
        }
        set_thread_count(3).unwrap();
        assert_full_width(global(), 3);
        in_child(|| {
            assert_full_width(global(), 3);
            in_child(|| assert_full_width(global(), 3));
        });
    }

    fn deep_joins_finish_where_a_sandbox_refuses_the_heavy_fence() {
        fn count(depth: usize) -> usize {
            match depth {
                0 => std::thread::sleep(std::time::Duration::from_millis(20)),
                _ => return forkpool::join(|| count(depth - 1), || ()).0 + 1,
            }
            0
        }
        if !try_refuse(libc::SYS_membarrier, None, libc::EPERM) {
            return note_skipped("the test without membarrier: it cannot filter system calls");
        }
        set_thread_count(3).unwrap();
        assert_eq!(count(30), 30);
        assert_full_width(global(), 3);
    }

    fn a_loop_finishes_when_the_process_limit_is_reached() {
        set_thread_count(4).unwrap();
        assert_full_width(global(), 4);
        in_child(|| {
            // SAFETY: `setuid` takes no pointers. The limit does not bind root.
            unsafe { libc::setuid(65534) };
            set_limit(libc::RLIMIT_NPROC as _, 0);
            assert_each_once(global(), 1000);
            assert_eq!((thread_ids().len(), forkpool::available_threads()), (1, 1));
            forkpool::shutdown();
        });
    }

    fn setting_the_same_count_asks_again_for_refused_threads() {
        set_thread_count(4).unwrap();
        in_child(|| {
            // SAFETY: `setuid` takes no pointers. The limit does not bind root.
            unsafe { libc::setuid(65534) };
            let usual = set_limit(libc::RLIMIT_NPROC as _, 0);
            assert_each_once(global(), 1000);
            set_limit(libc::RLIMIT_NPROC as _, usual);
            assert_eq!(forkpool::available_threads(), 1);
            set_thread_count(4).unwrap();
            assert_full_width(global(), 4);
        });
    }

    fn a_loop_runs_on_the_threads_that_fit_in_the_address_space() {
        const STACK: usize = 256 << 20;
        in_child(|| {
            let pool = Pool::builder().threads(8).stack_size(STACK).build().unwrap();
            let in_use = address_space_in_use();
            set_limit(libc::RLIMIT_AS as _, (in_use + 2 * STACK + STACK * 3 / 4) as _);
            assert_each_once(&pool, 1000);
            wait_until("all starts are tried", || pool.available_threads() == 3);
            meet_and(&pool, 3, || ());
            drop(pool);
            assert_eq!(thread_ids().len(), 1);
        });
    }
}
