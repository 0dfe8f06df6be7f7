//! Encodes a frame's tiles in parallel, inside `install` on a pool for each encoder.

use rav1e::prelude::*;

const SIDE: usize = 128;

fn encode(config: &Config) -> Vec<Vec<u8>> {
    let mut encoder: Context<u8> = config.new_context().unwrap();
    let picture = corpus::picture(SIDE);
    for shift in 0..2 {
        let mut frame = encoder.new_frame();
        frame.planes[0].copy_from_raw_u8(&picture[4 * shift..], SIDE, 1);
        encoder.send_frame(frame).unwrap();
    }
    encoder.flush();
    let mut packets = Vec::new();
    loop {
        match encoder.receive_packet() {
            Ok(packet) => packets.push(packet.data),
            Err(EncoderStatus::Encoded) => {}
            Err(EncoderStatus::LimitReached) => return packets,
            Err(error) => panic!("{error}"),
        }
    }
}

fn main() {
    let mut settings = EncoderConfig::with_speed_preset(10);
    (settings.width, settings.height, settings.tiles) = (SIDE, SIDE, 4);
    let config = Config::new()
        .with_encoder_config(settings)
        .with_threads(rayon::current_num_threads());
    corpus::run(|| encode(&config));
}
