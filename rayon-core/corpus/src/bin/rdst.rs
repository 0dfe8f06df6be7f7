//! A radix sort that recurses through `par_bridge`, and sizes its tiles by the thread count.

use rdst::RadixSort;

fn main() {
    corpus::run(|| {
        let mut numbers = corpus::numbers(300_000);
        numbers.radix_sort_unstable();
        numbers
    });
}
