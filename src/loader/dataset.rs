//! What a loader loads from.

use std::fmt;

use bytemuck::Pod;

use super::info::WorkerInfo;
use super::memory::{Array, ArrayMut};

/// Any error of a dataset. Its text, with that of its sources, reaches the consumer.
pub type DatasetError = Box<dyn std::error::Error + Send + Sync>;

type DatasetResult<T> = Result<T, DatasetError>;
type Fetch<B> = Box<dyn FnMut(&[Key]) -> DatasetResult<B> + Send>;
type StartHook = Box<dyn FnOnce(WorkerInfo) -> DatasetResult<()> + Send>;

/// Which sample to get, and the seed for its random choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(super) index: usize,
    pub(super) seed: u64,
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

    /// Adds the index to an error, as a shuffled batch's number does not tell it.
    fn annotate(self, error: &DatasetError) -> DatasetError {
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
///     let share = (worker.id()..1000).step_by(worker.count() as usize);
///     Ok(share.map(|number| Ok(2 * number)))
/// });
/// ```
#[must_use]
pub struct Dataset<B> {
    pub(super) source: DatasetKind<B>,
    pub(super) hooks: Vec<StartHook>,
}

pub(super) enum DatasetKind<B> {
    Indexed(usize, Fetch<B>),
    /// Gives `None` once it is drained.
    Stream(Box<dyn FnMut(StreamRequest) -> DatasetResult<Option<B>> + Send>),
}

/// A request for a stream's next batch.
pub(super) struct StreamRequest {
    /// Set at the start of an epoch.
    pub(super) open: Option<WorkerInfo>,
    pub(super) size: usize,
    pub(super) drop_last: bool,
}

impl<S: 'static> Dataset<Vec<S>> {
    /// `len` samples, any of which `get` can make. If it fails, so does the sample's batch.
    pub fn indexed(
        len: usize,
        mut get: impl FnMut(Key) -> Result<S, DatasetError> + Send + 'static,
    ) -> Self {
        Self::in_batches(len, move |keys| {
            let sample = |&key| get(key).map_err(|error| key.annotate(&error));
            keys.iter().map(sample).collect()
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
        let (mut rest, mut samples) = (None, Vec::new());
        Self::from_source(DatasetKind::Stream(Box::new(move |pull| {
            if let Some(worker) = pull.open {
                (rest, samples) = (None, Vec::new());
                rest = Some(open(worker)?.into_iter());
            }
            while samples.len() < pull.size {
                // Taken out, so that an iterator that ends or panics is not asked again.
                let Some(mut items) = rest.take() else { break };
                let Some(item) = items.next() else { break };
                rest = Some(items);
                samples.push(item?);
            }
            let least = if pull.drop_last { pull.size } else { 1 };
            Ok(Some(std::mem::take(&mut samples)).filter(|batch| batch.len() >= least))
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
        Self::in_batches(len, move |keys| {
            let (mut rows, mut labels) = (None, Vec::with_capacity(keys.len()));
            for &key in keys {
                let (row, label) = get(key).map_err(|error| key.annotate(&error))?;
                let row = row.as_ref();
                let found = row.len();
                let (rows, width) = rows.get_or_insert_with(|| {
                    (
                        ArrayMut::for_overwrite(found.saturating_mul(keys.len())),
                        found,
                    )
                });
                if found != *width {
                    let reason =
                        format!("it has {found} values, and the batch's first has {width}");
                    return Err(key.annotate(&reason.into()));
                }
                copy_row(row, &mut rows[labels.len() * found..][..found]);
                labels.push(label);
            }
            let rows = rows.map_or_else(|| ArrayMut::zeroed(0), |(rows, _)| rows);
            Ok((rows.freeze(), labels))
        })
    }
}

impl<B: 'static> Dataset<B> {
    /// `len` samples, of which `get` makes a whole batch at a time. This is the way to decode
    /// straight into an [`ArrayMut`].
    pub fn in_batches(
        len: usize,
        get: impl FnMut(&[Key]) -> Result<B, DatasetError> + Send + 'static,
    ) -> Self {
        Self::from_source(DatasetKind::Indexed(len, Box::new(get)))
    }

    fn from_source(source: DatasetKind<B>) -> Self {
        let hooks = Vec::new();
        Self { source, hooks }
    }

    /// Passes each batch through `collate`, in the worker.
    pub fn collate<C: 'static>(
        self,
        mut collate: impl FnMut(B) -> Result<C, DatasetError> + Send + 'static,
    ) -> Dataset<C> {
        let source = match self.source {
            DatasetKind::Indexed(len, mut get) => {
                DatasetKind::Indexed(len, Box::new(move |keys| collate(get(keys)?)))
            }
            DatasetKind::Stream(mut next) => DatasetKind::Stream(Box::new(move |pull| {
                next(pull)?.map(&mut collate).transpose()
            })),
        };
        let hooks = self.hooks;
        Dataset { source, hooks }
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
        (f.debug_struct("Dataset").field("len", &self.source.len())).finish_non_exhaustive()
    }
}

/// Copies in pieces, for which glibc does not use `rep movsb`. On AMD processors that is several
/// times slower at some distances between the two rows, and each row of a batch may be at one.
fn copy_row<T: Pod>(from: &[T], to: &mut [T]) {
    let piece = (2048 / size_of::<T>()).max(1);
    for (from, to) in from.chunks(piece).zip(to.chunks_mut(piece)) {
        to.copy_from_slice(from);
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
