//! A tree of `join`s, from `rayon-core` alone.

fn main() {
    let input = vec![7; 256 << 20];
    corpus::run_at_full_width(|| blake3::Hasher::new().update_rayon(&input).finalize());
}
