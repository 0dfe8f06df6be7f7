//! One sample of the row `decode`: the next token, from the SmolLM2-135M in the file `MODEL`.

mod llama;
mod weights;

use harness::clock::{self, WARM_UP};
use harness::Request;
use llama::Llama;
use std::error::Error;
use std::path::PathBuf;

/// "The capital of France is".
const PROMPT: [u32; 5] = [504, 3575, 282, 4649, 314];
/// " Paris".
const ANSWER: u32 = 7042;

fn main() -> Result<(), Box<dyn Error>> {
    let request = Request::from_arguments().ok_or("use benches/models/run")?;
    let path = PathBuf::from(std::env::var_os("MODEL").ok_or("MODEL is not set")?);
    let mut model = Llama::new(weights::load(&path)?)?;
    let mut logits = Vec::new();
    for (position, token) in PROMPT.into_iter().enumerate() {
        logits = model.forward(token, position)?;
    }
    if likeliest(&logits) != Some(ANSWER) {
        return Err("the model does not know the capital of France".into());
    }

    request.answer(|| {
        // Every call decodes at the same position, so that all of them do the same work.
        let sample = clock::back_to_back(WARM_UP, request.span, || {
            logits = model.forward(ANSWER, PROMPT.len()).expect("the model runs");
            std::hint::black_box(likeliest(&logits));
        });
        request.report_output(Vec::from_iter(logits.iter().map(|logit| logit.to_bits())));
        Ok(sample)
    });
    Ok(())
}

fn likeliest(logits: &[f32]) -> Option<u32> {
    let best = (0..).zip(logits).max_by(|a, b| a.1.total_cmp(b.1));
    best.map(|(token, _)| token)
}
