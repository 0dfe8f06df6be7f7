//! One sample of the row `minilm-TOKENS`: the embedding of a text by the ONNX file in `MODEL`.

use harness::clock::{self, WARM_UP};
use harness::Request;
use rten::Model;
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, Tensor};
use std::error::Error;

/// The tokens that start and end a text.
const CLS: i32 = 101;
const SEP: i32 = 102;

fn main() -> Result<(), Box<dyn Error>> {
    let request = Request::from_arguments().ok_or("use benches/models/run")?;
    let tokens: usize = request.row.trim_start_matches("minilm-").parse()?;
    let model = Model::load_file(std::env::var_os("MODEL").ok_or("MODEL is not set")?)?;

    // Which words they are makes no difference to the time.
    let words = (2000..).step_by(37).take(tokens.saturating_sub(2));
    let ids = Vec::from_iter([CLS].into_iter().chain(words).chain([SEP]));
    let shape = [1, ids.len()];
    let inputs = [
        (model.node_id("input_ids")?, NdTensor::from_data(shape, ids)),
        (model.node_id("attention_mask")?, NdTensor::full(shape, 1)),
        (model.node_id("token_type_ids")?, NdTensor::full(shape, 0)),
    ];
    let output = model.node_id("last_hidden_state")?;
    let embed = || -> Tensor<f32> {
        let inputs = inputs.iter().map(|(id, input)| (*id, input.view().into()));
        let outputs = model.run_n(inputs.collect(), [output], None);
        let [states] = outputs.expect("the model runs");
        states.try_into().expect("the states are floats")
    };

    let mut states = embed();
    request.answer(|| {
        let sample = clock::back_to_back(WARM_UP, request.span, || states = embed());
        assert!(states.iter().all(|state| state.is_finite()));
        request.report_output(Vec::from_iter(states.iter().map(|state| state.to_bits())));
        Ok(sample)
    });
    Ok(())
}
