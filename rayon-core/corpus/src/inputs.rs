//! Inputs that are the same in every run, and need no download.

/// Distinct numbers in no order.
pub fn numbers(count: u64) -> Vec<u64> {
    let scatter = |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    (0..count).map(scatter).collect()
}

/// The rows of an opaque, square picture, with a byte each for red, green, blue and alpha.
pub fn picture(side: usize) -> Vec<u8> {
    let pixel = |index| {
        let (x, y) = (index % side, index / side);
        [x as u8, (3 * y) as u8, ((x * y) >> 4) as u8, 255]
    };
    (0..side * side).flat_map(pixel).collect()
}
