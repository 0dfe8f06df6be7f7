//! Builds a pool for each file, from `rayon-core` alone, and spawns blocks that answer on a channel.

use std::io::Cursor;

use exr::prelude::*;

fn main() {
    corpus::run(|| {
        let pixel = |Vec2(x, y): Vec2<usize>| (x as f32, y as f32, (x ^ y) as f32);
        let channels = SpecificChannels::rgb(pixel);
        let image = Image::from_encoded_channels((128, 256), Encoding::SMALL_LOSSLESS, channels);
        let mut file = Cursor::new(Vec::new());
        image.write().to_buffered(&mut file).unwrap();
        file.set_position(0);
        let reader = read()
            .no_deep_data()
            .largest_resolution_level()
            .all_channels();
        let image = reader
            .first_valid_layer()
            .all_attributes()
            .from_buffered(file)
            .unwrap();
        let channels = image.layer_data.channel_data.list.iter();
        let samples = channels.flat_map(|channel| channel.sample_data.values_as_f32());
        Vec::from_iter(samples.map(f32::to_bits))
    });
}
