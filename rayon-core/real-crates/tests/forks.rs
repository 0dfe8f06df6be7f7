//! Each crate is used, forked and used again: with equal results, and every thread at work.

#[path = "../../../tests/support/mod.rs"]
mod support;
mod text;

use std::fmt::Debug;
use std::time::Duration;

use rayon::prelude::*;
use support::{in_child, isolated, wait_until};

const THREADS: usize = 4;
/// More than a thread spends looking for work while another does all of it.
const AT_WORK: Duration = Duration::from_millis(20);

/// Fails to compile if the patch is not in effect.
const _: () = rayon::ThreadPool::FORK_SAFE;

fn thread_cpu_time() -> Duration {
    // SAFETY: zeros are a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Repeats `compute` until each of the pool's threads has spent real time within a single call.
fn every_thread_works<T: PartialEq + Debug>(compute: &impl Fn() -> T, expected: &T) {
    // Thread 0's place is the caller's, so its time is read here and not in the broadcast.
    let times = || {
        let mut times = rayon::broadcast(|_| thread_cpu_time());
        times[0] += thread_cpu_time();
        times
    };
    let mut worked = [false; THREADS];
    wait_until("every thread worked", || {
        let before = times();
        assert!(compute() == *expected, "the result changed");
        for (index, (after, before)) in times().into_iter().zip(before).enumerate() {
            worked[index] |= after - before > AT_WORK;
        }
        worked == [true; THREADS]
    });
}

fn survives_forks<T: PartialEq + Debug>(compute: impl Fn() -> T) {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(THREADS);
    builder.build_global().unwrap();
    let expected = compute();
    in_child(|| {
        every_thread_works(&compute, &expected);
        in_child(|| every_thread_works(&compute, &expected));
    });
    assert!(compute() == expected);
}

isolated! {
    fn ndarray_maps_in_a_child() {
        let input = ndarray::Array2::from_shape_fn((2000, 2000), |(i, j)| (i * j) as f64);
        survives_forks(|| ndarray::Zip::from(&input).par_map_collect(|x| x.sin()));
    }

    fn blake3_hashes_in_a_child() {
        let input = vec![7; 256 << 20];
        survives_forks(|| blake3::Hasher::new().update_rayon(&input).finalize());
    }

    fn image_draws_in_a_child() {
        survives_forks(|| {
            let pixel = |x, y| image::Rgb([x as u8, y as u8, (x ^ y) as u8]);
            let mut picture = image::RgbImage::from_par_fn(1000, 1000, pixel);
            picture.par_pixels_mut().for_each(image::Pixel::invert);
            picture
        });
    }

    fn tokenizers_encodes_in_a_child() {
        let (tokenizer, sentences) = (text::tokenizer(), text::sentences(500));
        survives_forks(|| tokenizer.encode_batch(sentences.clone(), false).unwrap());
    }
}
