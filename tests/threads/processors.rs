//! A pool's processors and default count do not depend on which thread uses it first.

use std::collections::BTreeSet;

use forkpool::{global, set_thread_count, thread_count, Pool};

use crate::support::*;
use crate::{assert_rerun_passes, on_workers, role};

/// Runs `action` on a thread that is confined to `cpu`.
fn on_pinned_thread<T: Send>(cpu: usize, action: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| (bind(0, cpu), action()).1).join().unwrap())
}

/// This thread's processors, if there are enough to tell a narrowed mask from a whole one.
fn several_processors() -> Option<Vec<usize>> {
    let all = affinity();
    if all.len() < 2 {
        note_skipped("a test of affinity: it needs two processors");
    }
    (all.len() >= 2).then_some(all)
}

fn default_count() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

fn load(library: &std::ffi::CStr) -> Option<*mut libc::c_void> {
    // gVisor has no such file, and without it the runtimes do not bind.
    if std::fs::read("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list").is_err() {
        note_skipped("a test of OpenMP's binding: it needs the processors' topology");
        return None;
    }
    // SAFETY: the name is a C string, and the library is an OpenMP runtime.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW) };
    if handle.is_null() {
        note_skipped(&format!("a test of OpenMP's binding: it needs {library:?}"));
    }
    (!handle.is_null()).then_some(handle)
}

/// Asserts that, though this thread has one processor, pools have `count` threads on `cpus`.
#[track_caller]
fn assert_not_narrowed(count: usize, cpus: usize) {
    assert_eq!(affinity().len(), 1, "OpenMP has not bound this thread");
    for pool in [global(), &Pool::new(0).unwrap()] {
        assert_eq!(pool.thread_count(), count);
        pool.set_thread_count(3).unwrap();
        assert_eq!(on_workers(pool, || affinity().len()), [cpus; 2]);
    }
    assert_eq!(affinity().len(), 1);
}

isolated! {
    fn a_pinned_thread_that_uses_the_global_pool_first_does_not_narrow_it() {
        let Some(all) = several_processors() else { return };
        let expected = default_count();
        assert_eq!(on_pinned_thread(all[0], thread_count), expected);
        on_pinned_thread(all[0], || {
            set_thread_count(5).unwrap();
            assert_eq!(on_workers(global(), affinity), vec![all.clone(); 4]);
            assert_eq!(affinity(), [all[0]]);
            set_thread_count(0).unwrap();
        });
        assert_eq!(thread_count(), expected);
    }

    fn a_pinned_thread_that_configures_the_global_pool_does_not_narrow_it() {
        let Some(all) = several_processors() else { return };
        let builder = Pool::builder().threads(all.len()).pin_threads(true);
        on_pinned_thread(all[0], || builder.build_global().unwrap());
        let masks = on_pinned_thread(all[0], || on_workers(global(), affinity));
        assert!(masks.iter().all(|mask| mask.len() == 1 && mask[0] != all[0]), "{masks:?}");
        assert_eq!(BTreeSet::from_iter(masks).len(), all.len() - 1);
    }

    fn the_global_pool_follows_the_main_thread() {
        let Some(all) = several_processors() else { return };
        bind(std::process::id(), all[1]);
        assert_eq!(thread_count(), 1);
        set_thread_count(2).unwrap();
        assert_eq!(on_workers(global(), affinity), [[all[1]]]);
    }

    fn an_owned_pool_has_its_creators_processors_whoever_uses_it() {
        let Some(all) = several_processors() else { return };
        let wide = Pool::new(3).unwrap();
        assert_eq!(on_pinned_thread(all[0], || on_workers(&wide, affinity)), vec![all.clone(); 2]);
        on_pinned_thread(all[0], || wide.set_thread_count(0).unwrap());
        assert_eq!(wide.thread_count(), default_count());

        let narrow = on_pinned_thread(all[1], || Pool::new(0).unwrap());
        narrow.set_thread_count(0).unwrap();
        assert_eq!(narrow.thread_count(), 1);
        narrow.set_thread_count(3).unwrap();
        assert_eq!(on_workers(&narrow, affinity), [[all[1]]; 2]);
        in_child(|| assert_eq!(on_workers(&narrow, affinity), [[all[1]]; 2]));
    }

    fn a_child_that_confines_itself_confines_the_pools_that_it_inherited() {
        let Some(all) = several_processors() else { return };
        set_thread_count(2).unwrap();
        let wide = Pool::new(2).unwrap();
        let elsewhere = on_pinned_thread(all[0], || Pool::new(2).unwrap());
        in_child(|| {
            bind(0, all[1]);
            for pool in [global(), &wide, &elsewhere] {
                assert_eq!(on_workers(pool, affinity), [[all[1]]]);
            }
        });
    }

    fn a_start_hook_may_pin_a_worker_that_a_pinned_thread_starts() {
        let Some(all) = several_processors() else { return };
        let cpu = all[1];
        let pool = Pool::builder().threads(2).on_thread_start(move |_| bind(0, cpu)).build().unwrap();
        for _ in 0..50 {
            assert_eq!(on_pinned_thread(all[0], || on_workers(&pool, affinity)), [[cpu]]);
            pool.shutdown();
        }
    }

    fn gnu_openmp_binding_the_main_thread_as_it_is_opened_does_not_narrow_pools() {
        let Some(all) = several_processors() else { return };
        let (count, first) = (default_count(), all[0]);
        let settings = [
            ("OMP_PROC_BIND", "true".to_owned()),
            ("OMP_PLACES", "threads".to_owned()),
            ("OMP_PLACES", format!("{{{first}}}")),
            ("GOMP_CPU_AFFINITY", all[1].to_string()),
        ];
        for (variable, value) in settings {
            // In a child, this thread is the main one.
            in_child(|| {
                std::env::set_var(variable, value);
                if load(c"libgomp.so.1").is_some() {
                    assert_not_narrowed(count, all.len());
                    in_child(|| assert_eq!(on_workers(global(), affinity), vec![all.clone(); 2]));
                }
            });
        }
    }

    fn gnu_openmp_binding_the_main_thread_before_the_crate_is_loaded_does_not_narrow_pools() {
        if let Some(role) = role() {
            let (count, cpus) = role.split_once(' ').unwrap();
            return assert_not_narrowed(count.parse().unwrap(), cpus.parse().unwrap());
        }
        let (Some(all), Some(_)) = (several_processors(), load(c"libgomp.so.1")) else { return };
        let bound = "LD_PRELOAD=libgomp.so.1 OMP_PROC_BIND=true";
        assert_rerun_passes(&format!("{} {}", default_count(), all.len()), bound);
        // What the user took away, as with `taskset`, stays away.
        bind(0, all[1]);
        assert_rerun_passes("1 1", bound);
    }

    fn llvm_openmp_binding_the_main_thread_does_not_narrow_pools() {
        let Some(all) = several_processors() else { return };
        let count = default_count();
        in_child(|| {
            std::env::set_var("OMP_PROC_BIND", "true");
            std::env::set_var("OMP_PLACES", "threads");
            let Some(runtime) = load(c"libomp.so.5") else { return };
            extern "C" fn region(_: usize) {}
            type Parallel = extern "C" fn(extern "C" fn(usize), usize, u32, u32);
            // SAFETY: the runtime has this function, of this type, for programs built by GCC.
            let parallel: Parallel = unsafe { std::mem::transmute(libc::dlsym(runtime, c"GOMP_parallel".as_ptr())) };
            parallel(region, 0, all.len() as u32, 0);
            assert_not_narrowed(count, all.len());
        });
    }

    fn a_main_thread_that_the_program_has_pinned_is_not_taken_for_openmps() {
        let Some(all) = several_processors() else { return };
        in_child(|| {
            std::env::set_var("OMP_PROC_BIND", "true");
            bind(0, all[0]);
            assert_eq!(Pool::new(0).unwrap().thread_count(), 1);
        });
        in_child(|| {
            std::env::set_var("OMP_PROC_BIND", "true");
            load(c"libgomp.so.1");
            bind(0, all[1]);
            assert_eq!(thread_count(), 1);
        });
    }
}
