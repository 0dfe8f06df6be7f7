//! SmolLM2-135M, which has Llama's architecture, out of candle's own operators. The package
//! `candle-transformers` has it too, but would be compiled again after each change to forkpool.

use crate::weights::Weights;
use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{Context, DType, Device::Cpu, Module, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;
use std::sync::Arc;

const LAYERS: usize = 30;
const HEADS: usize = 9;
/// Each serves three heads of queries.
const KEY_HEADS: usize = 3;
const HEAD_WIDTH: usize = 64;
const ROPE_BASE: f32 = 100_000.0;
const EPSILON: f32 = 1e-5;

pub struct Llama {
    /// A row for each token. It is the last product's matrix too.
    embeddings: Arc<QTensor>,
    layers: Vec<Layer>,
    norm: Tensor,
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    output: QMatMul,
    feed_forward_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
    /// The keys and the values of the tokens so far.
    cache: [Tensor; 2],
}

fn take(weights: &mut Weights, name: &str) -> Result<QTensor> {
    let name = format!("model.{name}.weight");
    weights.remove(&name).context(name)
}

impl Llama {
    pub fn new(mut weights: Weights) -> Result<Self> {
        let layers = (0..LAYERS).map(|index| Layer::new(&mut weights, index));
        Ok(Self {
            layers: layers.collect::<Result<_>>()?,
            embeddings: take(&mut weights, "embed_tokens")?.into(),
            norm: take(&mut weights, "norm")?.dequantize(&Cpu)?,
        })
    }

    /// The logits of the token after this one. Whatever was at `position` or later is forgotten.
    pub fn forward(&mut self, token: u32, position: usize) -> Result<Vec<f32>> {
        let frequency = |index| ROPE_BASE.powf(-(index as f32) / HEAD_WIDTH as f32);
        let angles = (0..HEAD_WIDTH).step_by(2);
        let angles = angles.map(|index| position as f32 * frequency(index));
        let angles = Tensor::from_iter(angles, &Cpu)?.unsqueeze(0)?;
        let rotation = [angles.cos()?, angles.sin()?];

        let mut state = self.embed(token)?;
        for layer in &mut self.layers {
            state = (layer.attend(&state, position, &rotation)? + state)?;
            state = (layer.feed_forward(&state)? + state)?;
        }
        let state = rms_norm(&state, &self.norm, EPSILON)?;
        let logits = QMatMul::from_arc(self.embeddings.clone())?.forward(&state)?;
        logits.flatten_all()?.to_vec1()
    }

    fn embed(&self, token: u32) -> Result<Tensor> {
        let (tokens, width) = self.embeddings.shape().dims2()?;
        let data = self.embeddings.data()?;
        let length = data.len() / tokens;
        let row = &data[token as usize * length..][..length];
        let format = self.embeddings.dtype();
        candle_core::quantized::ggml_file::qtensor_from_ggml(format, row, vec![1, width], &Cpu)?
            .dequantize(&Cpu)
    }
}

impl Layer {
    fn new(weights: &mut Weights, index: usize) -> Result<Self> {
        let mut take = |name| take(weights, &format!("layers.{index}.{name}"));
        let empty = Tensor::zeros((1, KEY_HEADS, 0, HEAD_WIDTH), DType::F32, &Cpu)?;
        Ok(Self {
            attention_norm: take("input_layernorm")?.dequantize(&Cpu)?,
            query: QMatMul::from_qtensor(take("self_attn.q_proj")?)?,
            key: QMatMul::from_qtensor(take("self_attn.k_proj")?)?,
            value: QMatMul::from_qtensor(take("self_attn.v_proj")?)?,
            output: QMatMul::from_qtensor(take("self_attn.o_proj")?)?,
            feed_forward_norm: take("post_attention_layernorm")?.dequantize(&Cpu)?,
            gate: QMatMul::from_qtensor(take("mlp.gate_proj")?)?,
            up: QMatMul::from_qtensor(take("mlp.up_proj")?)?,
            down: QMatMul::from_qtensor(take("mlp.down_proj")?)?,
            cache: [empty.clone(), empty],
        })
    }

    fn attend(
        &mut self,
        state: &Tensor,
        position: usize,
        [cos, sin]: &[Tensor; 2],
    ) -> Result<Tensor> {
        let state = rms_norm(state, &self.attention_norm, EPSILON)?;
        let heads = |matrix: &QMatMul| matrix.forward(&state)?.reshape((1, (), 1, HEAD_WIDTH));
        let query = rope(&heads(&self.query)?, cos, sin)?;
        let new = [rope(&heads(&self.key)?, cos, sin)?, heads(&self.value)?];
        for (cache, new) in self.cache.iter_mut().zip(new) {
            *cache = Tensor::cat(&[cache.narrow(2, 0, position)?, new], 2)?.contiguous()?;
        }
        let [keys, values] = &self.cache;
        let query = query.reshape((1, KEY_HEADS, HEADS / KEY_HEADS, HEAD_WIDTH))?;
        let scores = (query.matmul(&keys.t()?)? / (HEAD_WIDTH as f64).sqrt())?;
        let mixed = softmax_last_dim(&scores)?.matmul(values)?;
        self.output.forward(&mixed.reshape((1, ()))?)
    }

    fn feed_forward(&self, state: &Tensor) -> Result<Tensor> {
        let state = rms_norm(state, &self.feed_forward_norm, EPSILON)?;
        let gated = (self.gate.forward(&state)?.silu()? * self.up.forward(&state)?)?;
        self.down.forward(&gated)
    }
}
