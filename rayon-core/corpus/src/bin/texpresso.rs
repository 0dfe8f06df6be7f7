//! `par_chunks_mut` over a texture's rows of blocks, in a `no_std` crate.

use texpresso::{Algorithm, Format, Params};

const SIDE: usize = 128;

fn main() {
    corpus::run(|| {
        let params = Params {
            algorithm: Algorithm::RangeFit,
            ..Params::default()
        };
        let mut pixels = corpus::picture(SIDE);
        let mut blocks = vec![0; Format::Bc1.compressed_size(SIDE, SIDE)];
        Format::Bc1.compress(&pixels, SIDE, SIDE, params, &mut blocks);
        Format::Bc1.decompress(&blocks, SIDE, SIDE, &mut pixels);
        (blocks, pixels)
    });
}
