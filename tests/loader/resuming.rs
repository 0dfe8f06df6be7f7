//! A stored position resumes with no sample lost, or is refused with the cause.

use std::collections::HashSet;
use std::path::PathBuf;

use forkpool::loader::{Dataset, DatasetError, LoadError, Loader, LoaderBuilder};
use forkpool::loader::{Position, ShardRemainder};

use crate::datasets::*;
use crate::processes::Note;
use crate::support::{isolated, Random};

forkpool::dataset_fn! {
    /// Worker `w` has the rows from `1000 × w`. Each that is made leaves a mark.
    fn rows(lens: Vec<usize>, bad: Vec<usize>, made: PathBuf) -> Result<Dataset<Vec<usize>>, DatasetError> {
        Ok(Dataset::seekable_stream(move |worker, done| {
            let (id, bad, made) = (worker.id() as usize, bad.clone(), made.clone());
            Ok((done..lens[id]).map(move |row| {
                mark(&made);
                let row = 1000 * id + row;
                if bad.contains(&row) { Err("a bad row".into()) } else { Ok(row) }
            }))
        }))
    }
}

/// The position after `count` batches from `start`, as it comes back from a file.
fn after<B>(builder: LoaderBuilder<B>, start: Position, count: usize) -> Position {
    let mut batches = builder.build().unwrap().into_batches(start, 9);
    assert_eq!(all(batches.by_ref().take(count)).len(), count);
    stored(batches.checkpoint())
}

fn stored(position: Position) -> Position {
    format!("{position}\n").parse().unwrap()
}

fn rest(builder: LoaderBuilder<Vec<Sample>>, start: Position) -> Vec<Vec<usize>> {
    indices(
        builder
            .build()
            .unwrap()
            .into_batches(start, start.epoch() + 1),
    )
}

#[track_caller]
fn assert_refused<B>(builder: LoaderBuilder<B>, start: Position, cause: &str) {
    let mut batches = builder.build().unwrap().into_batches(start, 9);
    let Some(Err(LoadError::Setting { reason, .. })) = batches.next() else {
        panic!("it was not refused for: {cause}");
    };
    assert!(reason.contains(cause), "{reason}");
    assert!(batches.next().is_none());
    assert_eq!(batches.checkpoint().to_string(), start.to_string());
    batches.seek(Position::new(start.epoch(), 0));
    assert!(batches.next().unwrap().is_ok());
}

const START: fn() -> Position = Position::default;

/// Users have these in their checkpoints, so each must be read for ever.
const STORED: [&str; 4] = [
    "forkpool-position version=1 epoch=3 batch=14 source=any check=72e224d1",
    "forkpool-position version=1 epoch=0 batch=1 source=shuffled len=10 seed=0 world=1 workers=1 \
     batch_size=4 drop_last=false skip_bad_samples=false in_order=true rank=any offset=3 \
     check=a8a0d307",
    "forkpool-position version=1 epoch=2 batch=2 source=batch_sampler len=6 seed=0 world=1 \
     workers=1 batch_size=1 drop_last=false skip_bad_samples=false in_order=true rank=any \
     offset=17830011640571174870 check=19be38d9",
    "forkpool-position version=1 epoch=0 batch=3 source=seekable_stream len=0 seed=0 world=1 \
     workers=2 batch_size=1 drop_last=false skip_bad_samples=false in_order=true rank=any \
     offset=4 check=71df28ad",
];

isolated! {
    fn an_indexed_epoch_is_exact_through_any_changes_of_ranks_and_batch_size() {
        let mut random = Random::new(11);
        for round in 0..300 {
            let len = 1 + random.below(120);
            let base = || plain(len).shuffle(round % 4 > 0).seed(round).shard_remainder(ShardRemainder::Exact);
            let order = rest(base(), START()).concat();
            let (mut seen, mut position) = (Vec::new(), START());
            for leg in (0..4).rev() {
                let (world, size) = (1 + random.below(5), 1 + random.below(7));
                let steps = if leg == 0 { usize::MAX } else { random.below(4) };
                let start = position;
                for rank in (0..world).rev() {
                    let builder = base().shard(rank, world).batch_size(size).workers(usize::from(round < 5) * (leg + 1));
                    let mut batches = builder.build().unwrap().into_batches(start, 1);
                    seen.extend(indices(batches.by_ref().take(steps)).concat());
                    position = stored(batches.checkpoint());
                }
                let prefix: HashSet<_> = order[..seen.len()].iter().collect();
                assert_eq!(prefix, seen.iter().collect(), "round {round}");
            }
            assert_eq!(seen.len(), len, "round {round}");
        }
    }

    fn what_is_left_ends_as_a_whole_epoch_would() {
        let position = after(plain(12).batch_size(5), START(), 1);
        let ranks = |remainder, drop_last| [0, 1].map(|rank| {
            let builder = plain(12).batch_size(3).shard(rank, 2).shard_remainder(remainder);
            rest(builder.drop_last(drop_last), position).concat()
        });
        assert_eq!(ranks(ShardRemainder::Wrap, false), [[5, 7, 9, 11], [6, 8, 10, 0]]);
        assert_eq!(ranks(ShardRemainder::Exact, false), [&[5, 7, 9, 11][..], &[6, 8, 10]]);
        assert_eq!(ranks(ShardRemainder::Drop, false), [[5, 7, 9], [6, 8, 10]]);
        assert_eq!(ranks(ShardRemainder::Wrap, true), [[5, 7, 9], [6, 8, 10]]);

        let end = after(plain(12).batch_size(5), START(), 3);
        assert_eq!(rest(plain(12).batch_size(7).drop_last(true), end), [[0; 0]; 0]);
        assert_eq!(rest(plain(12).batch_size(3), Position::new(0, 3)), [[9, 10, 11]]);
    }

    fn another_order_is_refused_but_not_at_an_epochs_start() {
        let base = |len| plain(len).shuffle(true);
        let position = after(base(9), START(), 2);
        assert_refused(base(9).seed(4), position, "`seed` was 0 and is now 4");
        assert_refused(base(10), position, "length was 9 and is now 10");
        assert_refused(plain(9), position, "was shuffled and is now indexed");
        assert_refused(Loader::builder(ranges, &vec![(0, 9)]), position, "is now stream");
        assert_eq!(rest(plain(9).seed(4), after(plain(9), START(), 7)), [[7], [8]]);
        assert_eq!(rest(plain(2), after(base(9), Position::new(1, 0), 0)), [[0], [1]]);
    }

    fn a_sampler_must_give_the_same_batches_to_as_many_ranks() {
        let sampled = |size: usize, rank, world| plain(12).shard(rank, world).batch_sampler(move |len, _| {
            (0..len).step_by(size).map(move |first| (first..first + size).collect())
        });
        let position = after(sampled(2, 0, 2).workers(2), START(), 2);
        assert_eq!(rest(sampled(2, 1, 2), position), [[10, 11]]);
        assert_eq!(rest(sampled(2, 0, 2), after(sampled(2, 1, 2), Position::new(0, 1), 1)), [[8, 9]]);
        assert_refused(sampled(2, 0, 3), position, "ranks");
        assert_refused(sampled(3, 0, 2), position, "gives other batches");
    }

    fn ranks_that_may_have_drifted_apart_resume_only_from_their_own_positions() {
        let as_ready = |rank, world| plain(20).shard(rank, world).workers(2).in_order(false);
        let position = after(as_ready(0, 2), Position::new(0, 3), 0);
        assert_refused(as_ready(1, 2), position, "the rank was 0 and is now 1");
        assert_refused(as_ready(0, 4), position, "ranks");
        // They stay apart for the rest of the epoch.
        let position = after(plain(20).shard(0, 2).batch_size(2), position, 2);
        assert_refused(plain(20).shard(1, 2), position, "drifted");
        assert_eq!(rest(plain(20).shard(0, 2), position).concat(), [14, 16, 18]);
        let alone = after(as_ready(0, 1), Position::new(0, 16), 0);
        assert_eq!(rest(plain(20).shard(1, 2), alone).concat(), [17, 19]);

        let exact = |rank| {
            let builder = with_script(9, &[(0, "fail bad")]).shard(rank, 2).skip_bad_samples(drop);
            builder.shard_remainder(ShardRemainder::Exact)
        };
        assert_refused(exact(1), after(exact(0), START(), 1), "drifted");
    }

    fn a_stream_is_refused_if_its_batches_would_be_others() {
        let base = || Loader::builder(ranges, &vec![(0, 9), (10, 19), (20, 29)]).workers(2);
        let position = after(base(), START(), 3);
        assert_eq!(all(base().prefetch(5).build().unwrap().into_batches(position, 1).take(2)), [[11], [2]]);
        assert_refused(base().workers(3), position, "`workers` was 2 and is now 3");
        assert_refused(base().shard(0, 2), position, "ranks");
        assert_refused(base().batch_size(2), position, "`batch_size`");
        assert_refused(base().drop_last(true), position, "`drop_last`");
        assert_refused(base().skip_bad_samples(drop), position, "`skip_bad_samples`");
        assert_refused(base().seed(1), position, "`seed`");
        assert_refused(base().in_order(false), position, "in_order");
        assert_refused(base(), after(base().in_order(false), START(), 3), "in_order");

        let lone = after(base().workers(1).in_order(false), START(), 8);
        assert_eq!(all(base().workers(0).build().unwrap().into_batches(lone, 1)), [[8]]);
    }

    fn a_seekable_stream_goes_on_where_it_was_and_makes_no_row_again() {
        let mut random = Random::new(7);
        for round in 0..40 {
            let (workers, size, skips) = (random.below(4), 1 + random.below(4), round % 2 == 0);
            let lens: Vec<_> = (0..workers.max(1)).map(|_| random.below(20)).collect();
            let bad: Vec<_> = (0..8).map(|_| 1000 * random.below(lens.len()) + random.below(20)).collect();
            let open = |start, made: &Note| {
                let builder = Loader::builder(rows, &(lens.clone(), bad.clone(), made.0.clone()));
                let builder = if skips { builder.skip_bad_samples(drop) } else { builder };
                builder.workers(workers).batch_size(size).build().unwrap().into_batches(start, 1)
            };
            let whole: Vec<_> = open(START(), &Note::new()).map(Result::ok).collect();
            let (mut found, mut position) = (Vec::new(), START());
            for _ in 0..2 {
                let mut batches = open(position, &Note::new());
                found.extend(batches.by_ref().take(random.below(whole.len() / 2 + 1)).map(Result::ok));
                position = stored(batches.checkpoint());
            }
            let (taken, made) = (found.len(), Note::new());
            let delivered: usize = found.iter().map(|batch| batch.as_ref().map_or(1, Vec::len)).sum();
            found.extend(open(position, &made).map(Result::ok));
            assert_eq!(found, whole, "round {round}");
            assert!(marks(&made.0) + delivered <= lens.iter().sum(), "round {round}");

            let bare = open(Position::new(position.epoch(), position.batch()), &Note::new());
            assert!(bare.map(Result::ok).eq(whole[taken..].iter().cloned()), "round {round}");
        }
    }

    fn a_seekable_stream_serves_another_rank_until_a_worker_runs_out() {
        let made = Note::new();
        let rank = |rank, lens: [usize; 2]| Loader::builder(rows, &(lens.to_vec(), vec![], made.0.clone())).workers(2).shard(rank, 2);
        let early = after(rank(0, [1, 4]), START(), 2);
        assert_eq!(all(rank(1, [3, 2]).build().unwrap().into_batches(early, 1)), [[1], [1001], [2]]);
        assert_refused(rank(1, [3, 2]), after(rank(0, [1, 4]), early, 1), "drifted");
    }

    fn a_bad_row_of_a_seekable_stream_fails_or_shortens_its_batch() {
        let made = Note::new();
        let base = || Loader::builder(rows, &(vec![7], vec![0, 2, 3], made.0.clone())).batch_size(2);
        let batches: Vec<_> = base().build().unwrap().epoch(0).map(Result::ok).collect();
        assert_eq!(batches, [None, None, Some(vec![4, 5]), Some(vec![6])]);
        let mut skipping = base().skip_bad_samples(drop).drop_last(true).build().unwrap();
        assert_eq!(all(skipping.epoch(0)), [&[1][..], &[4, 5]]);
        let before = marks(&made.0);
        assert_eq!(all(skipping.resume(0, 2)), [[4, 5]]);
        assert_eq!(marks(&made.0) - before, 3);
    }

    fn the_text_of_version_1_never_changes() {
        let made = Note::new();
        let shuffled = |size| plain(10).shuffle(true).batch_size(size);
        let sampled = || plain(6).batch_sampler(|_, _| [vec![5, 0], vec![3], vec![1, 2]]);
        let stream = || Loader::builder(rows, &(vec![1, 4], vec![], made.0.clone())).workers(2);
        let written = [
            Position::new(3, 14),
            after(shuffled(4), after(shuffled(3), START(), 1), 1),
            after(sampled(), Position::new(2, 0), 2),
            after(stream(), START(), 3),
        ];
        assert_eq!(written.map(|position| position.to_string()), STORED);

        let read = STORED.map(|text| text.parse::<Position>().unwrap());
        assert_eq!(read, [(3, 14), (0, 1), (2, 2), (0, 3)].map(|(epoch, batch)| Position::new(epoch, batch)));
        assert_eq!(rest(shuffled(2), read[1]), [&[8, 1][..], &[0]]);
        assert_eq!(rest(sampled(), read[2]), [[1, 2]]);
        assert_eq!(all(stream().build().unwrap().into_batches(read[3], 1)), [[1002], [1003]]);
    }
}

#[test]
fn positions_compare_and_hash_by_their_numbers() {
    let (counted, bare) = (STORED[1].parse().unwrap(), Position::new(0, 1));
    assert_eq!(HashSet::from([counted, bare]).len(), 1);
    assert!(Position::new(0, 0) < counted && counted < Position::new(1, 0));
}

#[test]
fn bad_text_is_refused_with_its_cause() {
    let good = STORED[1];
    for (text, cause) in [
        (" \n".into(), "empty"),
        ("3 14".into(), "starts with \"3\""),
        (good.replace("version=1", "version=2"), "version 2"),
        (
            good.replace("batch=1", "batch=-1"),
            "`batch` cannot be \"-1\"",
        ),
        (good.replace("batch=1", "batch=2"), "`check` does not match"),
        (good.replace("shuffled", "sorted"), "`source` cannot be"),
        (good.replace(" len=10", ""), "in the place of `len`"),
        (format!("{good} {good}"), "follows its end"),
        (good.repeat(99), "longer than"),
    ] {
        let error = text.parse::<Position>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    for end in 0..good.len() {
        assert!(good[..end].parse::<Position>().is_err(), "{end}");
    }
    let from_an_editor = format!("\u{feff} {}\r\n", good.replace(' ', "\r\n"));
    assert_eq!(
        from_an_editor.parse::<Position>().unwrap().to_string(),
        good
    );
}
