//! A radix sort that builds a pool for each call, and spawns recursively into scopes.

use voracious_radix_sort::peeka_sort;

fn main() {
    corpus::run(|| {
        let mut numbers = corpus::numbers(300_000);
        peeka_sort(&mut numbers, 8, 20_000, rayon::current_num_threads());
        numbers
    });
}
