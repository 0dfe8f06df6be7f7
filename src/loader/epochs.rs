//! The loader, and one pass over its dataset.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use super::dataset::{Dataset, DatasetError};
use super::dispatch::{Dispatcher, WorkerSpec};
use super::error::LoadError;
use super::fetcher::{attempt, Fetcher};
use super::memory::MemoryBudget;
use super::order::{self, Sampler};
use super::protocol::{BatchError, BatchPlan, BatchTask};
use super::settings::LoaderSettings;
use crate::fork::{ForkLocal, Generation};
use crate::process::{Declaration, Decoder};

type Build<B> = Box<dyn Fn(Decoder) -> Result<Dataset<B>, DatasetError> + Send>;

/// The functions that give batches of type `B`, in the caller or from a worker.
pub(super) struct BatchFns<B> {
    /// Builds the dataset here, from its argument.
    pub(super) build: Build<B>,
    /// Reads what a worker sent.
    pub(super) decode: Box<dyn Fn(Decoder) -> Result<B, BatchError> + Send>,
}

/// Loads batches of type `B`, an epoch at a time. See the [module](super) for an example.
///
/// Dropping it ends its workers. In a forked child it leaves the parent's workers alone, and starts
/// its own.
pub struct Loader<B> {
    spec: Arc<WorkerSpec>,
    batch_fns: BatchFns<B>,
    sampler: Option<Sampler>,
    len: Option<usize>,
    backend: ForkLocal<Backend<B>>,
    /// Outlives the workers, as the batches that they made may.
    budget: ForkLocal<Arc<MemoryBudget>>,
    /// Whether the backend is as `start` left it: ready for epoch 0.
    is_unused: bool,
}

enum Backend<B> {
    Caller(Fetcher<B>),
    Workers(Dispatcher),
}

impl<B> Loader<B> {
    pub(super) fn start(
        function: &'static Declaration,
        argument: Vec<u8>,
        settings: LoaderSettings,
        batch_fns: BatchFns<B>,
        sampler: Option<Sampler>,
    ) -> Result<Self, LoadError> {
        let mut loader = Self {
            spec: Arc::new(WorkerSpec {
                function,
                argument,
                settings,
            }),
            batch_fns,
            sampler,
            len: None,
            backend: ForkLocal::new(),
            budget: ForkLocal::new(),
            is_unused: true,
        };
        let backend;
        (backend, loader.len) = if loader.spec.settings.workers == 0 {
            loader.build_here(0)?
        } else {
            let mut dispatcher = loader.new_dispatcher();
            let len = dispatcher.await_length()?;
            (Backend::Workers(dispatcher), len)
        };
        loader.backend.get_or_init(|| backend);
        if loader.len.is_none() {
            loader.spec.settings.check_for_stream()?;
        }
        Ok(loader)
    }

    /// The number of samples in the dataset, or `None` for a stream.
    pub fn sample_count(&self) -> Option<usize> {
        self.len
    }

    /// The number of batches in an epoch, or `None` for a stream or with a batch sampler.
    pub fn batch_count(&self) -> Option<usize> {
        let len = self.len.filter(|_| self.sampler.is_none())?;
        Some(self.spec.settings.batch_count(len))
    }

    /// Begins epoch number `epoch`, and has the workers start on its first batches.
    ///
    /// The number chooses the shuffle order and the seeds, so the same one gives the same batches.
    pub fn epoch(&mut self, epoch: u64) -> Epoch<'_, B> {
        self.resume(epoch, 0)
    }

    /// Begins an epoch at its batch number `batch`, with what [`epoch`](Self::epoch) would give from
    /// there on, in order.
    ///
    /// An indexed dataset is not asked for the earlier batches. A stream's are made and dropped.
    pub fn resume(&mut self, epoch: u64, batch: usize) -> Epoch<'_, B> {
        let (plan, state) = match self.begin(epoch, batch) {
            Ok(plan) => (plan, EpochState::Running),
            Err(error) => (None, EpochState::Failed(error)),
        };
        Epoch {
            first: if plan.is_some() { 0 } else { batch },
            loader: self,
            generation: Generation::current(),
            plan,
            pulled: 0,
            state,
        }
    }

    fn begin(&mut self, epoch: u64, first: usize) -> Result<Option<BatchPlan>, LoadError> {
        let settings = &self.spec.settings;
        let mut plan = match (self.len, &mut self.sampler) {
            (None, _) => None,
            (Some(len), Some(sampler)) => Some(order::sampled(sampler(len, epoch), first)),
            (Some(len), None) => Some(order::plan(settings, len, settings.seeds(epoch), first)?),
        };

        // The dataset that `start` built serves epoch 0 only, as it may have used that epoch's seed.
        let is_fresh = std::mem::take(&mut self.is_unused) && epoch == 0;
        let kept = (self.backend.take()).filter(|_| is_fresh || settings.persistent);
        let backend = match kept {
            Some(backend) => backend,
            None if settings.workers > 0 => Backend::Workers(self.new_dispatcher()),
            None => {
                let (backend, len) = self.build_here(epoch)?;
                LoadError::check_length(None, self.len, len)?;
                backend
            }
        };
        match self.backend.get_mut_or_init(|| backend) {
            Backend::Caller(fetcher) => _ = fetcher.enter(epoch),
            Backend::Workers(dispatcher) => dispatcher.begin(epoch, first, self.len, &mut plan),
        }
        Ok(plan)
    }

    fn new_dispatcher(&self) -> Dispatcher {
        let settings = &self.spec.settings;
        let budget = self.budget.get_or_init(|| {
            Arc::new(MemoryBudget::new(
                settings.shared_memory,
                settings.budget,
                settings.workers,
            ))
        });
        Dispatcher::new(self.spec.clone(), budget.clone())
    }

    fn build_here(&self, epoch: u64) -> Result<(Backend<B>, Option<usize>), LoadError> {
        let argument = Decoder::new(self.spec.argument.clone());
        let mut dataset = attempt(|| (self.batch_fns.build)(argument))
            .map_err(|error| LoadError::from_batch_error(error, None, None))?;
        dataset.hooks.clear();
        let len = dataset.source.len();
        let fetcher = Fetcher::new(Ok(dataset), self.spec.settings.config(0, epoch));
        Ok((Backend::Caller(fetcher), len))
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Loader"))
            .field("function", self.spec.function)
            .field("len", &self.len)
            .field("settings", &self.spec.settings)
            .finish_non_exhaustive()
    }
}

/// The batches of one epoch. Each kind of [`LoadError`] says whether the epoch goes on after it.
///
/// Dropping it halfway discards the batches in flight, and waits for none of them.
#[must_use = "an epoch gives its batches only when it is iterated"]
pub struct Epoch<'a, B> {
    loader: &'a mut Loader<B>,
    generation: Generation,
    /// `None` for a stream.
    plan: Option<BatchPlan>,
    /// How many batches, and errors in their place, have come.
    pulled: usize,
    /// How many of them to drop.
    first: usize,
    state: EpochState,
}

#[derive(Debug)]
enum EpochState {
    Running,
    Failed(LoadError),
    Over,
}

impl<B> Epoch<'_, B> {
    /// The outer error ends the epoch, and the inner one takes a batch's place.
    fn pull(&mut self) -> Result<Option<Result<B, LoadError>>, LoadError> {
        let backend = (self.loader.backend.get_mut()).ok_or(LoadError::Forked)?;
        let (worker, number, batch) = match backend {
            Backend::Workers(dispatcher) => {
                let Some(delivery) = dispatcher.next(&mut self.plan)? else {
                    return Ok(None);
                };
                let batch = delivery.batch.and_then(&self.loader.batch_fns.decode);
                (Some(delivery.worker), delivery.number, batch)
            }
            Backend::Caller(fetcher) => {
                let is_first = self.pulled == 0;
                let Some((number, task)) = BatchTask::next(&mut self.plan, is_first) else {
                    return Ok(None);
                };
                let Some(batch) = fetcher.reply(&task).transpose() else {
                    return Ok(None);
                };
                (None, number, batch)
            }
        };
        let number = number.or(Some(self.pulled));
        self.pulled += 1;
        Ok(Some(batch.map_err(|error| {
            LoadError::from_batch_error(error, worker, number)
        })))
    }

    fn end(&mut self) {
        self.state = EpochState::Over;
        if self.generation != Generation::current() {
            // The plan may hold the parent's sampler, which a forked child must not drop.
            return std::mem::forget(self.plan.take());
        }
        self.plan = None;
        if !self.loader.spec.settings.persistent {
            self.loader.backend.take();
        } else if let Some(Backend::Workers(dispatcher)) = self.loader.backend.get_mut() {
            dispatcher.abandon();
        }
    }
}

impl<B> Iterator for Epoch<'_, B> {
    type Item = Result<B, LoadError>;

    fn next(&mut self) -> Option<Self::Item> {
        while matches!(self.state, EpochState::Running) {
            match self.pull() {
                Ok(Some(_)) if self.pulled <= self.first => {}
                Ok(Some(batch)) => return Some(batch),
                Ok(None) => break,
                Err(error) => self.state = EpochState::Failed(error),
            }
        }
        let state = std::mem::replace(&mut self.state, EpochState::Over);
        self.end();
        match state {
            EpochState::Failed(error) => Some(Err(error)),
            EpochState::Running | EpochState::Over => None,
        }
    }
}

impl<B> FusedIterator for Epoch<'_, B> {}

impl<B> Drop for Epoch<'_, B> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<B> fmt::Debug for Epoch<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Epoch"))
            .field("loader", &self.loader)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
