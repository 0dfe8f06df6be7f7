//! The pools, each used as its documentation recommends.
#![allow(unsafe_code)]

mod native;
mod pthreadpool;

use native::Native;
use pthreadpool::Pthreadpool;
use std::arch::asm;
use std::ffi::CStr;
use std::ops::Range;
use std::path::Path;

/// Ends the name of the control column: the subject measured a second time, to estimate the noise.
pub const CONTROL_SUFFIX: &str = " again";

pub const SERIAL: &str = "serial";
/// The serial loop in C++, which checks that a kernel costs the same in both languages. It is
/// shown only when asked for.
pub const SERIAL_CPP: &str = "serial-c++";
/// A plain loop that calls a C task for each item, which is what a short C loop is held against.
pub const SERIAL_C: &str = "serial-c";
pub const FORKPOOL: &str = "forkpool";
/// Our C library, loaded like any other pthreadpool.
pub const FORKPOOL_C: &str = "forkpool-c";
/// The examples' kernels through raw pointers, which shows what the safe forms cost.
pub const FORKPOOL_RAW: &str = "forkpool-raw";
/// Nested loops without `Loop::nested`, so that the inner ones run inline.
pub const FORKPOOL_INLINE: &str = "forkpool-inline";
pub const CHILI: &str = "chili";
pub const FORTE: &str = "forte";
pub const RAYON_INSIDE: &str = "rayon-inside";

const SYSTEM_PTHREADPOOL: &str = "libpthreadpool.so.0";

/// The built-in pools, in the order of the table's columns.
pub const NAMES: [&str; 18] = [
    SERIAL,
    SERIAL_CPP,
    SERIAL_C,
    FORKPOOL,
    FORKPOOL_C,
    FORKPOOL_RAW,
    FORKPOOL_INLINE,
    "pthreadpool",
    "omp-static",
    "omp-dynamic",
    "tbb",
    "rayon",
    RAYON_INSIDE,
    "spindle",
    "fork_union",
    "paralight",
    CHILI,
    FORTE,
];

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

/// The names under which a column's samples are taken. A library that makes its user choose a
/// schedule runs with both, and its column shows the better.
pub fn variants(column: &str) -> Vec<String> {
    let pool = pool_of(column);
    let suffix = &column[pool.len()..];
    match pool {
        "spindle" | "fork_union" | "paralight" => {
            vec![
                format!("{pool}/static{suffix}"),
                format!("{pool}/dynamic{suffix}"),
            ]
        }
        _ => vec![column.into()],
    }
}

/// The pool behind a column, or behind one of its [`variants`].
pub fn pool_of(name: &str) -> &str {
    let name = name.strip_suffix(CONTROL_SUFFIX).unwrap_or(name);
    name.split_once('/').map_or(name, |(pool, _)| pool)
}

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
    Chili(chili::ThreadPool),
    #[cfg(feature = "forte")]
    Forte(&'static forte::ThreadPool),
}

impl Pool {
    /// Starts the pool in the shared library at `path`, or else the built-in one of this name.
    pub fn start(variant: &str, path: Option<&str>, threads: usize) -> Result<Self, String> {
        if let Some(path) = path {
            return Pthreadpool::start(path, threads).map(Self::Pthreadpool);
        }
        let start_rayon = || {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
            builder.build_global().map_err(|error| error.to_string())
        };
        let start_forkpool = |form| {
            forkpool::set_thread_count(threads).map_err(|error| error.to_string())?;
            Ok(Self::Forkpool(form))
        };
        let name = pool_of(variant);
        let schedule = match variant.ends_with("/dynamic") {
            true => Schedule::Dynamic,
            false => Schedule::Static,
        };
        match name {
            SERIAL => Ok(Self::Serial),
            FORKPOOL => start_forkpool(Form::Usual),
            FORKPOOL_RAW => start_forkpool(Form::Raw),
            FORKPOOL_INLINE => start_forkpool(Form::Inline),
            CHILI => Ok(Self::Chili(chili::ThreadPool::with_config(chili::Config {
                thread_count: threads.try_into().ok(),
                ..Default::default()
            }))),
            #[cfg(feature = "forte")]
            FORTE => {
                static POOL: forte::ThreadPool = forte::ThreadPool::new();
                // The caller is the remaining thread.
                POOL.resize_to(threads - 1);
                Ok(Self::Forte(&POOL))
            }
            #[cfg(not(feature = "forte"))]
            FORTE => Err("it needs the feature `forte`".into()),
            FORKPOOL_C => {
                let library = build_folder().join("deps/libpthreadpool.so");
                Self::start(name, Some(&library.to_string_lossy()), threads)
            }
            SERIAL_C => Pthreadpool::without_threads(SYSTEM_PTHREADPOOL).map(Self::Pthreadpool),
            "pthreadpool" => Self::start(name, Some(SYSTEM_PTHREADPOOL), threads),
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

/// The folder in which Cargo built this program.
pub fn build_folder() -> &'static Path {
    let folder = Path::new(env!("OUT_DIR")).ancestors().nth(3);
    folder.expect("OUT_DIR is FOLDER/build/PACKAGE/out")
}

/// Takes the task by value, so that its stores cannot alias what it captured.
#[inline]
fn run_range(item: impl Fn(usize), range: Range<usize>) {
    for index in range {
        item(index);
    }
}
