//! A call in a worker process, under a deadline.

use std::path::PathBuf;
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker, Launcher};
use pyo3::exceptions::{PyRuntimeError, PyTimeoutError};
use pyo3::prelude::*;

forkpool::timed_fn! {
    fn primes_below(limit: usize) -> Result<usize, ()> {
        Ok(crate::loops::primes_below(limit))
    }
}

/// What a worker's interpreter calls. It never returns there.
#[pyfunction(name = "_serve")]
pub fn serve(py: Python<'_>) {
    py.detach(forkpool::invoke::serve_if_worker);
}

/// Starts this interpreter again, and has it load this very file, whatever `sys.path` holds there.
pub fn launcher(module: &Bound<'_, PyModule>) -> PyResult<Launcher> {
    const SCRIPT: &str = "import importlib.util as u, sys; \
        spec = u.spec_from_file_location('kernels', sys.argv[1]); \
        module = u.module_from_spec(spec); spec.loader.exec_module(module); module._serve()";
    let python: PathBuf = module
        .py()
        .import("sys")?
        .getattr("executable")?
        .extract()?;
    let file: PathBuf = module.filename()?.extract()?;
    Ok(Launcher::new(python).args(["-c", SCRIPT]).arg(file))
}

/// Like `count_primes`, but raises `TimeoutError` after `timeout`. Ctrl-C ends it too.
#[pyfunction(pass_module)]
pub fn count_primes_within(
    module: &Bound<'_, PyModule>,
    limit: usize,
    timeout: Duration,
) -> PyResult<usize> {
    let mut invoker = Invoker::builder()
        .launcher(launcher(module)?)
        // The exception that a signal's handler raises is left pending, and fetched below.
        .cancel_when(|| Python::attach(|py| py.check_signals().map_err(|e| e.restore(py)).is_err()))
        .build();
    let py = module.py();
    match py.detach(move || invoker.call(primes_below, &limit, timeout)) {
        Ok(reply) => Ok(reply.value),
        Err(CallError::Cancelled) => Err(PyErr::fetch(py)),
        Err(CallError::Timeout) => Err(PyTimeoutError::new_err("the worker ran out of time")),
        Err(other) => Err(PyRuntimeError::new_err(format!("{other:?}"))),
    }
}
