//! From a file to normalised pixels.

use std::io::Cursor;
use std::path::Path;

use forkpool::loader::DatasetError;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

/// Every picture is scaled to this many pixels a side.
pub const SIDE: u32 = 64;
/// The mean and deviation of each channel, as is usual for ImageNet.
pub const NORMS: [(f32, f32); 3] = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)];
/// The most bytes in a decoded picture: 700 million pixels of 8-bit colour.
const MAX_BYTES: u64 = 2 << 30;

/// Decodes, turns upright, scales, perhaps mirrors, and normalises a picture. The values come
/// channel first. 16-bit files keep their precision, and alpha is dropped.
pub fn load(file: &Path, mirror: bool) -> Result<Vec<f32>, DatasetError> {
    let bytes = std::fs::read(file)?;
    // The content decides, since many a `.jpg` is a PNG file.
    let format = image::guess_format(&bytes)?;
    if format == ImageFormat::Jpeg && is_cut_short(&bytes) {
        return Err("the JPEG file is cut short".into());
    }
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_BYTES);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;

    let mut picture =
        DynamicImage::from_decoder(decoder)?.resize_exact(SIDE, SIDE, FilterType::Triangle);
    picture.apply_orientation(orientation);
    let pixels = if mirror { picture.fliph() } else { picture }.into_rgb32f();
    let channel = |(channel, (mean, deviation)): (usize, (f32, f32))| {
        (pixels.pixels()).map(move |pixel| (pixel[channel] - mean) / deviation)
    };
    Ok(NORMS.into_iter().enumerate().flat_map(channel).collect())
}

/// Whether a JPEG file lacks its end marker. The decoder would fill the rest with grey, in silence.
fn is_cut_short(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // The segments before the first scan are skipped, as a thumbnail there has an end of its own.
    let mut rest = &jpeg[2..];
    while let [0xff, marker @ ..=0xfe, high, low, ..] = *rest {
        if marker == START_OF_SCAN {
            break;
        }
        let size = 2 + usize::from(u16::from_be_bytes([high, low]));
        rest = rest.get(size..).unwrap_or_default();
    }
    !rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE)
}
