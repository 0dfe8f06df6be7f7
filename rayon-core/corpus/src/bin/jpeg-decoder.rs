//! An `in_place_scope` whose body parses while its jobs decode, alone and inside a loop.

use rayon::prelude::*;

const SIDE: u16 = 160;

fn main() {
    let (picture, mut file) = (corpus::picture(SIDE.into()), Vec::new());
    let encoder = jpeg_encoder::Encoder::new(&mut file, 90);
    encoder
        .encode(&picture, SIDE, SIDE, jpeg_encoder::ColorType::Rgba)
        .unwrap();
    let decode = |_| jpeg_decoder::Decoder::new(&file[..]).decode().unwrap();
    corpus::run(|| {
        (
            decode(0),
            (0..4).into_par_iter().map(decode).collect::<Vec<_>>(),
        )
    });
}
