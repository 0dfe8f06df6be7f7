//! A set of processors, as plain data.

/// A set of processors. It is empty where the system does not tell.
#[derive(Clone, Debug, Default)]
pub(crate) struct CpuSet {
    /// The affinity mask's first words, which on most machines spare a forked child the heap.
    low: [usize; LOW_WORDS],
    /// Its other words. The last is not zero.
    high: Vec<usize>,
}

pub(super) const LOW_WORDS: usize = 4;

impl CpuSet {
    pub(super) const WORD_BITS: usize = usize::BITS as usize;

    /// How many threads can run on these at the same instant. A quota limits time, not this.
    pub(crate) fn simultaneous(&self) -> usize {
        match self.len() {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            count => count,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.words().map(|word| word.count_ones() as usize).sum()
    }

    pub(super) fn words(&self) -> impl Iterator<Item = usize> + '_ {
        self.low.iter().chain(&self.high).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        (0..(LOW_WORDS + self.high.len()) * Self::WORD_BITS).filter(|&cpu| self.contains(cpu))
    }

    pub(super) fn contains(&self, cpu: usize) -> bool {
        let word = self.words().nth(cpu / Self::WORD_BITS);
        word.is_some_and(|word| word >> (cpu % Self::WORD_BITS) & 1 == 1)
    }

    /// The processors that are in both sets, or `None` if there are none.
    pub(crate) fn intersection(&self, other: &Self) -> Option<Self> {
        let both: Self = self.iter().filter(|&cpu| other.contains(cpu)).collect();
        (!both.is_empty()).then_some(both)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.words().all(|word| word == 0)
    }

    pub(super) fn from_words(words: &[usize]) -> Self {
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
