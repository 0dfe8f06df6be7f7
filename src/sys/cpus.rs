//! Which processors this thread may use. Nothing here takes a lock or caches.

/// The smaller of the affinity mask and the cgroup quota.
pub(crate) fn available() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many threads can run at the same instant. A quota limits time, not this.
pub(crate) fn simultaneous() -> usize {
    os::count_allowed().unwrap_or_else(available)
}

/// How many physical cores the affinity mask touches. If `/sys` does not tell, [`available`].
#[cfg(target_os = "linux")]
pub(crate) fn physical() -> usize {
    os::one_per_core().map_or_else(available, |cpus| cpus.len())
}

/// How many physical cores there are. Unlike the rest of this module, it may take a lock.
#[cfg(not(target_os = "linux"))]
pub(crate) fn physical() -> usize {
    num_cpus::get_physical()
}

/// The processors to pin threads to, in order; none where pinning is not supported. Each core's
/// first hardware thread comes before any core's second.
pub(crate) fn pinning_order() -> Vec<usize> {
    let mut order = os::one_per_core().unwrap_or_default();
    let mut siblings = os::allowed().unwrap_or_default();
    siblings.retain(|cpu| !order.contains(cpu));
    order.append(&mut siblings);
    order
}

pub(crate) use os::pin_to;

#[cfg(target_os = "linux")]
mod os {
    use libc::c_ulong;

    const BITS: usize = c_ulong::BITS as usize;
    /// Room for the most processors that Linux can be built for; `cpu_set_t` stops at 1,024.
    type Mask = [c_ulong; 8192 / BITS];

    /// Calls `visit` with each processor of the affinity mask. `None` if the system does not tell.
    fn each_allowed(mut visit: impl FnMut(usize)) -> Option<()> {
        let mut mask: Mask = [0; 8192 / BITS];
        let (call, size) = (libc::SYS_sched_getaffinity, size_of::<Mask>());
        // The C library's wrapper would cost a forked child a page fault.
        // SAFETY: the mask is writable for the size given.
        if cfg!(miri) || unsafe { libc::syscall(call, 0, size, mask.as_mut_ptr()) } <= 0 {
            return None;
        }
        for (index, &word) in mask.iter().enumerate().filter(|(_, &word)| word != 0) {
            let set = (0..BITS).filter(|bit| word >> bit & 1 == 1);
            set.for_each(|bit| visit(index * BITS + bit));
        }
        mask.iter().any(|&word| word != 0).then_some(())
    }

    pub(super) fn count_allowed() -> Option<usize> {
        let mut count = 0;
        each_allowed(|_| count += 1).map(|()| count)
    }

    pub(super) fn allowed() -> Option<Vec<usize>> {
        let mut cpus = Vec::new();
        each_allowed(|cpu| cpus.push(cpu)).map(|()| cpus)
    }

    pub(super) fn one_per_core() -> Option<Vec<usize>> {
        let mut cores = Vec::new();
        let mut cpus = Vec::new();
        for cpu in allowed()? {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            let core = std::fs::read(path).ok()?;
            if !cores.contains(&core) {
                cores.push(core);
                cpus.push(cpu);
            }
        }
        Some(cpus)
    }

    /// Binds this thread to one processor from `pinning_order`. If the system refuses, the thread
    /// stays free to move.
    pub(crate) fn pin_to(cpu: usize) {
        let mut mask: Mask = [0; 8192 / BITS];
        mask[cpu / BITS] = 1 << (cpu % BITS);
        // SAFETY: the mask is readable for the size given.
        unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) };
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub(super) fn count_allowed() -> Option<usize> {
        None
    }

    pub(super) fn allowed() -> Option<Vec<usize>> {
        None
    }

    pub(super) fn one_per_core() -> Option<Vec<usize>> {
        None
    }

    pub(crate) fn pin_to(_cpu: usize) {}
}

#[cfg(all(test, target_os = "linux", not(any(loom, miri))))]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_is_pinned_counts_one_processor() {
        let pinned = std::thread::spawn(|| {
            assert!(simultaneous() >= available());
            pin_to(pinning_order()[0]);
            simultaneous()
        });
        assert_eq!(pinned.join().unwrap(), 1);
    }
}
