//! Which processors this thread may use. Nothing here takes a lock or caches.

/// The smaller of the affinity mask and the cgroup quota.
pub(crate) fn available() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many threads can run at the same instant. A quota limits time, not this.
pub(crate) fn simultaneous() -> usize {
    os::allowed().map_or_else(available, |cpus| cpus.len())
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

    pub(super) fn allowed() -> Option<Vec<usize>> {
        let mut mask: Mask = [0; 8192 / BITS];
        // SAFETY: the mask is writable for the size given.
        if unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) } != 0 {
            return None;
        }
        let words = mask.iter().enumerate().filter(|(_, &word)| word != 0);
        let cpus: Vec<usize> = words
            .flat_map(|(index, &word)| {
                let set = (0..BITS).filter(move |bit| word >> bit & 1 == 1);
                set.map(move |bit| index * BITS + bit)
            })
            .collect();
        (!cpus.is_empty()).then_some(cpus)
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
    pub(super) fn allowed() -> Option<Vec<usize>> {
        None
    }

    pub(super) fn one_per_core() -> Option<Vec<usize>> {
        None
    }

    pub(crate) fn pin_to(_cpu: usize) {}
}
