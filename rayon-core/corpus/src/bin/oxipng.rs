//! In every item of a loop, spawns trials and calls `yield_local` until they have started.

use oxipng::{BitDepth, ColorType, Options, RawImage};
use rayon::prelude::*;

fn optimize(side: u32) -> Vec<u8> {
    let pixels = corpus::picture(side as usize);
    let image = RawImage::new(side, side, ColorType::RGBA, BitDepth::Eight, pixels).unwrap();
    image.create_optimized_png(&Options::default()).unwrap()
}

fn main() {
    corpus::run(|| {
        (
            optimize(48),
            (12..24).into_par_iter().map(optimize).collect::<Vec<_>>(),
        )
    });
}
