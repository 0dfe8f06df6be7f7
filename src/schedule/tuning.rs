//! Every tuned constant of the scheduler, with its reason. Times are in nanoseconds.
//!
//! None of them decides which items run, or whether a call ends.

/// A loop takes one thread for each such span of work. Handing work to another core and hearing
/// back costs about half of it, so a shorter loop is quickest on its caller alone.
pub(crate) const WORK_PER_THREAD: u64 = 1_100;

/// How long a run should take. It cannot be stolen, so it is just long enough to make the claim, the
/// clock reading and the break in the loop cost about 1%.
pub(crate) const RUN_TIME: u64 = 3_000;

/// Runs are halved down to one part in this many of a share or a run. Smaller ones would cost more in
/// claims than they could save in balance.
pub(crate) const LAST_PART: usize = 4;

/// A large share is cut into only this many runs, since a claim also waits for the loop's stores.
pub(crate) const RUNS_PER_SHARE: usize = 128;

/// No run is meant to take longer, however large its share, so that a panic stops a loop soon.
pub(crate) const LONGEST_RUN: u64 = 64_000;

/// A shorter time says more about cache misses and the clock than about the items.
pub(crate) const MEASURABLE: u64 = 400;

/// One step may raise an unmeasured run's length, or a site's cost, by this factor. A few items say
/// little about the rest, and one slow call may only have been interrupted.
pub(crate) const GROWTH: u32 = 8;

/// A short loop whose cost has been steady is timed in one call of this many, since the clock readings
/// would be a third of its overhead.
pub(crate) const SAMPLING: u32 = 16;

/// Long runs start at multiples of this many items. Vector loads and stores that straddle cache
/// lines would slow an elementwise loop by a tenth.
pub(crate) const ALIGNMENT: usize = 32;

/// A thread that has run out of work waits this long before each look at the others'. A look takes a
/// cache line from its owner, and a stolen item drags its data along.
pub(crate) const STEAL_DELAY: u64 = 1_000;

/// For this many looks a thief leaves alone the last quarter of a share. Its owner will soon be done,
/// and the data of stolen items has to move twice if the next loop uses it too.
pub(crate) const PATIENT_LOOKS: u64 = 4;

/// How many other threads one look covers, so that its cost does not grow with the pool.
pub(crate) const VICTIMS: usize = 4;

/// A spinning thread offers its core to others this often, and looks for calls that have outlasted
/// their estimate. The wait between back-to-back loops is shorter, and so sees neither.
pub(crate) const YIELD_INTERVAL: u64 = 8_000;

/// A poll should not wait for the clock, so a spinning thread reads that only after this many pauses.
pub(crate) const PAUSES_PER_READING: u32 = 4;

/// How long an idle thread spins by default: a few times what it takes to sleep and be woken.
pub(crate) const SPIN_TIME: u64 = 200_000;

/// How long it spins instead, once two waits in a row were too long for spinning to cover.
pub(crate) const SHORT_SPIN_TIME: u64 = 2_000;

/// The first and the longest timed sleep of a thread that checks on others' work. The first is about
/// a wake-up's latency, and the longest keeps the checks under 1% of a core.
pub(crate) const NAP_TIMES: [u64; 2] = [100_000, 1_000_000];

/// This many threads share a word of the sleepers' list, and a completion counter. One thread can
/// wake the rest of a group in about the time that a wake-up takes to arrive.
pub(crate) const GROUP_SIZE: usize = 16;

/// Beyond the levels that give each thread one task, this many more of a deque's oldest frames are
/// ready for thieves. The rest are seldom stolen, and their pops save a fence: over half of a join's cost.
pub(crate) const PUBLIC_LEVELS: usize = 3;

/// Reading the floating-point mode is a third of a join's cost. So a join that lies inside this many
/// calls on its thread takes the mode that an earlier join of the same task has read.
pub(crate) const EXACT_MODE_DEPTH: usize = 6;
