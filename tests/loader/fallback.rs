//! Without shared memory, batches go through the socket, with one warning.

use std::sync::Mutex;

use forkpool::loader::{Array, Loader, LoaderBuilder, SharedMemory};

use crate::datasets::*;
use crate::seccomp::refuse;
use crate::support::isolated;

struct Warnings(Mutex<Vec<String>>);

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

fn builder(len: usize, items: usize) -> LoaderBuilder<(Array<u32>, u32)> {
    Loader::builder(filled, &(len, items)).workers(2)
}

/// Keeps the batches of two epochs, and checks how many are shared, and the warning.
#[track_caller]
fn expect(builder: LoaderBuilder<(Array<u32>, u32)>, shared: usize, warning: Option<&str>) {
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    let _ = log::set_logger(&WARNINGS);
    log::set_max_level(log::LevelFilter::Warn);

    let mut loader = builder.build().unwrap();
    let batches = [all(loader.epoch(0)), all(loader.epoch(1))].concat();
    for (index, (array, _)) in batches.iter().enumerate() {
        assert_filled(array, index % (batches.len() / 2));
    }
    assert_eq!(
        batches.iter().filter(|batch| batch.0.is_shared()).count(),
        shared
    );
    let warnings = std::mem::take(&mut *WARNINGS.0.lock().unwrap());
    assert_eq!(warnings.len(), warning.iter().len(), "{warnings:?}");
    assert!(
        warning.map_or(true, |words| warnings[0].contains(words)),
        "{warnings:?}"
    );
}

isolated! {
    fn small_arrays_and_shared_ones_bring_no_warning() {
        expect(builder(10, 100), 0, None);
        expect(builder(10, LARGE), 20, None);
    }

    fn shared_memory_can_be_off() {
        expect(builder(10, 20 * LARGE).shared_memory(SharedMemory::Off), 0, Some("is off"));
    }

    fn the_budget_counts_what_is_kept_from_earlier_workers() {
        let budget = 6 * 4 * LARGE as u64;
        expect(builder(10, LARGE).shared_memory_budget(budget), 6, Some("budget"));
        expect(builder(10, LARGE).shared_memory_budget(0), 0, Some("budget"));
    }

    fn the_budget_is_free_again_once_the_batches_are_dropped() {
        for persistent in [false, true] {
            let builder = builder(10, LARGE).shared_memory_budget(6 * 4 * LARGE as u64);
            let mut loader = builder.persistent_workers(persistent).build().unwrap();
            drop(all(loader.epoch(0)));
            assert!(loader.epoch(1).all(|batch| batch.unwrap().0.is_shared()));
        }
    }

    fn a_consumer_that_keeps_everything_does_not_run_out_of_mappings() {
        expect(builder(8300, LARGE / 2), 16_384, Some("too many arrays"));
    }

    fn arrays_that_are_never_sent_keep_others_out_only_at_first_or_with_a_warning() {
        let builder = |others| Loader::builder(crowded, &(10, others)).workers(1);
        expect(builder(63), 20, None);
        expect(builder(64), 18, None);
        expect(builder(150), 16, None);
        expect(builder(64).shared_memory(SharedMemory::Sealed), 0, Some("64 sealed"));
    }

    fn a_kernel_without_memory_files_will_do() {
        refuse(libc::SYS_memfd_create, None, libc::ENOSYS);
        expect(builder(10, LARGE), 0, Some("refused"));
    }

    fn a_kernel_that_knows_no_seal_against_running_will_do() {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING | libc::MFD_NOEXEC_SEAL;
        refuse(libc::SYS_memfd_create, Some((1, flags)), libc::EINVAL);
        expect(builder(10, LARGE), 20, None);
    }

    fn memory_that_runs_out_halfway_through_a_segment_is_no_sigbus() {
        refuse(libc::SYS_fallocate, Some((2, 1 << 20)), libc::ENOSPC);
        expect(builder(4, 40 * LARGE), 0, Some("No space left"));
    }

    fn a_limit_on_file_sizes_kills_no_worker() {
        set_limit(libc::RLIMIT_FSIZE, 4 * LARGE - 1);
        expect(builder(10, LARGE), 0, Some("too large"));
    }

    #[cfg(target_pointer_width = "64")]
    fn a_segment_that_cannot_be_sealed_is_copied() {
        refuse(libc::SYS_fcntl, Some((2, libc::F_SEAL_WRITE as u32)), libc::EBUSY);
        expect(builder(10, LARGE).shared_memory(SharedMemory::Sealed), 0, Some("cannot be sealed"));
    }

    fn too_many_descriptors_in_flight_lose_no_batch() {
        if crate::support::gvisor_lacks("limit on descriptors in flight") {
            return;
        }
        // The kernel counts them for each user but root, so this needs a user of its own.
        if unsafe { libc::setuid(54_321) } != 0 {
            return crate::support::note_skipped("this user cannot become another");
        }
        set_limit(libc::RLIMIT_NOFILE, 32);
        let mut loader = builder(200, LARGE).workers(1).prefetch(50).build().unwrap();
        let epoch = loader.epoch(0);
        let worker = crate::processes::children()[0];
        crate::support::wait_until("the limit is reached", || segments(worker).len() > 32);
        std::thread::sleep(BRIEF * 3);
        let check = |(index, batch): (usize, Result<(Array<u32>, u32), _>)| {
            let (array, _) = batch.unwrap();
            assert_filled(&array, index);
            array.is_shared()
        };
        let shared: Vec<bool> = epoch.enumerate().map(check).collect();
        assert!(shared[0] && shared.contains(&false) && shared[199], "{shared:?}");
    }
}
