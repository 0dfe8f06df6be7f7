//! Calls into two published crates, which use rayon themselves.

#[path = "../../../rayon-core/corpus/src/text.rs"]
mod text;

use crate::rows::Call;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::prelude::*;
use rten_tensor::NdTensor;

/// Multiplies an `m` × `k` matrix by a `k` × `n` one.
pub fn gemm(m: usize, k: usize, n: usize) -> Call {
    let (a, b) = (NdTensor::full([m, k], 1.0), NdTensor::full([k, n], 2.0));
    let mut product = vec![0.0; m * n];
    Box::new(move || {
        let (a, b) = (
            GemmInputA::Unpacked(a.view()),
            GemmInputB::Unpacked(b.view()),
        );
        let executor = GemmExecutor::<f32, f32, f32>::new();
        let outcome = executor.gemm(&mut product, a, b, GemmOptions::default());
        outcome.expect("the shapes agree");
        assert_eq!(product[m * n - 1], 2.0 * k as f32);
    })
}

pub fn encode_batch(count: usize) -> Call {
    let (tokenizer, sentences) = (text::tokenizer(), text::sentences(count));
    Box::new(move || {
        let batch = sentences.iter().map(String::as_str).collect();
        let encodings = tokenizer.encode_batch(batch, false);
        assert_eq!(encodings.expect("the text is valid").len(), count);
    })
}
