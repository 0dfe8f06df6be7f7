//! What a loader loads from.

use std::fmt;
use std::hash::{Hash, Hasher};

use bytemuck::Pod;

use super::info::WorkerInfo;
use super::memory::Array;
use super::skip::SkipList;
use super::stack::stack;

/// Any error of a dataset. Its text, with that of its sources, reaches the consumer.
pub type DatasetError = Box<dyn std::error::Error + Send + Sync>;

pub(super) type DatasetResult<T> = Result<T, DatasetError>;
type Fetch<B> = Box<dyn FnMut(&[Key], &mut SkipList) -> DatasetResult<B> + Send>;
/// Gives `None` once the stream is drained.
type Pull<B> = Box<dyn FnMut(StreamRequest, &mut SkipList) -> DatasetResult<Option<B>> + Send>;
type StartHook = Box<dyn FnOnce(WorkerInfo) -> DatasetResult<()> + Send>;

/// Which sample to get, and the seed for its random choices.
///
/// Two draws of one sample in an epoch have equal keys, though their draw seeds differ.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub(super) index: usize,
    pub(super) seed: u64,
    pub(super) draw_seed: u64,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        (self.index, self.seed) == (other.index, other.seed)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.index, self.seed).hash(state);
    }
}

impl Key {
    /// The sample's index, which is below the dataset's length.
    pub fn index(&self) -> usize {
        self.index
    }

    /// A seed that depends only on the loader's seed, the epoch and the index. A dataset that draws
    /// from nothing else gives the same batches for any number of workers.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// A seed for this one draw, so that an index that a sampler repeats is augmented anew each
    /// time. It depends on the loader's seed, the epoch, the rank, the batch's number and the
    /// sample's place in it: so it too is the same for any number of workers, and after resuming.
    pub fn draw_seed(&self) -> u64 {
        self.draw_seed
    }

    /// Adds the index to an error, as a shuffled batch's number does not tell it.
    pub(super) fn annotate(self, error: &DatasetError) -> DatasetError {
        format!("sample {}: {}", self.index, describe(error)).into()
    }
}

/// A source of batches of type `B`. Build one inside [`dataset_fn!`](crate::dataset_fn).
///
/// A batch starts as a `Vec` of samples, and [`collate`](Self::collate) makes something else of it.
/// In the end it must be a [`Wire`](crate::invoke::Wire) type, which may hold any number of
/// [`Array`]s.
///
/// ```
/// use forkpool::loader::{Array, Dataset};
///
/// let squares = Dataset::indexed(1000, |key| Ok((key.index() as f32).powi(2)))
///     .collate(|samples| Ok(Array::from(&samples[..])));
///
/// let evens = Dataset::stream(|worker| {
///     let share = (worker.global_id()..1000).step_by(worker.global_count());
///     Ok(share.map(|number| Ok(2 * number)))
/// });
/// ```
#[must_use]
pub struct Dataset<B> {
    pub(super) kind: DatasetKind<B>,
    pub(super) hooks: Vec<StartHook>,
}

pub(super) enum DatasetKind<B> {
    Indexed(usize, Fetch<B>),
    Stream(Pull<B>),
}

pub(super) enum StreamRequest {
    /// Make the next batch.
    Next {
        /// Set at the start of an epoch.
        open: Option<WorkerInfo>,
        size: usize,
        drop_last: bool,
    },
    /// Drop the iterator and any samples that are left. It is a step of its own, so that the
    /// timeout can leave it out.
    Close,
}

impl<S: 'static> Dataset<Vec<S>> {
    /// `len` samples, any of which `get` can make. If it fails, so does the sample's batch, unless
    /// the loader [skips bad samples](super::LoaderBuilder::skip_bad_samples).
    pub fn indexed(
        len: usize,
        mut get: impl FnMut(Key) -> Result<S, DatasetError> + Send + 'static,
    ) -> Self {
        Self::from_fetch(len, move |keys, skips| {
            let mut samples = Vec::with_capacity(keys.len());
            for &key in keys {
                samples.extend(skips.sample(key, || get(key))?);
            }
            skips.check_not_all(keys)?;
            Ok(samples)
        })
    }

    /// The samples of an iterator, which each worker opens anew in each epoch.
    ///
    /// `open` should take the worker's own share of the data. In a loader with no workers it is
    /// told that it is worker 0 of 1.
    ///
    /// An `Err` item reaches the consumer, and the stream goes on with no sample lost. A panic, or
    /// an error of `open`, ends that worker's stream for the epoch.
    pub fn stream<I>(
        mut open: impl FnMut(WorkerInfo) -> Result<I, DatasetError> + Send + 'static,
    ) -> Self
    where
        S: Send,
        I: IntoIterator<Item = Result<S, DatasetError>>,
        I::IntoIter: Send + 'static,
    {
        let (mut rest, mut samples, mut has_ended) = (None, Vec::new(), true);
        Self::from_kind(DatasetKind::Stream(Box::new(move |request, skips| {
            let StreamRequest::Next {
                open: worker,
                size,
                drop_last,
            } = request
            else {
                drop((rest.take(), std::mem::take(&mut samples)));
                return Ok(None);
            };
            if let Some(worker) = worker {
                (rest, has_ended) = (Some(open(worker)?.into_iter()), false);
            }
            let mut failures = 0;
            while let Some(items) = rest.as_mut().filter(|_| !has_ended && samples.len() < size) {
                // Set meanwhile, so that an iterator that ends or panics is not asked again.
                has_ended = true;
                let Some(item) = items.next() else { break };
                has_ended = false;
                samples.extend(skips.item(item, &mut failures)?);
            }
            let least = if drop_last { size } else { 1 };
            Ok((samples.len() >= least).then(|| std::mem::take(&mut samples)))
        })))
    }
}

impl<T: Pod, L: 'static> Dataset<(Array<T>, Vec<L>)> {
    /// `len` samples, each a row of values and a label. A batch is its rows, end to end in one
    /// array, and its labels. Rows of unequal length fail their batch.
    ///
    /// Each row is copied while it is still in the cache, so with large rows this is about twice as
    /// fast as [`indexed`](Dataset::indexed) with [`collate`](Self::collate).
    ///
    /// ```
    /// use forkpool::loader::Dataset;
    ///
    /// let digits = Dataset::stacked(60_000, |key| {
    ///     let (pixels, label) = (vec![0.0_f32; 28 * 28], key.index() % 10);
    ///     Ok((pixels, label))
    /// });
    /// ```
    pub fn stacked<R: AsRef<[T]>>(
        len: usize,
        mut get: impl FnMut(Key) -> Result<(R, L), DatasetError> + Send + 'static,
    ) -> Self {
        Self::from_fetch(len, move |keys, skips| stack(keys, skips, &mut get))
    }
}

impl<B: 'static> Dataset<B> {
    /// `len` samples, of which `get` makes a whole batch at a time. This is the way to decode
    /// straight into an [`ArrayMut`](super::ArrayMut).
    ///
    /// In a loader that [skips bad samples](super::LoaderBuilder::skip_bad_samples), a batch that
    /// fails is tried a key at a time, and then made again from the good keys.
    pub fn in_batches(
        len: usize,
        mut get: impl FnMut(&[Key]) -> Result<B, DatasetError> + Send + 'static,
    ) -> Self {
        Self::from_fetch(len, move |keys, skips| skips.batch(keys, &mut get))
    }

    fn from_fetch(
        len: usize,
        fetch: impl FnMut(&[Key], &mut SkipList) -> DatasetResult<B> + Send + 'static,
    ) -> Self {
        Self::from_kind(DatasetKind::Indexed(len, Box::new(fetch)))
    }

    fn from_kind(kind: DatasetKind<B>) -> Self {
        let hooks = Vec::new();
        Self { kind, hooks }
    }

    /// Passes each batch through `collate`, in the worker.
    pub fn collate<C: 'static>(
        self,
        mut collate: impl FnMut(B) -> Result<C, DatasetError> + Send + 'static,
    ) -> Dataset<C> {
        let kind = match self.kind {
            DatasetKind::Indexed(len, mut get) => {
                DatasetKind::Indexed(len, Box::new(move |keys, skips| collate(get(keys, skips)?)))
            }
            DatasetKind::Stream(mut next) => DatasetKind::Stream(Box::new(move |pull, skips| {
                next(pull, skips)?.map(&mut collate).transpose()
            })),
        };
        let hooks = self.hooks;
        Dataset { kind, hooks }
    }

    /// Adds a hook that each worker process runs once, before its first sample. A loader with no
    /// workers does not run it.
    ///
    /// If it fails, the error takes the place of each batch that the worker is asked for in that
    /// epoch, or of its whole stream.
    pub fn on_worker_start(
        mut self,
        hook: impl FnOnce(WorkerInfo) -> Result<(), DatasetError> + Send + 'static,
    ) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }
}

impl<B> DatasetKind<B> {
    /// `None` for a stream.
    pub(super) fn len(&self) -> Option<usize> {
        match *self {
            Self::Indexed(len, _) => Some(len),
            Self::Stream(_) => None,
        }
    }
}

impl<B> fmt::Debug for Dataset<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Dataset").field("len", &self.kind.len())).finish_non_exhaustive()
    }
}

/// An error's text, and that of each source that it does not already hold.
pub(super) fn describe(error: &DatasetError) -> String {
    /// A faulty `source` may lead in a circle.
    const MAX_SOURCES: usize = 32;
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()).take(MAX_SOURCES) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}
