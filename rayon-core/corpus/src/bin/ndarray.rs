//! An unindexed producer that splits arrays along their axes.

fn main() {
    let input = ndarray::Array2::from_shape_fn((1500, 1500), |(i, j)| (i * j) as f64);
    corpus::run_at_full_width(|| {
        let sines = ndarray::Zip::from(&input).par_map_collect(|x| x.sin().to_bits());
        sines.into_raw_vec_and_offset()
    });
}
