//! Which processors a pool may use, and how many threads they are worth. Nothing here caches, and
//! on Linux all of it works in a forked child.

#[cfg(target_os = "linux")]
mod affinity;
#[cfg(target_os = "linux")]
mod binding;
#[cfg(target_os = "linux")]
mod quota;

#[cfg(target_os = "linux")]
pub(crate) use affinity::pin_to;

/// A set of processors. It is empty where the system does not tell.
#[derive(Clone, Debug, Default)]
pub(crate) struct CpuSet {
    /// The affinity mask's first words, which on most machines spare a forked child the heap.
    low: [usize; LOW_WORDS],
    /// Its other words. The last is not zero.
    high: Vec<usize>,
}

const LOW_WORDS: usize = 4;

/// The number of threads that the processes which this thread spawns, and which inherit its mask,
/// can keep busy between them.
#[allow(dead_code)] // Only optional features have worker processes to count.
pub(crate) fn available() -> usize {
    CpuSet::of_this_thread().available()
}

impl CpuSet {
    const WORD_BITS: usize = usize::BITS as usize;

    /// How many threads can run on these at the same instant. A quota limits time, not this.
    pub(crate) fn simultaneous(&self) -> usize {
        match self.len() {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            count => count,
        }
    }

    fn len(&self) -> usize {
        self.words().map(|word| word.count_ones() as usize).sum()
    }

    fn words(&self) -> impl Iterator<Item = usize> + '_ {
        self.low.iter().chain(&self.high).copied()
    }

    fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        (0..(LOW_WORDS + self.high.len()) * Self::WORD_BITS).filter(|&cpu| self.contains(cpu))
    }

    fn contains(&self, cpu: usize) -> bool {
        let word = self.words().nth(cpu / Self::WORD_BITS);
        word.is_some_and(|word| word >> (cpu % Self::WORD_BITS) & 1 == 1)
    }

    /// The processors that are in both sets, or `None` if there are none.
    pub(crate) fn intersection(&self, other: &Self) -> Option<Self> {
        let both: Self = self.iter().filter(|&cpu| other.contains(cpu)).collect();
        (!both.is_empty()).then_some(both)
    }

    fn is_empty(&self) -> bool {
        self.words().all(|word| word == 0)
    }

    fn from_words(words: &[usize]) -> Self {
        let used = words
            .iter()
            .rposition(|&word| word != 0)
            .map_or(0, |last| last + 1);
        Self {
            low: std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)),
            high: if used > LOW_WORDS {
                words[LOW_WORDS..used].to_vec()
            } else {
                Vec::new()
            },
        }
    }
}

/// Word by word, since `memcmp` would cost a forked child a page fault.
impl PartialEq for CpuSet {
    fn eq(&self, other: &Self) -> bool {
        self.words().eq(other.words())
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        let mut words = Vec::new();
        for cpu in cpus {
            words.resize(words.len().max(cpu / Self::WORD_BITS + 1), 0);
            words[cpu / Self::WORD_BITS] |= 1 << (cpu % Self::WORD_BITS);
        }
        Self::from_words(&words)
    }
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
