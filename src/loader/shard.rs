//! Which part of an epoch belongs to one rank of a distributed job.
//!
//! Users store checkpoints that rest on these rules. None of them may ever change.

/// What a [sharded](super::LoaderBuilder::shard) loader does when the ranks cannot have equal parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ShardRemainder {
    /// The order starts over, for fewer than `world` samples. All ranks get as many batches.
    #[default]
    Wrap,
    /// The last samples of the order, fewer than `world`, are left out. All ranks get as many
    /// batches.
    Drop,
    /// Each sample comes exactly once, as an evaluation needs. The later ranks may get one sample,
    /// and so one batch, fewer.
    Exact,
}

/// One rank of `world`. A loader that is not sharded is rank 0 of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shard {
    pub(super) rank: usize,
    pub(super) world: usize,
}

impl Shard {
    /// How many of `len` samples this rank gets.
    pub(super) fn len(self, len: usize, remainder: ShardRemainder) -> usize {
        match remainder {
            ShardRemainder::Wrap => len.div_ceil(self.world),
            ShardRemainder::Drop => len / self.world,
            ShardRemainder::Exact => len / self.world + usize::from(self.rank < len % self.world),
        }
    }

    /// Where this rank's sample number `own` lies in the order of all `len` samples, of which the
    /// first `shift` are not dealt out.
    pub(super) fn place(self, own: usize, shift: usize, len: usize) -> usize {
        let row = shift + own * self.world;
        match self.rank.checked_sub(len - row) {
            None => row + self.rank,
            Some(past_the_end) => past_the_end % len,
        }
    }

    /// This rank's part of a sampler's batches, by the same rule as for samples.
    pub(super) fn deal<T: Clone>(
        self,
        items: impl Iterator<Item = T>,
        remainder: ShardRemainder,
    ) -> impl Iterator<Item = T> {
        let mut items = items.fuse();
        // The items to which this rank can wrap round all come before its own first.
        let mut head = Vec::new();
        std::iter::from_fn(move || {
            let (mut own, mut count) = (None, 0);
            for item in items.by_ref().take(self.world) {
                if count == self.rank {
                    own = Some(item);
                } else if head.len() < self.rank {
                    head.push(item);
                }
                count += 1;
            }
            match remainder {
                ShardRemainder::Wrap if own.is_none() && count > 0 => {
                    Some(head[(self.rank - count) % head.len()].clone())
                }
                ShardRemainder::Drop if count < self.world => None,
                _ => own,
            }
        })
    }
}
