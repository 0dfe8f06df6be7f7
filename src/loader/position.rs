//! A place in a loader's batches, what it was counted in, and its text.
//!
//! Users store that text. A later release may write another version, but must read this one.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::{FromStr, SplitWhitespace};

use super::seeds::digest;

const NAME: &str = "forkpool-position";
const VERSION: u32 = 1;
/// About three times the longest text that is written.
const MAX_TEXT: usize = 1024;

/// A place in a loader's sequence of batches.
///
/// One from [`checkpoint`](super::Batches::checkpoint) knows what its batches were counted in, so
/// resuming from it loses no sample, or is refused with a [`Setting`](super::LoadError::Setting)
/// error that names the cause. Store it as text: one line of ASCII, which every later release reads.
///
/// ```
/// use forkpool::loader::Position;
///
/// let stored = Position::new(3, 0).to_string();
/// assert_eq!(stored.parse(), Ok(Position::new(3, 0)));
/// assert!(stored[..30].parse::<Position>().is_err());
/// ```
///
/// Positions are compared and hashed by their two numbers alone.
///
/// # What may change on resuming
///
/// At the start of an epoch, anything. Within one:
///
/// | Dataset | Must stay the same |
/// |---|---|
/// | Indexed | The length and `shuffle`, and the seed of a shuffle. |
/// | With a batch sampler | The length, the number of ranks, and the batches that the sampler gives up to there. |
/// | A stream | The seed, the numbers of ranks and of workers, `batch_size`, `drop_last`, whether bad samples are skipped, and whether it is seekable. With several workers both runs must be `in_order`. |
///
/// With another number of ranks or batch size, the samples that are left are dealt out anew, in the
/// same order. The last batch may then be short, and `shard_remainder` and `drop_last` act on what is
/// left as they do on a whole epoch. The batches are numbered as the new loader would number them,
/// rounded down, and their [draw seeds](super::Key::draw_seed) follow those numbers.
///
/// # Ranks
///
/// Take the position when all ranks have had the same number of batches. Any rank's then serves them
/// all, unless they may have drifted apart: because they are not `in_order`, one has left out a whole
/// batch of bad samples under [`Exact`](super::ShardRemainder::Exact), or a worker of a seekable stream
/// has run out. Such a position resumes only the rank that it came from, among as many ranks. A
/// seekable stream whose own worker had run out repeats some samples from another rank's position.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub(super) epoch: u64,
    pub(super) batch: usize,
    /// `None` in a bare position.
    pub(super) basis: Option<Basis>,
}

/// Where a loader's samples come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BatchSource {
    Indexed,
    Shuffled,
    Sampler,
    Stream,
    SeekableStream,
}

/// What a position's batches were counted in.
#[derive(Clone, Copy, Debug)]
pub(super) struct Basis {
    pub(super) source: BatchSource,
    /// Zero for a stream.
    pub(super) len: usize,
    pub(super) seed: u64,
    pub(super) world: usize,
    /// At least 1, since the caller stands in for a lone worker.
    pub(super) workers: usize,
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
    pub(super) skips_bad_samples: bool,
    pub(super) in_order: bool,
    /// The one rank for which the position holds, if the ranks may have drifted apart.
    pub(super) rank: Option<usize>,
    /// What the batch number does not tell.
    ///
    /// | Source | Meaning |
    /// |---|---|
    /// | `Indexed`, `Shuffled` | How many samples of the order come before batch 0, after a change of ranks or batch size. |
    /// | `Sampler` | The digest of the batches so far. |
    /// | `SeekableStream` | How many turns the workers have had, with those of drained ones. Zero if that is not known. |
    pub(super) offset: u64,
}

impl Position {
    /// The place before batch number `batch` of `epoch`.
    ///
    /// It is *bare*: any loader takes it as a count of its own batches, and checks nothing.
    pub fn new(epoch: u64, batch: usize) -> Self {
        let basis = None;
        Self {
            epoch,
            batch,
            basis,
        }
    }

    /// The epoch's number.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The number of the epoch's first batch that is yet to come.
    pub fn batch(&self) -> usize {
        self.batch
    }

    pub(super) fn offset(&self) -> u64 {
        self.basis.map_or(0, |basis| basis.offset)
    }

    fn numbers(&self) -> (u64, usize) {
        (self.epoch, self.batch)
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.numbers() == other.numbers()
    }
}

impl Eq for Position {}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers().cmp(&other.numbers())
    }
}

impl Hash for Position {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.numbers().hash(state);
    }
}

impl BatchSource {
    const ALL: [Self; 5] = [
        Self::Indexed,
        Self::Shuffled,
        Self::Sampler,
        Self::Stream,
        Self::SeekableStream,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Indexed => "indexed",
            Self::Shuffled => "shuffled",
            Self::Sampler => "batch_sampler",
            Self::Stream => "stream",
            Self::SeekableStream => "seekable_stream",
        }
    }
}

impl Position {
    /// The text, less its check.
    fn fields(&self) -> String {
        let numbers = format!(
            "{NAME} version={VERSION} epoch={} batch={}",
            self.epoch, self.batch
        );
        let Some(Basis {
            source,
            len,
            seed,
            world,
            workers,
            batch_size,
            drop_last,
            skips_bad_samples,
            in_order,
            rank,
            offset,
        }) = self.basis
        else {
            return numbers + " source=any";
        };
        let source = source.name();
        let rank = rank.map_or("any".into(), |rank| rank.to_string());
        format!(
            "{numbers} source={source} len={len} seed={seed} world={world} workers={workers} \
             batch_size={batch_size} drop_last={drop_last} skip_bad_samples={skips_bad_samples} \
             in_order={in_order} rank={rank} offset={offset}"
        )
    }
}

/// A damaged number would resume at a wrong place in silence, so the text ends with this.
fn check_of(fields: &str) -> String {
    format!("{:08x}", digest(0, fields.bytes().map(u64::from)) >> 32)
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.fields();
        write!(f, "{fields} check={}", check_of(&fields))
    }
}

/// White space around and between the fields is ignored, and so is a byte order mark.
impl FromStr for Position {
    type Err = ParsePositionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > MAX_TEXT {
            return refuse(format!("it is longer than {MAX_TEXT} bytes"));
        }
        let mut fields = TextFields(text.trim_start_matches('\u{feff}').split_whitespace());
        match fields.0.next() {
            Some(NAME) => {}
            Some(other) => return refuse(format!("it starts with {other:?}, and not {NAME:?}")),
            None => return refuse("it is empty".into()),
        }
        let version: u32 = fields.parse("version")?;
        if version != VERSION {
            return refuse(format!(
                "it has version {version}, and this release reads only version {VERSION}"
            ));
        }
        let position = Self {
            epoch: fields.parse("epoch")?,
            batch: fields.parse("batch")?,
            basis: fields.basis()?,
        };
        if fields.parse::<String>("check")? != check_of(&position.fields()) {
            return refuse("its `check` does not match, so it was changed or cut short".into());
        }
        match fields.0.next() {
            Some(extra) => refuse(format!("{extra:?} follows its end")),
            None => Ok(position),
        }
    }
}

/// The `name=value` pairs that are yet to be read.
struct TextFields<'a>(SplitWhitespace<'a>);

impl TextFields<'_> {
    fn read<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ParsePositionError> {
        let Some(field) = self.0.next() else {
            return refuse(format!("it ends before `{name}`"));
        };
        match field.split_once('=') {
            Some((found, value)) if found == name => {
                read(value).map_or_else(|| refuse(format!("`{name}` cannot be {value:?}")), Ok)
            }
            _ => refuse(format!("it has {field:?} in the place of `{name}`")),
        }
    }

    fn parse<T: FromStr>(&mut self, name: &str) -> Result<T, ParsePositionError> {
        self.read(name, |value| value.parse().ok())
    }

    /// Like [`Self::read`], with `None` for the value `any`.
    fn read_or_any<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, ParsePositionError> {
        self.read(name, |value| match value {
            "any" => Some(None),
            _ => read(value).map(Some),
        })
    }

    fn basis(&mut self) -> Result<Option<Basis>, ParsePositionError> {
        let named = |name: &str| BatchSource::ALL.into_iter().find(|it| it.name() == name);
        let Some(source) = self.read_or_any("source", named)? else {
            return Ok(None);
        };
        Ok(Some(Basis {
            source,
            len: self.parse("len")?,
            seed: self.parse("seed")?,
            world: self.parse("world")?,
            workers: self.parse("workers")?,
            batch_size: self.parse("batch_size")?,
            drop_last: self.parse("drop_last")?,
            skips_bad_samples: self.parse("skip_bad_samples")?,
            in_order: self.parse("in_order")?,
            rank: self.read_or_any("rank", |rank| rank.parse().ok())?,
            offset: self.parse("offset")?,
        }))
    }
}

/// A text is not that of a [`Position`]. Its `Display` says why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParsePositionError {
    reason: String,
}

fn refuse<T>(reason: String) -> Result<T, ParsePositionError> {
    Err(ParsePositionError { reason })
}

impl fmt::Display for ParsePositionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the text is not a loader's position: {}", self.reason)
    }
}

impl std::error::Error for ParsePositionError {}
