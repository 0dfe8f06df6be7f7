//! A model's weights, with each matrix quantised to Q8_0.

use candle_core::quantized::{gguf_file, GgmlDType, QTensor};
use candle_core::{safetensors, Device::Cpu, Result};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

pub type Weights = HashMap<String, QTensor>;

/// Quantising takes longer than a sample, so the first process keeps the result for the others.
const QUANTISED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/decode-q8_0.gguf");

pub fn load(safetensors: &Path) -> Result<Weights> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified());
    if modified(QUANTISED.as_ref()).ok() < Some(modified(safetensors)?) {
        quantise(safetensors)?;
    }
    let mut file = BufReader::new(File::open(QUANTISED)?);
    let content = gguf_file::Content::read(&mut file)?;
    let read = |name: &String| Ok((name.clone(), content.tensor(&mut file, name, &Cpu)?));
    content.tensor_infos.keys().map(read).collect()
}

fn quantise(path: &Path) -> Result<()> {
    let mut weights = Weights::new();
    for (name, tensor) in safetensors::load(path, &Cpu)? {
        let format = match tensor.rank() {
            2 => GgmlDType::Q8_0,
            _ => GgmlDType::F32,
        };
        weights.insert(name, QTensor::quantize(&tensor, format)?);
    }
    let tensors = Vec::from_iter(weights.iter().map(|(name, tensor)| (&**name, tensor)));
    let partial = format!("{QUANTISED}.partial");
    gguf_file::write(&mut File::create(&partial)?, &[], &tensors)?;
    Ok(fs::rename(partial, QUANTISED)?)
}
