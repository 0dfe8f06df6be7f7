//! Indexed iterators over pixels.

use rayon::prelude::*;

fn main() {
    corpus::run_at_full_width(|| {
        let pixel = |x, y| image::Rgb([x as u8, y as u8, (x ^ y) as u8]);
        let mut picture = image::RgbImage::from_par_fn(2000, 2000, pixel);
        picture.par_pixels_mut().for_each(image::Pixel::invert);
        picture.into_raw()
    });
}
