//! A pool's thread count, and its default.

use std::num::IntErrorKind;
use std::sync::atomic::AtomicBool;

use crate::error::{Error, MAX_THREADS};
use crate::fork::Generation;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{const_unless_loom, AtomicU64};
use crate::sys;
use crate::sys::cpus::CpuSet;

/// The count and the cap for children, in one word so that a fork at any moment finds them whole.
/// Relaxed throughout: the word publishes nothing, and the registry's lock orders it with a rebuild.
pub(super) struct Count(AtomicU64);

#[derive(Clone, Copy)]
struct Fields {
    /// Zero until the default has been looked up.
    threads: u16,
    /// Zero for no cap.
    child_cap: u16,
    /// The cap on `threads` that this process took on when it was forked; zero for none.
    own_cap: u16,
}

/// The bits of each field, in the word's upper part. The generation takes the rest.
const FIELD_BITS: u32 = MAX_THREADS.ilog2() + 1;
const GENERATION_BITS: u32 = u64::BITS - 3 * FIELD_BITS;

impl Fields {
    /// The fields as this process sees them: a word written by an ancestor has its cap applied.
    #[inline]
    fn unpack(word: u64, generation: u64) -> Self {
        let field =
            |index| (word >> (GENERATION_BITS + index * FIELD_BITS)) as u16 % (1 << FIELD_BITS);
        let [threads, child_cap, own_cap] = [0, 1, 2].map(field);
        let inherited = word % (1 << GENERATION_BITS) != generation;
        Self {
            threads,
            child_cap,
            own_cap: if inherited {
                capped(own_cap, child_cap)
            } else {
                own_cap
            },
        }
    }

    fn pack(self, generation: u64) -> u64 {
        let fields = [self.own_cap, self.child_cap, self.threads];
        let fields = fields
            .iter()
            .fold(0, |all, &one| all << FIELD_BITS | u64::from(one));
        fields << GENERATION_BITS | generation
    }
}

/// The smaller of two limits, where zero is no limit.
#[inline]
fn capped(first: u16, second: u16) -> u16 {
    first
        .wrapping_sub(1)
        .min(second.wrapping_sub(1))
        .wrapping_add(1)
}

#[inline]
fn generation() -> u64 {
    u64::from(Generation::current().bits()) % (1 << GENERATION_BITS)
}

impl Count {
    const_unless_loom! {
        pub(super) fn new() -> Self {
            Self(AtomicU64::new(0))
        }
    }

    /// The count. The first call settles it at `default`, if none was set.
    #[inline]
    pub(super) fn get(&self, default: impl FnOnce() -> usize) -> usize {
        let mut fields = Fields::unpack(self.0.load(Relaxed), generation());
        if fields.threads == 0 {
            let default = default() as u16;
            fields = self.update(|fields| {
                if fields.threads == 0 {
                    fields.threads = default;
                }
            });
        }
        capped(fields.threads, fields.own_cap).into()
    }

    pub(super) fn set(&self, threads: usize) {
        self.update(|fields| (fields.threads, fields.own_cap) = (threads as u16, 0));
    }

    pub(super) fn cap_children(&self, threads: usize) {
        self.update(|fields| fields.child_cap = threads as u16);
    }

    /// `threads`, within the cap that this process took on when it was forked.
    #[cfg(not(all(test, loom)))]
    pub(super) fn within_own_cap(&self, threads: usize) -> usize {
        let own_cap = Fields::unpack(self.0.load(Relaxed), generation()).own_cap;
        capped(threads.min(MAX_THREADS) as u16, own_cap).into()
    }

    #[cold]
    fn update(&self, change: impl Fn(&mut Fields)) -> Fields {
        let generation = generation();
        let changed = |word| {
            let mut fields = Fields::unpack(word, generation);
            change(&mut fields);
            fields
        };
        let pack = |word| Some(changed(word).pack(generation));
        let (Ok(previous) | Err(previous)) = self.0.fetch_update(Relaxed, Relaxed, pack);
        changed(previous)
    }
}

/// The count of a pool that was given none.
pub(crate) fn default(cpus: &CpuSet, physical_cores: Option<usize>) -> usize {
    let detect = || cpus.available().min(physical_cores.unwrap_or(usize::MAX));
    chosen().unwrap_or_else(detect).clamp(1, MAX_THREADS)
}

/// The count that the environment gives such a pool, if any.
pub(crate) fn chosen() -> Option<usize> {
    env_thread_count().ok().flatten().or_else(omp_thread_count)
}

/// Relaxed: it is set when the library is loaded.
static FOLLOWS_OMP: AtomicBool = AtomicBool::new(false);

/// Makes `OMP_NUM_THREADS` the default where our own variable gives none.
pub(crate) fn follow_omp_num_threads() {
    FOLLOWS_OMP.store(true, Relaxed);
}

/// The variable lists a count for each level of nesting. A pool is the outermost.
fn omp_thread_count() -> Option<usize> {
    let list = (FOLLOWS_OMP.load(Relaxed)).then(|| sys::env::get(c"OMP_NUM_THREADS"))??;
    parse(list.split(|&byte| byte == b',').next()?).ok()?
}

/// The count that `FORKPOOL_NUM_THREADS` asks for, or why pools ignore it.
///
/// It is `None` if the variable is unset, blank or 0. Spaces around the number are fine.
///
/// ```
/// if let Err(error) = forkpool::env_thread_count() {
///     eprintln!("warning: {error}");
/// }
/// ```
///
/// # Errors
///
/// [`Error::InvalidEnvironment`] or [`Error::TooManyThreads`]. Pools then use the number of
/// processors, as if the variable were unset.
pub fn env_thread_count() -> Result<Option<usize>, Error> {
    sys::env::get(c"FORKPOOL_NUM_THREADS").map_or(Ok(None), |value| parse(&value))
}

fn parse(value: &[u8]) -> Result<Option<usize>, Error> {
    match sys::env::trimmed(value).parse() {
        Ok(0) => Ok(None),
        Ok(count) => Error::check_count(count).map(Some),
        Err(error) if *error.kind() == IntErrorKind::Empty => Ok(None),
        Err(_) => Err(Error::InvalidEnvironment {
            value: String::from_utf8_lossy(value).chars().take(64).collect(),
        }),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_is_set_while_the_default_is_looked_up_stays() {
        let count = Count::new();
        assert_eq!(count.get(|| (count.set(3), 8).1), 3);
    }
}
