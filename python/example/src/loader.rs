//! A loader whose batches reach numpy with no copy, and can be written there.

use std::sync::Mutex;
use std::time::Duration;

use forkpool::loader::{Array, ArrayMut, Batches, Dataset, DatasetError, Loader, Next, Position};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// How often a wait for a batch takes the GIL to look for signals.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// The channels, height and width of a picture.
const SHAPE: [usize; 3] = [3, 64, 64];

/// The pictures, end to end, and their indices.
type Batch = (Array<f32>, Vec<usize>);

forkpool::dataset_fn! {
    /// Stands in for a decoder that takes `delay`: each pixel of a picture is its index.
    fn pictures(len: usize, delay: Duration) -> Result<Dataset<Batch>, DatasetError> {
        Ok(Dataset::stacked(len, move |key| {
            std::thread::sleep(delay);
            Ok((vec![key.index() as f32; SHAPE.iter().product()], key.index()))
        }))
    }
}

/// Owns a batch's memory. numpy keeps it as the `base` of its array, and so drops it last.
#[pyclass]
struct Pixels {
    values: ArrayMut<f32>,
    /// From one mutable borrow. After a fork another would move the values, from under numpy.
    address: usize,
}

impl Pixels {
    /// An `Array` is mapped read-only. Its only owner can have it writable in place.
    fn new(values: Array<f32>) -> Self {
        let mut values = values.into_mut();
        let address = values.as_mut_ptr() as usize;
        Self { values, address }
    }
}

#[pymethods]
impl Pixels {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let ([channels, height, width], is_read_only) = (SHAPE, false);
        let count = self.values.len() / (channels * height * width);
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item(
            "typestr",
            if cfg!(target_endian = "little") {
                "<f4"
            } else {
                ">f4"
            },
        )?;
        interface.set_item("shape", (count, channels, height, width))?;
        interface.set_item("data", (self.address, is_read_only))?;
        Ok(interface)
    }
}

/// Each `for` over it runs to the end of an epoch, and gives the pixels and indices of each batch.
#[pyclass]
pub struct PictureLoader(Mutex<Batches<Batch>>);

/// Where a loader starts.
#[derive(FromPyObject)]
pub enum Start {
    /// Resuming from it loses no sample, or raises.
    Checkpoint(String),
    /// An epoch and a batch, which nothing checks.
    Bare(u64, usize),
}

/// Starts a loader at `position`: another's `checkpoint`, or an epoch and a batch.
#[pyfunction(pass_module)]
#[pyo3(signature = (len, batch_size, *, shard = (0, 1), position = Start::Bare(0, 0), delay = Duration::ZERO))]
pub fn picture_loader(
    module: &Bound<'_, PyModule>,
    len: usize,
    batch_size: usize,
    shard: (usize, usize),
    position: Start,
    delay: Duration,
) -> PyResult<PictureLoader> {
    let position = match position {
        Start::Checkpoint(text) => text.parse::<Position>(),
        Start::Bare(epoch, batch) => Ok(Position::new(epoch, batch)),
    };
    let position = position.map_err(|error| PyValueError::new_err(error.to_string()))?;
    let builder = Loader::builder(pictures, &(len, delay))
        .launcher(crate::worker::launcher(module)?)
        .batch_size(batch_size)
        .shuffle(true)
        .shard(shard.0, shard.1)
        .workers(2)
        .persistent_workers(true);
    let loader = (module.py().detach(|| builder.build()))
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let batches = loader.into_batches(position, u64::MAX);
    Ok(PictureLoader(Mutex::new(batches)))
}

#[pymethods]
impl PictureLoader {
    /// The epoch and the batch from which a new loader would go on.
    #[getter]
    fn position(&mut self) -> (u64, usize) {
        let position = self.batches().checkpoint();
        (position.epoch(), position.batch())
    }

    /// The text to store beside the model. It also holds for other ranks and batch sizes.
    #[getter]
    fn checkpoint(&mut self) -> String {
        self.batches().checkpoint().to_string()
    }

    fn __len__(&mut self) -> usize {
        self.batches().loader().batch_count().unwrap_or(0)
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(
        &mut self,
        py: Python<'py>,
    ) -> PyResult<Option<(Bound<'py, PyAny>, Vec<usize>)>> {
        let (numpy, batches) = (py.import("numpy")?, self.batches());
        let (pixels, indices) = loop {
            match py.detach(|| batches.next_timeout(SIGNAL_INTERVAL)) {
                Next::Pending => py.check_signals()?,
                Next::Batch(Ok(batch)) => break batch,
                Next::Batch(Err(error)) => return Err(PyRuntimeError::new_err(error.to_string())),
                Next::EpochEnd(_) => return Ok(None),
                _ => return Err(PyRuntimeError::new_err("an earlier error ended the loader")),
            }
        };
        let pixels = numpy.call_method1("asarray", (Pixels::new(pixels),))?;
        Ok(Some((pixels, indices)))
    }
}

impl PictureLoader {
    /// The mutex is never locked. It only makes the class `Sync`, as PyO3 requires.
    fn batches(&mut self) -> &mut Batches<Batch> {
        self.0.get_mut().expect("it is never locked")
    }
}
