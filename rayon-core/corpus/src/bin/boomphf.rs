//! Rounds of loops that race on an atomic bit vector, to build a perfect hash.

fn main() {
    let keys = corpus::numbers(20_000);
    corpus::run(|| {
        let table = boomphf::Mphf::new_parallel(1.7, &keys, None);
        Vec::from_iter(keys.iter().map(|key| table.hash(key)))
    });
}
