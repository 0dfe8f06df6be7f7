//! GNU OpenMP in forked children, on the system's libgomp and on renamed copies of it.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

#[path = "support/late_allocator.rs"]
mod late_allocator;
mod support;

use std::ffi::{c_int, c_uint, c_void, CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use forkpool::openmp::{is_enabled, pause_before_fork, pause_now, unpausable};
use support::{fork, fork_capturing, in_child, isolated, thread_ids, wait_until, Ending};

const THREADS: usize = 3;

/// A loaded copy of libgomp.
#[derive(Clone, Copy)]
struct Gomp(usize);

impl Gomp {
    fn open(name: &str, scope: c_int) -> Self {
        let name = CString::new(name).unwrap();
        // SAFETY: it is a C string that names a libgomp.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | scope) };
        assert!(!handle.is_null(), "{name:?} does not load");
        let gomp = Self(handle as usize);
        gomp.limit(THREADS);
        gomp
    }

    fn system() -> Self {
        Self::open("libgomp.so.1", libc::RTLD_LOCAL)
    }

    /// Loads a renamed copy, as a wheel would bring, and deletes its file. An `old` one cannot pause.
    fn vendored(old: bool) -> (Self, PathBuf) {
        let mut cc = std::process::Command::new("cc");
        let found = cc.arg("-print-file-name=libgomp.so.1").output().unwrap();
        let mut bytes = std::fs::read(String::from_utf8(found.stdout).unwrap().trim()).unwrap();
        let mut rename = |from: &[u8], to: &[u8]| {
            let at = bytes.windows(from.len()).position(|it| it == from).unwrap();
            bytes[at..at + to.len()].copy_from_slice(to);
        };
        rename(b"libgomp.so.1\0", b"libgomp-a.so\0");
        if old {
            rename(b"omp_pause_resource_all\0", b"X");
        }
        let directory = format!("a wheel {}", std::process::id());
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(directory);
        std::fs::create_dir_all(&directory).unwrap();
        let path = directory.canonicalize().unwrap().join("libgomp-a.so");
        std::fs::write(&path, bytes).unwrap();
        let gomp = Self::open(path.to_str().unwrap(), libc::RTLD_LOCAL);
        std::fs::remove_dir_all(directory).unwrap();
        (gomp, path)
    }

    /// # Safety
    ///
    /// `F` is the function's type.
    unsafe fn function<F>(self, name: &CStr) -> F {
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&libc::dlsym(self.0 as *mut c_void, name.as_ptr())) }
    }

    fn limit(self, threads: usize) {
        // SAFETY: that is its type.
        let set: extern "C" fn(c_int) = unsafe { self.function(c"omp_set_num_threads") };
        set(threads as c_int);
    }

    /// Runs `body` on each thread of a parallel region.
    fn parallel<F: Fn() + Sync>(self, body: F) {
        extern "C" fn call<F: Fn()>(body: &F) {
            body();
        }
        type Parallel<F> = extern "C" fn(extern "C" fn(&F), &F, c_uint, c_uint);
        // SAFETY: that is its type, where the second argument is passed on to the first.
        let parallel: Parallel<F> = unsafe { self.function(c"GOMP_parallel") };
        parallel(call, &body, 0, 0);
    }

    /// Runs an empty `target nowait` region on the host, which leaves this thread with a team.
    fn target_nowait(self) {
        extern "C" fn body(_: usize) {}
        const ON_HOST: c_int = -2;
        const NOWAIT: c_uint = 1;
        type Target = extern "C" fn(
            c_int,
            extern "C" fn(usize),
            usize,
            usize,
            usize,
            usize,
            c_uint,
            usize,
            &usize,
        );
        // SAFETY: those are their types, with numbers for the pointers that are null.
        let (target, wait): (Target, extern "C" fn()) = unsafe {
            (
                self.function(c"GOMP_target_ext"),
                self.function(c"GOMP_taskwait"),
            )
        };
        target(ON_HOST, body, 0, 0, 0, 0, NOWAIT, 0, &0);
        wait();
    }

    fn width(self) -> usize {
        let threads = AtomicUsize::new(0);
        self.parallel(|| _ = threads.fetch_add(1, SeqCst));
        threads.into_inner()
    }

    fn assert_wide_in_descendants(self, generations: usize) {
        assert_eq!(self.width(), THREADS);
        if generations > 0 {
            in_child(|| self.assert_wide_in_descendants(generations - 1));
            assert_eq!(self.width(), THREADS);
        }
    }
}

/// What a process prints that runs `body`.
fn printed_by(body: impl FnOnce()) -> String {
    let (ending, printed) = fork_capturing(body);
    assert_eq!(ending, Ending::Exited(0), "{printed}");
    printed
}

isolated! {
    fn a_child_hangs_until_pausing_is_asked_for() {
        let gomp = Gomp::system();
        assert!(gomp.width() == THREADS && !is_enabled());
        let child = fork(|| {
            // SAFETY: it takes no pointers.
            unsafe { libc::alarm(1) };
            gomp.width();
        });
        assert_eq!(child.wait(), Ending::Signaled(libc::SIGALRM));
        pause_before_fork().unwrap();
        assert!(is_enabled() && unpausable().is_empty());
        gomp.assert_wide_in_descendants(3);
    }

    fn copies_that_load_later_are_covered_even_if_their_files_are_gone() {
        pause_before_fork().unwrap();
        pause_before_fork().unwrap();
        in_child(|| Gomp::system().assert_wide_in_descendants(1));
        let copies = [Gomp::system(), Gomp::vendored(false).0];
        assert_eq!(copies.map(Gomp::width), [THREADS; 2]);
        in_child(|| assert_eq!(copies.map(Gomp::width), [THREADS; 2]));
    }

    fn each_forking_thread_keeps_its_own_limit() {
        pause_before_fork().unwrap();
        let gomp = Gomp::system();
        std::thread::scope(|scope| {
            for threads in [1, 2, 5] {
                scope.spawn(move || {
                    gomp.limit(threads);
                    for _ in 0..5 {
                        assert_eq!(gomp.width(), threads);
                        in_child(|| {
                            assert_eq!(gomp.width(), threads);
                            in_child(|| assert_eq!(gomp.width(), threads));
                        });
                    }
                });
            }
        });
    }

    fn a_fork_does_not_wait_for_another_threads_region() {
        pause_before_fork().unwrap();
        let gomp = Gomp::system();
        let (is_inside, has_forked) = (AtomicBool::new(false), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| gomp.parallel(|| {
                is_inside.store(true, SeqCst);
                wait_until("the fork was made", || has_forked.load(SeqCst));
            }));
            wait_until("the region began", || is_inside.load(SeqCst));
            gomp.assert_wide_in_descendants(1);
            has_forked.store(true, SeqCst);
        });
    }

    fn an_old_copy_is_named_once_with_the_remedy() {
        let printed = printed_by(|| {
            pause_before_fork().unwrap();
            let (_, path) = Gomp::vendored(true);
            assert_eq!(Vec::from_iter(unpausable().iter().map(|it| it.path())), [path]);
            in_child(|| in_child(|| ()));
            in_child(|| ());
        });
        assert_eq!(printed.lines().count(), 1, "{printed}");
        assert!(printed.contains("/libgomp-a.so cannot be paused") && printed.contains("LD_PRELOAD"));
    }

    fn an_old_copy_behind_a_newer_one_is_named_only_if_it_has_run() {
        Gomp::open("libgomp.so.1", libc::RTLD_GLOBAL);
        let (old, _) = Gomp::vendored(true);
        assert!(unpausable().is_empty());
        old.width();
        assert_eq!(unpausable().len(), 1);
    }

    fn a_fork_inside_a_region_is_named_and_the_child_can_still_fork() {
        let printed = printed_by(|| {
            pause_before_fork().unwrap();
            let gomp = Gomp::system();
            gomp.width();
            // A child can leave a region of one thread, and then has a pool with no threads.
            gomp.limit(1);
            let pid = AtomicUsize::new(0);
            // SAFETY: the child only forks again, and ends as its parent does.
            gomp.parallel(|| pid.store(unsafe { libc::fork() } as usize, SeqCst));
            match pid.into_inner() {
                0 => {
                    // SAFETY: it takes no pointers.
                    unsafe { libc::alarm(60) };
                    in_child(|| ());
                }
                pid => assert_eq!(support::Child(pid as _).wait(), Ending::Exited(0)),
            }
        });
        assert!(printed.contains("inside one of its parallel regions"), "{printed}");
        assert!(printed.contains("may have lost its threads"), "{printed}");
    }

    fn a_team_outside_a_region_is_left_unpaused_and_named_once_it_has_threads() {
        let printed = printed_by(|| {
            pause_before_fork().unwrap();
            let gomp = Gomp::system();
            // Each process runs only one region after it has the team. libgomp then frees the
            // barrier that the threads are leaving, so even without us a second region can hang.
            in_child(|| {
                gomp.target_nowait();
                assert!(unpausable().is_empty());
                in_child(|| assert_eq!(gomp.width(), THREADS));
            });
            gomp.width();
            gomp.target_nowait();
            in_child(|| ());
            in_child(|| ());
            assert_eq!(gomp.width(), THREADS);
        });
        assert_eq!(printed.matches("outside a parallel region").count(), 1, "{printed}");
    }

    fn a_fork_goes_on_if_the_threads_need_a_lock_that_a_later_handler_holds() {
        pause_before_fork().unwrap();
        late_allocator::load();
        let gomp = Gomp::system();
        gomp.parallel(late_allocator::allocate);
        gomp.assert_wide_in_descendants(1);
    }

    fn pausing_by_hand_ends_the_threads_and_takes_over_the_naming() {
        let printed = printed_by(|| {
            let threads = || thread_ids().len();
            let gomp = Gomp::system();
            pause_before_fork().unwrap();
            gomp.width();
            assert!(threads() == THREADS && pause_now().is_empty());
            wait_until("the threads ended", || threads() == 1);
            Gomp::vendored(true);
            assert_eq!(pause_now().len(), 1);
            gomp.assert_wide_in_descendants(1);
        });
        assert_eq!(printed, "");
    }

    fn a_copy_that_binds_its_threads_but_never_ran_has_lost_none() {
        std::env::set_var("OMP_PROC_BIND", "true");
        let gomp = Gomp::system();
        let printed = printed_by(|| {
            pause_before_fork().unwrap();
            gomp.assert_wide_in_descendants(2);
        });
        assert_eq!(printed, "");
    }

    fn turning_it_on_in_a_child_never_waits_for_threads_that_were_lost() {
        let gomp = Gomp::system();
        let unused = printed_by(|| {
            pause_before_fork().unwrap();
            gomp.assert_wide_in_descendants(2);
        });
        assert_eq!(unused, "");
        gomp.width();
        let used = printed_by(|| {
            pause_before_fork().unwrap();
            in_child(|| in_child(|| ()));
            let from_a_new_thread = std::thread::spawn(move || {
                gomp.limit(THREADS);
                gomp.assert_wide_in_descendants(2);
            });
            from_a_new_thread.join().unwrap();
        });
        assert_eq!(used.matches("may have lost its threads").count(), 1, "{used}");
    }
}
