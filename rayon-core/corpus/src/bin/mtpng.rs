//! In one item of a loop, spawns a job for each strip and blocks on a channel.

use mtpng::encoder::{Encoder, Options};

const SIDE: u32 = 192;

fn encode(picture: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut header = mtpng::Header::new();
    header.set_size(SIDE, SIDE)?;
    header.set_color(mtpng::ColorType::TruecolorAlpha, 8)?;
    let mut options = Options::new();
    options.set_chunk_size(32 << 10)?;
    let mut encoder = Encoder::new(Vec::new(), &options);
    encoder.write_header(&header)?;
    encoder.write_image_rows(picture)?;
    encoder.finish()
}

fn main() {
    let picture = corpus::picture(SIDE as usize);
    let encode_in = |item| corpus::in_one_item(item, || encode(&picture).unwrap());
    corpus::run(|| [0, 31, 32, 47, 62, 63].map(encode_in));
}
