//! The loader itself: what lasts from one epoch to the next.

use std::fmt;
use std::sync::Arc;

use super::dataset::Dataset;
use super::dispatch::{BatchDispatcher, WorkerSpec};
use super::error::LoadError;
use super::failure::{attempt, BatchError, DatasetError};
use super::fetcher::Fetcher;
use super::memory::MemoryBudget;
use super::order::{EpochPlan, Sampler};
use super::position::Position;
use super::protocol::DatasetShape;
use super::skip::SkippedSample;
use crate::fork::ForkLocal;
use crate::process::Decoder;

type Build<B> = Box<dyn Fn(Decoder) -> Result<Dataset<B>, DatasetError> + Send>;

/// The functions that give batches of type `B`, in the caller or from a worker.
pub(super) struct BatchFns<B> {
    /// Builds the dataset here, from its argument.
    pub(super) build: Build<B>,
    /// Reads what a worker sent.
    pub(super) decode: Box<dyn Fn(Decoder) -> Result<B, BatchError> + Send>,
}

/// The user's functions that run in the caller.
#[derive(Default)]
pub(super) struct CallerFns {
    pub(super) sampler: Option<Sampler>,
    pub(super) report_skipped: Option<Box<dyn FnMut(SkippedSample) + Send>>,
}

/// Loads batches of type `B`, an epoch at a time. See the [module](super) for an example.
///
/// Dropping it ends its workers. In a forked child it leaves the parent's workers alone, and starts
/// its own.
///
/// # Its workers' life
///
/// - They end with this process, however it ends, and leave no file behind. One that is idle when the
///   loader ends it gets 2 s to drop its dataset.
/// - One that dies idle between epochs is replaced with a warning, whatever
///   [`retries`](super::LoaderBuilder::retries) is. After an error, the next epoch replaces those that
///   are gone.
/// - Dropping an epoch halfway kills the busy ones. Persistent ones live on: when the next epoch
///   begins they get 2 s to finish what is then discarded, or are replaced.
///
/// # While the consumer is busy
///
/// The loader has no thread in this process. It sees a death, and passes on logs and standard error,
/// only while you wait for a batch. Meanwhile each worker makes its `prefetch` batches, whatever it
/// prints, logs or sends. What its socket and pipe have no room for waits in a memfd, which outlives a
/// crash, and whose memory is freed as it is read.
///
/// A worker waits, and loses nothing, once 32 MiB of its log records or of its standard error are
/// unread. Where a part of a file cannot be freed, requests and replies have that limit too.
///
/// Each worker takes four descriptors here. One that starts when half of ours are in use, or without
/// `memfd_create`, takes three, and has only its socket and pipe.
pub struct Loader<B> {
    pub(super) spec: Arc<WorkerSpec>,
    pub(super) batch_fns: BatchFns<B>,
    pub(super) caller_fns: CallerFns,
    shape: DatasetShape,
    pub(super) backend: ForkLocal<Backend<B>>,
    /// Workers that are not persistent, and were started early for the next epoch.
    next_workers: ForkLocal<BatchDispatcher>,
    /// Outlives the workers, as the batches that they made may.
    budget: ForkLocal<Arc<MemoryBudget>>,
    /// Whether the backend is as `start` left it: ready for epoch 0.
    is_unused: bool,
}

/// Where the dataset runs.
pub(super) enum Backend<B> {
    /// With the rest of the epoch's plan.
    Caller(Fetcher<B>, Box<EpochPlan>),
    Workers(Box<BatchDispatcher>),
}

impl<B> Loader<B> {
    pub(super) fn start(
        spec: WorkerSpec,
        batch_fns: BatchFns<B>,
        caller_fns: CallerFns,
    ) -> Result<Self, LoadError> {
        let mut loader = Self {
            spec: Arc::new(spec),
            batch_fns,
            caller_fns,
            shape: DatasetShape::default(),
            backend: ForkLocal::new(),
            next_workers: ForkLocal::new(),
            budget: ForkLocal::new(),
            is_unused: true,
        };
        let backend;
        (backend, loader.shape) = if loader.spec.settings.workers == 0 {
            loader.build_here(0)?
        } else {
            let mut dispatcher = loader.new_dispatcher();
            let shape = dispatcher.await_shape()?;
            (Backend::Workers(Box::new(dispatcher)), shape)
        };
        loader.backend.get_or_init(|| backend);
        if loader.shape.len.is_none() {
            loader.spec.settings.check_for_stream()?;
        }
        Ok(loader)
    }

    /// The number of samples in the dataset, for all ranks together, or `None` for a stream.
    pub fn sample_count(&self) -> Option<usize> {
        self.shape.len
    }

    /// The number of batches that this rank gets in an epoch, or `None` for a stream or with a
    /// batch sampler.
    pub fn batch_count(&self) -> Option<usize> {
        let len = self
            .shape
            .len
            .filter(|_| self.caller_fns.sampler.is_none())?;
        Some(self.spec.settings.batch_count(len))
    }

    /// Begins an epoch at `position`, and forgets any earlier one. It returns that position as
    /// this loader counts it.
    pub(super) fn begin(&mut self, position: Position) -> Result<Position, LoadError> {
        let plan = self.plan(position)?;
        let (start, epoch) = (plan.start, position.epoch);
        let settings = &self.spec.settings;
        // The dataset that `start` built serves epoch 0 only, as it may have used that epoch's seed.
        let is_fresh = std::mem::take(&mut self.is_unused) && epoch == 0;
        let kept = (self.backend.take()).filter(|_| is_fresh || settings.persistent);
        let backend = match kept {
            Some(backend) => backend,
            None if settings.workers > 0 => Backend::Workers(Box::new(self.new_dispatcher())),
            None => {
                let (backend, shape) = self.build_here(epoch)?;
                LoadError::check_length(None, self.shape.len, shape.len)?;
                backend
            }
        };
        match self.backend.get_mut_or_init(|| backend) {
            Backend::Caller(_, rest) => **rest = plan,
            Backend::Workers(dispatcher) => dispatcher.begin(plan),
        }
        Ok(start)
    }

    /// Whether an epoch has ever been begun.
    pub(super) fn has_begun(&self) -> bool {
        !self.is_unused
    }

    /// Has the workers start on `epoch` once the current one has nothing more for them. Call it
    /// after each batch, with what the last call returned: whether `epoch` has been given to them.
    pub(super) fn prefetch_epoch(&mut self, epoch: u64, is_given: bool) -> bool {
        let Some(Backend::Workers(dispatcher)) = self.backend.get_mut() else {
            return is_given;
        };
        if self.shape.len.is_none() {
            // The end of a stream shows only in a reply, which is not otherwise read this early.
            dispatcher.poll_events();
        }
        if is_given || !dispatcher.has_requested_all() {
            return is_given;
        }
        // An error of the plan comes again, in its place, when the epoch begins.
        if self.spec.settings.persistent {
            if let (Ok(plan), Some(Backend::Workers(dispatcher))) =
                (self.plan(Position::new(epoch, 0)), self.backend.get_mut())
            {
                dispatcher.queue_epoch(plan);
            }
            return true;
        }
        // The next workers must not take what one of these still needs to start.
        if dispatcher.is_launching() {
            return false;
        }
        // If they do not fit, they may once the old ones are gone. The plan comes second, so that
        // a batch sampler is called once for each epoch.
        let mut next = self.new_dispatcher();
        if let Some(Ok(plan)) = next
            .start_early(epoch)
            .then(|| self.plan(Position::new(epoch, 0)))
        {
            next.begin(plan);
            self.next_workers.get_or_init(|| next);
        }
        true
    }

    /// Begins the epoch after one that ran to its end, with whatever has been prefetched of it.
    pub(super) fn begin_next(&mut self, epoch: u64) -> Result<Position, LoadError> {
        if let Some(mut next) = self.next_workers.take() {
            next.poll_events();
            let start = next.start();
            self.backend
                .get_or_init(|| Backend::Workers(Box::new(next)));
            return Ok(start);
        }
        if let Some(Backend::Workers(dispatcher)) = self.backend.get_mut() {
            if dispatcher.begin_queued_epoch() {
                return Ok(dispatcher.start());
            }
        }
        self.begin(Position::new(epoch, 0))
    }

    /// Ends an epoch all of whose batches have been delivered.
    pub(super) fn finish_epoch(&mut self) {
        if !self.spec.settings.persistent {
            self.backend.take();
        }
    }

    /// Ends an epoch at any point, and discards what has been prefetched.
    pub(super) fn abandon_epoch(&mut self) {
        self.next_workers.take();
        self.finish_epoch();
        match self.backend.get_mut() {
            Some(Backend::Caller(_, plan)) => **plan = EpochPlan::default(),
            Some(Backend::Workers(dispatcher)) => dispatcher.abandon(),
            None => {}
        }
    }

    fn plan(&mut self, position: Position) -> Result<EpochPlan, LoadError> {
        let sampler = self.caller_fns.sampler.as_mut();
        EpochPlan::new(position, &self.spec.settings, self.shape, sampler)
    }

    fn new_dispatcher(&self) -> BatchDispatcher {
        let settings = &self.spec.settings;
        let budget = self.budget.get_or_init(|| {
            Arc::new(MemoryBudget::new(
                settings.shared_memory,
                settings.budget,
                settings.workers,
            ))
        });
        BatchDispatcher::new(self.spec.clone(), budget.clone(), self.shape.len)
    }

    fn build_here(&self, epoch: u64) -> Result<(Backend<B>, DatasetShape), LoadError> {
        let mut dataset = attempt(|| (self.batch_fns.build)(self.spec.argument.to_decoder()?))
            .map_err(|error| LoadError::from_batch_error(error, None, None))?;
        dataset.hooks.clear();
        let shape = dataset.kind.shape();
        let fetcher = Fetcher::new(Ok(dataset), self.spec.settings.config(0, epoch));
        Ok((Backend::Caller(fetcher, Box::default()), shape))
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Loader"))
            .field("function", self.spec.function)
            .field("len", &self.shape.len)
            .field("settings", &self.spec.settings)
            .finish_non_exhaustive()
    }
}
