//! Matrix products, a convolution and a sort, on the global pool and in a pool of its own.

use candle_core::{Device, Result, Tensor};

/// Small whole numbers, whose sums are exact in any order.
fn tensor(shape: &[usize]) -> Result<Tensor> {
    let numbers = corpus::numbers(shape.iter().product::<usize>() as u64);
    let values = Vec::from_iter(numbers.iter().map(|number| (number % 7) as f32));
    Tensor::from_vec(values, shape, &Device::Cpu)
}

fn layers() -> Result<Vec<u32>> {
    let product = tensor(&[128, 192])?.matmul(&tensor(&[192, 128])?)?;
    let sorted = product.sort_last_dim(true)?.0;
    let features = tensor(&[2, 3, 24, 24])?.conv2d(&tensor(&[4, 3, 3, 3])?, 1, 1, 1, 1)?;
    let mut values = sorted.flatten_all()?.to_vec1::<f32>()?;
    values.extend(features.flatten_all()?.to_vec1::<f32>()?);
    Ok(values.into_iter().map(f32::to_bits).collect())
}

fn main() {
    corpus::run(|| {
        (
            layers().unwrap(),
            candle_core::utils::with_threadpool(layers).unwrap(),
        )
    });
}
