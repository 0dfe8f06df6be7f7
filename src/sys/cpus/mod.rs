//! Which processors a pool may use, and how many threads they are worth. Nothing here caches, and
//! on Linux all of it works in a forked child.

#[cfg(target_os = "linux")]
mod affinity;
#[cfg(target_os = "linux")]
mod binding;
#[cfg(target_os = "linux")]
mod quota;
mod set;

#[cfg(target_os = "linux")]
pub(crate) use affinity::pin_to;
pub(crate) use set::CpuSet;

/// The number of threads that the processes which this thread spawns, and which inherit its mask,
/// can keep busy between them.
#[allow(dead_code)] // Only optional features have worker processes to count.
pub(crate) fn available() -> usize {
    CpuSet::of_this_thread().available()
}

#[cfg(target_os = "linux")]
impl CpuSet {
    /// The calling thread's affinity mask.
    pub(crate) fn of_this_thread() -> Self {
        affinity::of(0)
    }

    /// The main thread's affinity mask, as it was before any binding by OpenMP.
    pub(crate) fn of_process() -> Self {
        let main = affinity::of_main_thread();
        let main = if main.is_empty() {
            Self::of_this_thread()
        } else {
            main
        };
        binding::undo(&main).unwrap_or(main)
    }

    /// The processors for a pool that this thread creates: its own, or the process's if it is
    /// bound just as the main thread is.
    pub(crate) fn of_creator() -> Self {
        match Self::of_this_thread() {
            own if own == affinity::of_main_thread() => Self::of_process(),
            own => own,
        }
    }

    /// The smaller of the number of processors and the cgroup's quota, rounded down to at least 1.
    pub(crate) fn available(&self) -> usize {
        let quota = quota::whole_cpus().unwrap_or(usize::MAX);
        self.simultaneous().min(quota).max(1)
    }

    /// How many physical cores the set touches. If `/sys` does not tell, each processor counts.
    pub(crate) fn physical_cores(&self) -> usize {
        (self.one_per_core().filter(|cpus| !cpus.is_empty()))
            .map_or_else(|| self.simultaneous(), |cpus| cpus.len())
    }

    /// The processors to pin threads to, in order. Each core's first hardware thread comes before
    /// any core's second.
    pub(crate) fn pinning_order(&self) -> Vec<usize> {
        let mut order = self.one_per_core().unwrap_or_default();
        let firsts: Self = order.iter().copied().collect();
        order.extend(self.iter().filter(|&cpu| !firsts.contains(cpu)));
        order
    }

    fn one_per_core(&self) -> Option<Vec<usize>> {
        let mut cores = std::collections::BTreeSet::new();
        let mut cpus = Vec::new();
        for cpu in self.iter() {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            if cores.insert(std::fs::read(path).ok()?) {
                cpus.push(cpu);
            }
        }
        Some(cpus)
    }
}

/// Notes what has to be known from before the program could change it.
pub(crate) fn at_load() {
    #[cfg(target_os = "linux")]
    binding::remember_mask();
}

#[cfg(not(target_os = "linux"))]
impl CpuSet {
    pub(crate) fn of_this_thread() -> Self {
        Self::default()
    }

    pub(crate) fn of_process() -> Self {
        Self::default()
    }

    pub(crate) fn of_creator() -> Self {
        Self::default()
    }

    pub(crate) fn available(&self) -> usize {
        self.simultaneous()
    }

    /// Unlike the rest of this module, it may take a lock.
    pub(crate) fn physical_cores(&self) -> usize {
        num_cpus::get_physical()
    }

    pub(crate) fn pinning_order(&self) -> Vec<usize> {
        Vec::new()
    }

    #[cfg(unix)]
    pub(super) fn bind(&self, _thread: libc::pthread_t) {}
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn pin_to(_cpu: usize) {}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_processors_past_the_first_1024() {
        let set: CpuSet = (1000..3000).collect();
        assert_eq!(set.simultaneous(), 2000);
        let others = [5, 1024, 2999, 3000].into_iter().collect();
        assert!(set.intersection(&others).unwrap().iter().eq([1024, 2999]));
        assert_eq!(set.intersection(&(0..1000).collect()), None);
    }

    #[test]
    #[cfg(all(target_os = "linux", not(miri)))]
    fn pinning_a_side_thread_narrows_its_own_pools_and_not_the_process() {
        let all = CpuSet::of_process();
        let pinned = std::thread::spawn(|| {
            pin_to(CpuSet::of_this_thread().pinning_order()[0]);
            (CpuSet::of_creator().available(), CpuSet::of_process())
        });
        assert_eq!(pinned.join().unwrap(), (1, all));
    }
}
