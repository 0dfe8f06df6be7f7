//! Iterators that are parallel or serial by a switch, collected into a `Result`.

use corpus::text;

fn main() {
    let (tokenizer, sentences) = (text::tokenizer(), text::sentences(500));
    corpus::run_at_full_width(|| {
        let encodings = tokenizer.encode_batch(sentences.clone(), false).unwrap();
        Vec::from_iter(encodings.iter().map(|encoding| encoding.get_ids().to_vec()))
    });
}
