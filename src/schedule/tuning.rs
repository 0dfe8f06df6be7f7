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

/// After this many looks that may have overlooked work, a spinning thread looks everywhere.
pub(crate) const LOOKS_PER_THOROUGH_LOOK: usize = 64;

/// A spinning thread offers its core to others this often, and looks for calls that have outlasted
/// their estimate. The wait between back-to-back loops is shorter, and so sees neither.
pub(crate) const YIELD_INTERVAL: u64 = 8_000;

/// A poll should not wait for the clock, so a spinning thread reads that only after this many pauses.
pub(crate) const PAUSES_PER_READING: u32 = 4;

/// How long an idle thread spins by default: a few times what it takes to sleep and be woken.
pub(crate) const SPIN_TIME: u64 = 200_000;

/// How long it spins instead, once `LONG_WAITS` waits in a row were too long for spinning to cover.
pub(crate) const SHORT_SPIN_TIME: u64 = 2_000;

/// See `SHORT_SPIN_TIME`. One long wait may only be the gap between two bursts of loops. Waits that the
/// short time would have covered do not break the row.
pub(crate) const LONG_WAITS: u8 = 2;

/// The first timed sleep of a thread that may have missed new work. It is about a wake-up's latency, and
/// far longer than a store takes to reach other cores.
pub(crate) const FIRST_NAP: u64 = 100_000;

/// The watcher's naps double up to this, which keeps its checks under 1% of a core.
pub(crate) const LONGEST_NAP: u64 = 1_000_000;

/// This many threads share a word of the sleepers' list, and a completion counter. One thread can
/// wake the rest of a group in about the time that a wake-up takes to arrive.
pub(crate) const GROUP_SIZE: usize = 16;

/// Beyond the levels that give each thread one task, this many more of a deque's oldest frames are
/// ready for thieves. The rest are seldom stolen, and their pops save a fence: over half of a join's cost.
pub(crate) const PUBLIC_LEVELS: usize = 3;

/// Reading the floating-point mode is a third of a join's cost. So a join that lies inside this many
/// calls on its thread takes the mode that an earlier join of the same task has read.
pub(crate) const EXACT_MODE_DEPTH: usize = 6;

/// How many frames a deque has room for at first. A balanced recursion over any real input needs fewer.
pub(crate) const FIRST_DEQUE_CAPACITY: usize = 32;

/// A thread keeps an emptied buffer of spawned tasks for its next scope, unless it has grown past this.
pub(crate) const KEPT_LANE_CAPACITY: usize = 1024;

/// How many overlapping callers workers poll directly. It bounds what a poll costs.
#[cfg_attr(all(test, loom), allow(dead_code))]
pub(crate) const FIXED_SLOTS: usize = 8;

/// How many of those can run a partitioned loop. With more callers than this the cores are busy anyway.
#[cfg_attr(all(test, loom), allow(dead_code))]
pub(crate) const LOOP_SLOTS: usize = 4;

// The rest are for teams that take jobs from a source, and whose callers hand their calls over.

/// `SHORT_SPIN_TIME` for such a team, and how long a caller spins for a call that it has handed over. Its
/// sleep lets the system spread the workers over the cores again.
pub(crate) const JOB_SPIN_TIME: u64 = 25_000;

/// A caller that takes this long to notice the end of its call has lost its core to a stranger.
pub(crate) const LATE_RETURN: u64 = 500_000;

/// Callers then sleep at once, for this many times the delay. So such delays cost a few percent at most.
pub(crate) const LATE_RETURN_PENALTY: u64 = 40;

/// How long a job waits for a worker before a sleeping waiter starts a spare thread for it. A worker is
/// better for it, and most jobs get one sooner.
pub(crate) const SPARE_DELAY: u64 = 1_000_000;

/// Work that has waited this long may be what a deadlock hangs on, and is started even where that has a
/// price. At this rate a thread makes five wake-ups a second.
pub(crate) const STALL_TIME: u64 = 200_000_000;

/// In a process that is computing, work has to wait this many such times before it counts as stalled.
pub(crate) const BUSY_STALLS: u32 = 25;

/// How long a thread that could go on waits for a turn, before it goes on without one.
pub(crate) const TURN_TIMEOUT: u64 = 1_000_000_000;

/// The most spare threads of one team. Each is blocked or waiting, and has a stack.
pub(crate) const MOST_SPARES: usize = 256;

/// How much of its stack a thread that we did not start is taken to have free.
pub(crate) const FOREIGN_STACK_SIZE: usize = 1 << 20;
