//! The pools, each used as its documentation recommends.
#![allow(unsafe_code)]

mod native;
mod pthreadpool;

use crate::columns::{
    CHILI, FORKPOOL, FORKPOOL_INLINE, FORKPOOL_RAW, FORTE, LAST_RELEASE, LIBRARY, RAYON_INSIDE,
    SERIAL, SERIAL_C,
};
use crate::jobs::fib::forms;
use harness::{PTHREADPOOL, SYSTEM_PTHREADPOOL};
use native::Native;
use pthreadpool::Pthreadpool;
use std::arch::asm;
use std::ffi::CStr;
use std::ops::Range;

/// A loop body that every pool can run.
///
/// # Safety
///
/// The type has the layout of the C++ struct that the function [`Kernel::NATIVE`] takes.
pub unsafe trait Kernel: Copy + Send + Sync {
    /// The function in `native/kernels.h` that runs the same loop.
    const NATIVE: &'static CStr;

    fn items(self) -> usize;

    /// # Safety
    ///
    /// The kernel's pointers are good, `index` is below `items`, and no other thread runs it now.
    unsafe fn item(self, index: usize);
}

/// A kernel that is compiled anew for each `SITE`, as the different loops of a program are.
#[derive(Clone, Copy)]
pub struct Site<K, const SITE: usize>(pub K);

#[derive(Clone, Copy)]
pub enum Schedule {
    /// An equal share for each thread.
    Static,
    /// Items are handed out or stolen one by one.
    Dynamic,
}

/// How a job that has several forms on forkpool is written.
#[derive(Clone, Copy)]
pub enum Form {
    Usual,
    /// See [`FORKPOOL_RAW`].
    Raw,
    /// See [`FORKPOOL_INLINE`].
    Inline,
}

/// A started pool. A process starts only one.
pub enum Pool {
    Serial,
    Forkpool(Form),
    Pthreadpool(Pthreadpool),
    Native(Native),
    Rayon {
        inside: bool,
    },
    Spindle {
        threads: usize,
        schedule: Schedule,
    },
    ForkUnion(fork_union::ThreadPool, Schedule),
    Paralight(paralight::threads::ThreadPool),
    Chili(&'static chili::ThreadPool),
    #[cfg(feature = "forte")]
    Forte(&'static forte::ThreadPool),
}

impl Pool {
    /// Starts the pool in the shared library that [`LIBRARY`] names, or else the one of this name.
    pub fn start(name: &str, schedule: &str, threads: usize) -> Result<Self, String> {
        if let Ok(path) = std::env::var(LIBRARY) {
            return Pthreadpool::start(&path, threads).map(Self::Pthreadpool);
        }
        let start_rayon = || {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
            builder.build_global().map_err(|error| error.to_string())
        };
        let start_forkpool = |form| {
            forkpool::set_thread_count(threads).map_err(|error| error.to_string())?;
            Ok(Self::Forkpool(form))
        };
        let schedule = match schedule {
            "dynamic" => Schedule::Dynamic,
            _ => Schedule::Static,
        };
        match name {
            SERIAL => Ok(Self::Serial),
            FORKPOOL | LAST_RELEASE => start_forkpool(Form::Usual),
            FORKPOOL_RAW => start_forkpool(Form::Raw),
            FORKPOOL_INLINE => start_forkpool(Form::Inline),
            CHILI => Ok(Self::Chili(forms::chili_pool(threads))),
            #[cfg(feature = "forte")]
            FORTE => Ok(Self::Forte(forms::forte_pool(threads))),
            #[cfg(not(feature = "forte"))]
            FORTE => Err("it needs the feature `forte`".into()),
            SERIAL_C => Pthreadpool::without_threads(SYSTEM_PTHREADPOOL).map(Self::Pthreadpool),
            PTHREADPOOL => Pthreadpool::start(SYSTEM_PTHREADPOOL, threads).map(Self::Pthreadpool),
            "rayon" | RAYON_INSIDE => start_rayon().map(|()| Self::Rayon {
                inside: name == RAYON_INSIDE,
            }),
            "spindle" => start_rayon().map(|()| Self::Spindle { threads, schedule }),
            "fork_union" => fork_union::ThreadPool::try_spawn(threads)
                .map(|pool| Self::ForkUnion(pool, schedule))
                .map_err(|error| error.to_string()),
            "paralight" => {
                use paralight::prelude::*;
                let builder = ThreadPoolBuilder {
                    num_threads: ThreadCount::try_from(threads).map_err(|_| "no threads")?,
                    range_strategy: match schedule {
                        Schedule::Static => RangeStrategy::Fixed,
                        Schedule::Dynamic => RangeStrategy::WorkStealing,
                    },
                    cpu_pinning: CpuPinningPolicy::IfSupported,
                };
                Ok(Self::Paralight(builder.build()))
            }
            _ => Native::start(name, threads).map(Self::Native),
        }
    }

    /// A second handle to the same threads, if the pool takes overlapping callers.
    pub fn share(&self) -> Option<Self> {
        Some(match *self {
            Self::Serial => Self::Serial,
            Self::Forkpool(form) => Self::Forkpool(form),
            Self::Pthreadpool(pool) => Self::Pthreadpool(pool),
            Self::Native(runtime) => Self::Native(runtime),
            Self::Rayon { inside } => Self::Rayon { inside },
            Self::Spindle { threads, schedule } => Self::Spindle { threads, schedule },
            _ => return None,
        })
    }

    /// Runs `calls` inside the pool's scope, for the pools that are faster when called from there.
    pub fn enter<R: Send>(&mut self, calls: impl FnOnce(&mut Self) -> R + Send) -> R {
        match *self {
            Self::Rayon { inside: true } => rayon::scope(|_| calls(self)),
            Self::Spindle { threads, .. } => spindle::with_lock(threads, || calls(self)),
            #[cfg(feature = "forte")]
            Self::Forte(pool) => pool.with_worker(|_| calls(self)),
            _ => calls(self),
        }
    }

    /// Runs each of the kernel's items once.
    ///
    /// # Safety
    ///
    /// The kernel's pointers are good, and nothing else uses what it writes.
    #[inline]
    pub unsafe fn run<K: Kernel>(&mut self, kernel: K) {
        let items = kernel.items();
        // SAFETY: the caller vouches for the pointers, and a pool hands out each index once.
        let item = move |index| unsafe { kernel.item(index) };
        match self {
            Self::Serial => run_range(item, 0..items),
            Self::Forkpool(_) => forkpool::parallelize_1d(items, item),
            Self::Pthreadpool(pool) => pool.parallelize_1d(items, item),
            // SAFETY: the same contract as this function's.
            Self::Native(runtime) => unsafe { runtime.run(kernel) },
            Self::Rayon { .. } => {
                use rayon::prelude::*;
                (0..items).into_par_iter().for_each(item);
            }
            Self::Spindle {
                threads,
                schedule: Schedule::Static,
            } => {
                let jobs = items.min(*threads);
                spindle::for_each_raw(jobs, move |job| {
                    run_range(item, items * job / jobs..items * (job + 1) / jobs);
                });
            }
            Self::Spindle { .. } => spindle::for_each_raw(items, item),
            Self::ForkUnion(pool, Schedule::Static) => {
                fork_union::for_slices(pool, items, move |first, len| {
                    run_range(item, first.task_index..first.task_index + len);
                });
            }
            Self::ForkUnion(pool, Schedule::Dynamic) => {
                fork_union::for_n_dynamic(pool, items, move |prong| item(prong.task_index));
            }
            Self::Paralight(pool) => {
                use paralight::prelude::*;
                (0..items)
                    .into_par_iter()
                    .with_thread_pool(pool)
                    .for_each(item);
            }
            _ => unreachable!("this pool has only a join"),
        }
    }

    /// Like [`Self::run`], with a task function that no other site has. The remaining pools keep no
    /// record of a loop's code, and share one copy: that only favours them, and shortens the build.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline]
    pub unsafe fn run_site<K: Kernel, const SITE: usize>(&mut self, Site(kernel): Site<K, SITE>) {
        let items = kernel.items();
        // SAFETY: as in `run`. The `asm!` has no instruction, and stops the copies being merged.
        let item = move |index| unsafe {
            asm!("/* site {} */", const SITE, options(nomem, nostack, preserves_flags));
            kernel.item(index);
        };
        match self {
            Self::Serial => run_range(item, 0..items),
            Self::Forkpool(_) => forkpool::parallelize_1d(items, item),
            Self::Pthreadpool(pool) => pool.parallelize_1d(items, item),
            // SAFETY: the same contract as this function's.
            _ => unsafe { self.run_out_of_line(kernel) },
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline(never)]
    unsafe fn run_out_of_line<K: Kernel>(&mut self, kernel: K) {
        // SAFETY: the same contract as this function's.
        unsafe { self.run(kernel) }
    }
}

/// Takes the task by value, so that its stores cannot alias what it captured.
#[inline]
fn run_range(item: impl Fn(usize), range: Range<usize>) {
    for index in range {
        item(index);
    }
}
