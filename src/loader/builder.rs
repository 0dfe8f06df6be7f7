//! Setting a loader up.

use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

use super::declare::DatasetFn;
use super::dispatch::WorkerSpec;
use super::error::LoadError;
use super::failure::{BatchError, DatasetError};
use super::handle::{BatchFns, CallerFns, Loader};
use super::memory::{DatasetArgument, SharedMemory};
use super::settings::LoaderSettings;
use super::shard::{Shard, ShardRemainder};
use super::skip::SkippedSample;
use crate::process::{Declaration, Decoder, Launcher, MessageError, Wire};

/// The settings of a [`Loader`]. Get one from [`Loader::builder`].
#[must_use]
pub struct LoaderBuilder<B> {
    function: &'static Declaration,
    argument: Result<DatasetArgument, MessageError>,
    batch_fns: BatchFns<B>,
    caller_fns: CallerFns,
    settings: LoaderSettings,
}

impl<B: Wire + 'static> Loader<B> {
    /// Starts to set up a loader whose dataset is `function` of `argument`.
    ///
    /// An [`Array`](super::Array) of 32 KiB or more in the argument is shared with the workers,
    /// read-only. From 256 KiB your own array shares that memory too: its pages move to a sealed memfd,
    /// at the same address, and it then holds one descriptor. Later loaders share that file.
    ///
    /// Each worker decodes its own copy of anything else, from one buffer. If the system refuses a
    /// memfd, each is sent a copy of everything.
    pub fn builder<A: Wire + 'static>(function: DatasetFn<A, B>, argument: &A) -> LoaderBuilder<B> {
        let declared = function();
        let build = declared.build;
        LoaderBuilder {
            function: declared.declaration,
            argument: DatasetArgument::encode(argument),
            batch_fns: BatchFns {
                build: Box::new(move |argument| build(argument.finish()?)),
                decode: Box::new(|body: Decoder| body.finish().map_err(BatchError::Undelivered)),
            },
            caller_fns: CallerFns::default(),
            settings: LoaderSettings::default(),
        }
    }
}

impl<S: 'static> LoaderBuilder<Vec<S>> {
    /// Turns batching off: the loader gives each sample as it is, and not in a `Vec`.
    pub fn unbatched(mut self) -> LoaderBuilder<S> {
        fn only<S>(batch: Vec<S>) -> Result<S, String> {
            let count = batch.len();
            let wrong = |_| format!("an unbatched loader needs one sample at a time, not {count}");
            <[S; 1]>::try_from(batch)
                .map(|[sample]| sample)
                .map_err(wrong)
        }
        let BatchFns { build, decode } = self.batch_fns;
        self.settings.is_unbatched = true;
        LoaderBuilder {
            function: self.function,
            argument: self.argument,
            batch_fns: BatchFns {
                build: Box::new(move |argument| {
                    Ok(build(argument)?.collate(|batch| only(batch).map_err(DatasetError::from)))
                }),
                decode: Box::new(move |body| only(decode(body)?).map_err(BatchError::Failed)),
            },
            caller_fns: self.caller_fns,
            settings: self.settings,
        }
    }
}

impl<B> LoaderBuilder<B> {
    /// The samples in a batch, from 1 to 2²⁸. The default is 1.
    pub fn batch_size(mut self, size: usize) -> Self {
        self.settings.batch_size = Some(size);
        self
    }

    /// Whether an indexed dataset comes in a new order in each epoch. The default is no.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.settings.shuffle = shuffle;
        self
    }

    /// Whether to leave out a short last batch: for a stream, each worker's. The default is no.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.settings.drop_last = drop_last;
        self
    }

    /// Has `sampler` choose the indices of each batch, in place of a batch size, shuffle and
    /// drop-last. It runs in the caller, and is given the dataset's length and the epoch.
    ///
    /// It is called once for each epoch, and by [`into_batches`](Loader::into_batches) while the last
    /// batches of the epoch before are taken. It must give every [rank](Self::shard) the same batches.
    pub fn batch_sampler<I>(
        mut self,
        mut sampler: impl FnMut(usize, u64) -> I + Send + 'static,
    ) -> Self
    where
        I: IntoIterator<Item = Vec<usize>>,
        I::IntoIter: Send + 'static,
    {
        self.caller_fns.sampler = Some(Box::new(move |len, epoch| {
            Box::new(sampler(len, epoch).into_iter())
        }));
        self.settings.has_sampler = true;
        self
    }

    /// Makes this loader rank `rank` of `world`, from 1 to 1,000,000, in a distributed job.
    ///
    /// Give every rank the same [`seed`](Self::seed). They then cut the same order: this rank gets
    /// its samples `rank`, `rank + world`, and so on, and as many batches as each other rank.
    /// A [`batch_sampler`](Self::batch_sampler)'s batches are dealt out in the same way. A stream
    /// takes its own part, by [`WorkerInfo::global_id`](super::WorkerInfo::global_id), and it is
    /// for the stream to give the ranks equal numbers of batches.
    pub fn shard(mut self, rank: usize, world: usize) -> Self {
        self.settings.shard = Shard { rank, world };
        self
    }

    /// What to do when the ranks cannot have equal parts. The default is [`ShardRemainder::Wrap`].
    pub fn shard_remainder(mut self, remainder: ShardRemainder) -> Self {
        self.settings.remainder = remainder;
        self
    }

    /// Leaves a sample that fails or panics out of its batch, and passes it to `report`, in the
    /// caller, before that batch is delivered. By default a bad sample fails its batch.
    ///
    /// A batch with no good sample is left out too, unless other [ranks](Self::shard) count on an
    /// equal number of batches: then an error takes its place.
    ///
    /// | Dataset | What is skipped |
    /// |---|---|
    /// | `indexed` | A sample that fails or panics. |
    /// | `stacked` | That too, and a row whose length is not the commonest of its batch. |
    /// | `in_batches` | If a batch fails, each key that fails alone. The batch is then made again from the rest. |
    /// | A stream | An `Err` item. After 1,000 in a row, the errors are delivered. |
    ///
    /// An error of `collate` is not a sample's.
    ///
    /// # Samples that crash or hang
    ///
    /// With [`retries`](Self::retries) too, a sample that kills its worker or outlasts the
    /// [`timeout`](Self::timeout) is skipped as well. A new worker makes each sample of that batch alone,
    /// through `collate`, with the whole timeout for each. It then makes the batch from the rest.
    ///
    /// A sample is left out once it has failed alone, and has cost more workers than `retries`, or than
    /// 8 if that is less. A batch that fails though none of its samples does is retried as often as
    /// `retries` says, after timeouts at most 8 times, and then ends the epoch.
    ///
    /// The epoch also ends when one worker's samples have been fatal more than 128 times in a row, where
    /// a hang counts as 8. So with `retries(1)` a dataset that always crashes costs each worker 258
    /// starts, and one that always hangs costs each 34 timeouts.
    pub fn skip_bad_samples(mut self, report: impl FnMut(SkippedSample) + Send + 'static) -> Self {
        self.caller_fns.report_skipped = Some(Box::new(report));
        self.settings.skips_bad_samples = true;
        self
    }

    /// The base seed, from which the shuffle order and every other seed follow. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// The number of worker processes, up to 4,096.
    ///
    /// With 0, the default, the dataset runs in the caller, and the settings of workers, timeouts
    /// among them, have no effect.
    ///
    /// The workers share out this process's [`thread_count`](crate::thread_count), with at least one
    /// thread each, through `FORKPOOL_NUM_THREADS`. They also get these variables, unless this process
    /// has them or [`env`](Self::env) sets them:
    ///
    /// | Variable | Value | Why |
    /// |---|---|---|
    /// | `OMP_NUM_THREADS`, `RAYON_NUM_THREADS` | the same share | Other pools do not oversubscribe. |
    /// | `MALLOC_MMAP_THRESHOLD_`, `MALLOC_TRIM_THRESHOLD_` | 32 MiB, 512 MiB | glibc keeps a batch's freed samples for the next. |
    ///
    /// # Shortages
    ///
    /// If the system has no descriptors, processes or memory for all the workers, three quarters of
    /// those that it did start do the work, with a warning. If a worker dies as it starts, or there is
    /// no room to replace one, the others take its batches, and the order holds. Persistent workers
    /// then stay fewer.
    ///
    /// A shortage gives [`LoadError::Start`] only if not even one worker starts alone; or for a stream,
    /// which needs them all.
    pub fn workers(mut self, count: usize) -> Self {
        self.settings.workers = count;
        self
    }

    /// How many batches each worker may be ahead of the consumer, from 1 to 4,096. The default is 2.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = batches;
        self
    }

    /// Whether batches arrive in order, which is the default, or each as soon as it is ready.
    ///
    /// In order, batch `n` of an indexed dataset is made by worker `n % workers`, unless the system has
    /// no room for them all. Streams take turns, and a drained one leaves the rotation: workers that
    /// yield `2..6` and `6..9` give 2, 6, 3, 7, 4, 8, 5. Out of order, a quick worker makes more batches.
    pub fn in_order(mut self, in_order: bool) -> Self {
        self.settings.in_order = in_order;
        self
    }

    /// Whether the workers and their datasets live on from one epoch to the next. The default is no.
    ///
    /// A persistent worker builds its dataset as of the epoch in which it starts, so read
    /// [`worker_info`](super::worker_info) when you draw, and not only then.
    pub fn persistent_workers(mut self, persistent: bool) -> Self {
        self.settings.persistent = persistent;
        self
    }

    /// Replaces a worker that dies, and asks the new one for its batches. A batch on which workers
    /// die is tried again up to this many times. The default is 0. It is for indexed datasets only.
    ///
    /// No batch is lost or repeated, and each replacement is logged as a warning. With
    /// [`skip_bad_samples`](Self::skip_bad_samples) too, a sample that keeps killing workers is left out.
    /// Only then is a batch tried again after a timeout.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = retries;
        self
    }

    /// The longest wait for a batch. The default is no limit.
    ///
    /// These do not count: a worker's start, up to 30 s for it to drop a batch or a stream's
    /// iterator, and time for which this process is stopped.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// The longest wait for each of the two steps of a worker's start: for the process, by default
    /// 30 s, and for the dataset function and the hooks, by default the [`timeout`](Self::timeout).
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.settings.start_timeout = Some(timeout);
        self.settings.process.start_timeout = timeout;
        self
    }

    /// How the large arrays of a batch travel. The default is [`SharedMemory::Reused`].
    pub fn shared_memory(mut self, mode: SharedMemory) -> Self {
        self.settings.shared_memory = mode;
        self
    }

    /// The most bytes of shared memory, of which each worker gets an equal part. Arrays that the
    /// consumer keeps count, and those that do not fit go through the socket.
    ///
    /// The default is half of the machine's memory, and at most 1 GiB in a 32-bit process. The size of
    /// `/dev/shm` does not matter. In a container, set it below the memory limit: past that, the kernel
    /// kills a process instead of refusing.
    pub fn shared_memory_budget(mut self, bytes: u64) -> Self {
        self.settings.budget = Some(bytes);
        self
    }

    /// Starts workers with this command, and not by running this program again.
    pub fn launcher(mut self, launcher: Launcher) -> Self {
        self.settings.process.launcher = Some(launcher);
        self
    }

    /// Sets an environment variable in the workers.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let variable = (name.as_ref().into(), value.as_ref().into());
        self.settings.process.environment.push(variable);
        self
    }

    /// Starts the workers, and waits until the first has built its dataset.
    ///
    /// # Errors
    ///
    /// [`LoadError::Setting`] for a bad setting, or whatever kept the first worker from building
    /// its dataset.
    ///
    /// A batch sampler does not go with a batch size, shuffle or drop-last; nor `unbatched` with a batch
    /// size, drop-last or a sampler; nor a stream with shuffle, a sampler or retries. A timeout cannot
    /// be 0.
    ///
    /// If the dataset function fails in a later worker, its error takes the place of each of that
    /// worker's batches in that epoch.
    pub fn build(self) -> Result<Loader<B>, LoadError> {
        self.settings.check()?;
        let argument = (self.argument).map_err(|error| {
            LoadError::from_batch_error(BatchError::Undelivered(error), None, None)
        })?;
        if self.settings.workers > 0 {
            argument.share();
        }
        let spec = WorkerSpec {
            function: self.function,
            argument,
            settings: self.settings,
        };
        Loader::start(spec, self.batch_fns, self.caller_fns)
    }
}

impl<B> fmt::Debug for LoaderBuilder<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("LoaderBuilder"))
            .field("function", self.function)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
