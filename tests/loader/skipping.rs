//! Bad samples that are left out of their batch, and reported.

use std::sync::mpsc::{channel, Receiver};

use forkpool::loader::{Array, Dataset, DatasetError, LoadError, Loader, LoaderBuilder};
use forkpool::loader::{ShardRemainder, SkippedSample};

use crate::datasets::*;
use crate::support::isolated;

forkpool::dataset_fn! {
    /// Each row is as wide as `widths` says. A width of 0 is an error.
    fn rows(widths: Vec<usize>) -> Result<Dataset<(Array<u32>, Vec<usize>)>, DatasetError> {
        Ok(Dataset::stacked(widths.len(), move |key| match widths[key.index()] {
            0 => Err("no pixels".into()),
            width => Ok((vec![key.index() as u32; width], key.index())),
        }))
    }

    fn whole_batches(bad: Vec<usize>) -> Result<Dataset<Vec<usize>>, DatasetError> {
        Ok(Dataset::in_batches(9, move |keys| match keys.iter().any(|key| bad.contains(&key.index())) {
            true => Err("a bad file".into()),
            false => Ok(keys.iter().map(|key| key.index()).collect()),
        }))
    }

    fn broken_stream() -> Result<Dataset<Vec<u8>>, DatasetError> {
        Ok(Dataset::stream(|_| Ok(std::iter::repeat_with(|| Err("is a directory".into())))))
    }
}

fn skipping<B>(builder: LoaderBuilder<B>, workers: usize) -> (Loader<B>, Receiver<SkippedSample>) {
    let (sender, reports) = channel();
    let builder = builder.skip_bad_samples(move |sample| sender.send(sample).unwrap());
    (builder.workers(workers).build().unwrap(), reports)
}

fn texts(reports: &Receiver<SkippedSample>) -> Vec<String> {
    reports
        .try_iter()
        .map(|sample| sample.to_string())
        .collect()
}

isolated! {
    fn a_sample_that_fails_or_panics_costs_only_itself() {
        for workers in [0, 2] {
            let builder = with_script(9, &[(1, "fail bad file"), (6, "panic oh no")]);
            let (mut loader, reports) = skipping(builder.batch_size(3), workers);
            let mut epoch = loader.epoch(4);
            assert_eq!(indices(epoch.by_ref().take(1)), [[0, 2]]);
            let first = reports.try_recv().unwrap();
            assert_eq!((first.epoch(), first.index(), first.message()), (4, Some(1), "bad file"));
            assert_eq!(indices(epoch), [&[3, 4, 5][..], &[7, 8]]);
            assert_eq!(texts(&reports), ["sample 6: panicked: oh no"]);
        }
    }

    fn a_batch_with_no_good_sample_is_left_out_unless_other_ranks_count_on_it() {
        for workers in [0, 2] {
            let builder = || with_script(6, &[(2, "fail bad file")]);
            let (mut loader, reports) = skipping(builder().unbatched(), workers);
            assert!(all(loader.epoch(0)).iter().map(|sample| sample.0).eq([0, 1, 3, 4, 5]));
            assert_eq!(texts(&reports), ["sample 2: bad file"]);

            let exact = builder().shard(0, 2).shard_remainder(ShardRemainder::Exact);
            assert_eq!(indices(skipping_all(exact, workers)), [[0], [4]]);
            let items: Vec<_> = skipping_all(builder().shard(0, 2), workers).collect();
            assert!(matches!(items[..], [Ok(_), Err(LoadError::Failed { batch: Some(1), .. }), Ok(_)]));
        }
    }

    fn stacked_rows_close_up_and_the_commonest_width_wins() {
        for workers in [0, 1] {
            let widths = vec![LARGE, 0, LARGE, 1, 1, 2, 0, 2];
            let (mut loader, reports) = skipping(Loader::builder(rows, &widths).batch_size(4), workers);
            let batches = all(loader.epoch(0));
            assert!(batches[0].0[..] == [[0; LARGE], [2; LARGE]].concat() && batches[0].1 == [0, 2]);
            assert_eq!((&batches[1].0[..], &batches[1].1[..]), (&[5, 5, 7, 7][..], &[5, 7][..]));
            assert_eq!(texts(&reports), [
                "sample 1: no pixels",
                "sample 3: it has 1 values, and the others have 16384",
                "sample 6: no pixels",
                "sample 4: it has 1 values, and the others have 2",
            ]);
        }
    }

    fn a_whole_batch_is_made_again_without_its_bad_keys() {
        for workers in [0, 2] {
            let builder = Loader::builder(whole_batches, &vec![1, 6, 7, 8]).batch_size(3);
            let (mut loader, reports) = skipping(builder, workers);
            assert_eq!(all(loader.epoch(0)), [&[0, 2][..], &[3, 4, 5]]);
            assert!(reports.try_iter().map(|sample| sample.index().unwrap()).eq([1, 6, 7, 8]));
        }
    }

    fn a_stream_passes_over_bad_records_but_not_for_ever() {
        for workers in [0, 1] {
            for (end, batches) in [(103, &[[98, 99], [101, 102]][..]), (101, &[[98, 99]])] {
                let builder = Loader::builder(ranges, &vec![(98, end)]).batch_size(2);
                let (mut loader, reports) = skipping(builder, workers);
                assert_eq!(all(loader.epoch(0)), batches);
                assert_eq!(texts(&reports), ["a bad record"]);
            }
            let (mut loader, reports) = skipping(Loader::builder(broken_stream, &()), workers);
            assert!(matches!(loader.epoch(0).next(), Some(Err(LoadError::Failed { .. }))));
            assert_eq!(texts(&reports).len(), 1000);
        }
    }
}

fn skipping_all<B>(
    builder: LoaderBuilder<B>,
    workers: usize,
) -> std::vec::IntoIter<Result<B, LoadError>> {
    let (mut loader, _reports) = skipping(builder, workers);
    loader.epoch(0).collect::<Vec<_>>().into_iter()
}
