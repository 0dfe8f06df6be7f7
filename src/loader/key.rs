//! What a dataset is told about the sample that it is to make.

use std::hash::{Hash, Hasher};

use super::failure::{describe, DatasetError};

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
