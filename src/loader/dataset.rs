//! What a loader loads from.

use std::fmt;

use bytemuck::Pod;

use super::failure::{DatasetError, DatasetResult};
use super::info::WorkerInfo;
use super::key::Key;
use super::memory::Array;
use super::protocol::DatasetShape;
use super::skip::SkipList;
use super::stack::stack;
use super::stream::{StreamReader, StreamRequest};

pub(super) type Fetch<B> = Box<dyn FnMut(&[Key], &mut SkipList) -> DatasetResult<B> + Send>;
/// Gives `None` once the stream is drained.
type Pull<B> = Box<dyn FnMut(StreamRequest, &mut SkipList) -> DatasetResult<Option<B>> + Send>;
type StartHook = Box<dyn FnOnce(WorkerInfo) -> DatasetResult<()> + Send>;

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
    Stream { next: Pull<B>, can_seek: bool },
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
            skips.check_not_all(keys.len())?;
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
        Self::from_stream(move |worker, _| open(worker), false)
    }

    /// A [`stream`](Self::stream) that resumes without making its earlier samples again.
    ///
    /// `open` is also given a number of items, and must leave out that many from the start of the
    /// worker's share. If the share has no more, it gives an empty iterator.
    ///
    /// So that the loader can tell that number, each batch takes a fixed number of items, good or
    /// bad, as an indexed dataset's does. An `Err` item fails its batch, or makes it shorter in a
    /// loader that [skips bad samples](super::LoaderBuilder::skip_bad_samples).
    ///
    /// ```
    /// use forkpool::loader::Dataset;
    ///
    /// let rows = Dataset::seekable_stream(|worker, done| {
    ///     let (first, step) = (worker.global_id(), worker.global_count());
    ///     Ok((first + done * step..1_000_000).step_by(step).map(Ok))
    /// });
    /// ```
    ///
    /// With several workers it seeks only from a [`checkpoint`](super::Batches::checkpoint). A bare
    /// batch number does not tell whose shares had ended, so the earlier batches are then made and
    /// dropped.
    pub fn seekable_stream<I>(
        open: impl FnMut(WorkerInfo, usize) -> Result<I, DatasetError> + Send + 'static,
    ) -> Self
    where
        S: Send,
        I: IntoIterator<Item = Result<S, DatasetError>>,
        I::IntoIter: Send + 'static,
    {
        Self::from_stream(open, true)
    }

    fn from_stream<I>(
        mut open: impl FnMut(WorkerInfo, usize) -> DatasetResult<I> + Send + 'static,
        can_seek: bool,
    ) -> Self
    where
        S: Send,
        I: IntoIterator<Item = DatasetResult<S>>,
        I::IntoIter: Send + 'static,
    {
        let mut reader = StreamReader::default();
        let next: Pull<Vec<S>> = Box::new(move |request, skips| {
            let StreamRequest::Next {
                opening,
                size,
                drop_last,
            } = request
            else {
                return Ok(reader.close());
            };
            if let Some((worker, done)) = opening {
                reader.open(open(worker, done)?.into_iter());
            }
            if can_seek {
                reader.next_items(size, drop_last, skips)
            } else {
                reader.next_samples(size, drop_last, skips)
            }
        });
        Self::from_kind(DatasetKind::Stream { next, can_seek })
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
            DatasetKind::Stream { mut next, can_seek } => DatasetKind::Stream {
                next: Box::new(move |pull, skips| next(pull, skips)?.map(&mut collate).transpose()),
                can_seek,
            },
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
    pub(super) fn shape(&self) -> DatasetShape {
        let (len, can_seek) = match *self {
            Self::Indexed(len, _) => (Some(len), false),
            Self::Stream { can_seek, .. } => (None, can_seek),
        };
        DatasetShape { len, can_seek }
    }
}

impl<B> fmt::Debug for Dataset<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("len", &self.kind.shape().len)
            .finish_non_exhaustive()
    }
}
