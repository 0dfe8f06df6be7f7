//! `par_bridge` over rows, with sums kept for each thread in a `ThreadLocal`.

use imagequant::RGBA;

const SIDE: usize = 128;

fn main() {
    // With few colours, the order of its floating-point sums cannot change the picture.
    let coarse = |pixel: &[u8]| RGBA::new(pixel[0] & 0x60, pixel[1] & 0xc0, pixel[2] & 0xc0, 255);
    let pixels = Vec::from_iter(corpus::picture(SIDE).chunks(4).map(coarse));
    corpus::run(|| {
        let settings = imagequant::new();
        let mut image = settings.new_image(&pixels[..], SIDE, SIDE, 0.0).unwrap();
        let mut quantized = settings.quantize(&mut image).unwrap();
        quantized.set_dithering_level(0.0).unwrap();
        let (palette, indices) = quantized.remapped(&mut image).unwrap();
        Vec::from_iter(indices.into_iter().map(|index| palette[usize::from(index)]))
    });
}
