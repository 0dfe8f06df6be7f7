//! The loader, and one pass over its dataset.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use super::crew::{Crew, Recipe};
use super::dataset::{Dataset, DatasetError};
use super::error::LoadError;
use super::memory::Account;
use super::order::{self, Sampler};
use super::protocol::{Fault, Job, Plan};
use super::runner::{attempt, Runner};
use super::settings::Settings;
use crate::fork::{ForkLocal, Generation};
use crate::process::{Declaration, Decoder};

type Build<B> = Box<dyn Fn(Decoder) -> Result<Dataset<B>, DatasetError> + Send>;

/// The two ways to a batch of type `B`.
pub(super) struct Batching<B> {
    /// Builds the dataset here, from its argument.
    pub(super) build: Build<B>,
    /// Reads what a worker sent.
    pub(super) decode: Box<dyn Fn(Decoder) -> Result<B, Fault> + Send>,
}

/// Loads batches of type `B`, an epoch at a time. See the [module](super) for an example.
///
/// Dropping it ends its workers. In a forked child it leaves the parent's workers alone, and starts
/// its own.
pub struct Loader<B> {
    recipe: Arc<Recipe>,
    batching: Batching<B>,
    sampler: Option<Sampler>,
    len: Option<usize>,
    engine: ForkLocal<Engine<B>>,
    /// Outlives the workers, as the batches that they made may.
    account: ForkLocal<Arc<Account>>,
    /// Whether the engine is as `start` left it: ready for epoch 0.
    is_unused: bool,
}

enum Engine<B> {
    Caller(Runner<B>),
    Workers(Crew),
}

impl<B> Loader<B> {
    pub(super) fn start(
        function: &'static Declaration,
        argument: Vec<u8>,
        settings: Settings,
        batching: Batching<B>,
        sampler: Option<Sampler>,
    ) -> Result<Self, LoadError> {
        let mut loader = Self {
            recipe: Arc::new(Recipe {
                function,
                argument,
                settings,
            }),
            batching,
            sampler,
            len: None,
            engine: ForkLocal::new(),
            account: ForkLocal::new(),
            is_unused: true,
        };
        let engine;
        (engine, loader.len) = if loader.recipe.settings.workers == 0 {
            loader.build_here(0)?
        } else {
            let mut crew = loader.new_crew();
            let len = crew.measure()?;
            (Engine::Workers(crew), len)
        };
        loader.engine.get_or_init(|| engine);
        if loader.len.is_none() {
            loader.recipe.settings.check_for_stream()?;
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
        Some(self.recipe.settings.batch_count(len))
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
            Ok(plan) => (plan, State::Running),
            Err(error) => (None, State::Failed(error)),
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

    fn begin(&mut self, epoch: u64, first: usize) -> Result<Option<Plan>, LoadError> {
        let settings = &self.recipe.settings;
        let mut plan = match (self.len, &mut self.sampler) {
            (None, _) => None,
            (Some(len), Some(sampler)) => Some(order::sampled(sampler(len, epoch), first)),
            (Some(len), None) => Some(order::plan(settings, len, settings.seeds(epoch), first)?),
        };

        // A dataset may have drawn on its worker's seed as it was built.
        let is_fresh = std::mem::take(&mut self.is_unused) && epoch == 0;
        let kept = (self.engine.take()).filter(|_| is_fresh || settings.persistent);
        let engine = match kept {
            Some(engine) => engine,
            None if settings.workers > 0 => Engine::Workers(self.new_crew()),
            None => {
                let (engine, len) = self.build_here(epoch)?;
                LoadError::check_length(None, self.len, len)?;
                engine
            }
        };
        match self.engine.get_mut_or_init(|| engine) {
            Engine::Caller(runner) => _ = runner.enter(epoch),
            Engine::Workers(crew) => crew.begin(epoch, first, self.len, &mut plan),
        }
        Ok(plan)
    }

    fn new_crew(&self) -> Crew {
        let settings = &self.recipe.settings;
        let account = self.account.get_or_init(|| {
            Arc::new(Account::new(
                settings.shared_memory,
                settings.budget,
                settings.workers,
            ))
        });
        Crew::new(self.recipe.clone(), account.clone())
    }

    fn build_here(&self, epoch: u64) -> Result<(Engine<B>, Option<usize>), LoadError> {
        let argument = Decoder::new(self.recipe.argument.clone());
        let mut dataset = attempt(|| (self.batching.build)(argument))
            .map_err(|fault| LoadError::from_fault(fault, None, None))?;
        dataset.hooks.clear();
        let len = dataset.source.len();
        let runner = Runner::new(Ok(dataset), self.recipe.settings.brief(0, epoch));
        Ok((Engine::Caller(runner), len))
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Loader"))
            .field("function", self.recipe.function)
            .field("len", &self.len)
            .field("settings", &self.recipe.settings)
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
    plan: Option<Plan>,
    /// How many batches, and errors in their place, have come.
    pulled: usize,
    /// How many of them to drop.
    first: usize,
    state: State,
}

#[derive(Debug)]
enum State {
    Running,
    Failed(LoadError),
    Over,
}

impl<B> Epoch<'_, B> {
    /// The outer error ends the epoch, and the inner one takes a batch's place.
    fn pull(&mut self) -> Result<Option<Result<B, LoadError>>, LoadError> {
        let engine = (self.loader.engine.get_mut()).ok_or(LoadError::Forked)?;
        let (worker, number, batch) = match engine {
            Engine::Workers(crew) => {
                let Some(delivery) = crew.next(&mut self.plan)? else {
                    return Ok(None);
                };
                let batch = delivery.batch.and_then(&self.loader.batching.decode);
                (Some(delivery.worker), delivery.number, batch)
            }
            Engine::Caller(runner) => {
                let is_first = self.pulled == 0;
                let Some((number, job)) = Job::next(&mut self.plan, is_first) else {
                    return Ok(None);
                };
                let Some(batch) = runner.answer(&job).transpose() else {
                    return Ok(None);
                };
                (None, number, batch)
            }
        };
        let number = number.or(Some(self.pulled));
        self.pulled += 1;
        Ok(Some(batch.map_err(|fault| {
            LoadError::from_fault(fault, worker, number)
        })))
    }

    fn end(&mut self) {
        self.state = State::Over;
        if self.generation != Generation::current() {
            // The user's sampler is of the parent too.
            return std::mem::forget(self.plan.take());
        }
        self.plan = None;
        if !self.loader.recipe.settings.persistent {
            self.loader.engine.take();
        } else if let Some(Engine::Workers(crew)) = self.loader.engine.get_mut() {
            crew.abandon();
        }
    }
}

impl<B> Iterator for Epoch<'_, B> {
    type Item = Result<B, LoadError>;

    fn next(&mut self) -> Option<Self::Item> {
        while matches!(self.state, State::Running) {
            match self.pull() {
                Ok(Some(_)) if self.pulled <= self.first => {}
                Ok(Some(batch)) => return Some(batch),
                Ok(None) => break,
                Err(error) => self.state = State::Failed(error),
            }
        }
        let state = std::mem::replace(&mut self.state, State::Over);
        self.end();
        match state {
            State::Failed(error) => Some(Err(error)),
            State::Running | State::Over => None,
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
