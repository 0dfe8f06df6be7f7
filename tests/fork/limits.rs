//! Limits that the system sets. Each test sets them in a child of its own.

use std::fs;
use std::path::PathBuf;

use forkpool::{global, set_thread_count, Pool};

use crate::support::*;

fn set_limit(resource: u32, value: usize) {
    let value = value as libc::rlim_t;
    let limit = libc::rlimit {
        rlim_cur: value,
        rlim_max: value,
    };
    // SAFETY: the limit is valid for the read.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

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

    fn a_loop_runs_on_the_threads_that_fit_in_the_address_space() {
        const STACK: usize = 256 << 20;
        in_child(|| {
            let pool = Pool::builder().threads(8).stack_size(STACK).build().unwrap();
            let pages = fs::read_to_string("/proc/self/statm").unwrap();
            let pages: usize = pages.split(' ').next().unwrap().parse().unwrap();
            // SAFETY: `sysconf` takes no pointers.
            let in_use = pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
            set_limit(libc::RLIMIT_AS as _, in_use + 2 * STACK + STACK * 3 / 4);
            assert_each_once(&pool, 1000);
            wait_until("all starts are tried", || pool.available_threads() == 3);
            meet_and(&pool, 2, || ());
            drop(pool);
            assert_eq!(thread_ids().len(), 1);
        });
    }
}
