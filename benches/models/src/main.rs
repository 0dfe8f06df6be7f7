//! Times real models on forkpool and on the pools that they come with. README.md has the rows.

use harness::{c_library, cores, output_of, Bench, Chart, Pool, Request, Role, Row, Side, Suite};
use harness::{PTHREADPOOL, SYSTEM_PTHREADPOOL};
use std::collections::BTreeMap;
use std::process::{Command, ExitCode};
use std::sync::{Mutex, OnceLock};

const MINILM: [&str; 3] = ["minilm-4", "minilm-16", "minilm-128"];
const DECODE: &str = "decode";
/// These and the operators are rows of `capi/benches/xnnpack.c`.
const NETWORKS: [&str; 2] = ["xnnpack-32", "xnnpack-96"];
const OPERATORS: [&str; 11] = [
    "convolution-large",
    "convolution-small",
    "pointwise",
    "depthwise",
    "dense-large",
    "dense-small",
    "dense-batch",
    "max-pooling",
    "add-row",
    "softmax",
    "sigmoid",
];

fn main() -> ExitCode {
    let on_rayon = |name| Row::new(name, &cores::NAMES);
    let on_xnnpack = |name| Row::new(name, &[cores::OURS, cores::LAST_RELEASE, PTHREADPOOL]);
    let models = MINILM.into_iter().chain([DECODE]).map(on_rayon);
    let mut pools = cores::pools();
    pools.push(Pool::new(PTHREADPOOL, Role::Peer));
    harness::main(&Bench {
        suites: vec![
            Suite {
                name: "models",
                rows: models.chain(NETWORKS.map(on_xnnpack)).collect(),
                chart: Chart::Bars,
            },
            Suite {
                name: "operators",
                rows: OPERATORS.map(on_xnnpack).into(),
                chart: Chart::Grid,
            },
        ],
        pools,
        millis: 100,
        command,
    })
}

fn command(request: &Request) -> Result<Command, String> {
    let (package, model, file) = match &*request.row {
        row if MINILM.contains(&row) => ("minilm", "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        DECODE => (
            DECODE,
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "model.safetensors",
        ),
        _ => return xnnpack(request),
    };
    // A hub that is out of reach shows before the long build.
    let weights = download(model, file)?;
    let mut command = cores::command("models", package, request)?;
    command.env("MODEL", weights);
    command.env("RTEN_NUM_THREADS", request.threads.to_string());
    Ok(command)
}

/// The path of a model's file in the hub's cache. The hub is asked once in a run.
fn download(model: &'static str, file: &str) -> Result<String, String> {
    static PATHS: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());
    let mut paths = PATHS.lock().expect("no download panics");
    if let Some(path) = paths.get(model) {
        return Ok(path.clone());
    }
    let mut client = Command::new("hf");
    let path = output_of(client.args(["download", "--quiet", model, file]))
        .map_err(|error| format!("{error} (hf comes with `pip install huggingface_hub`)"))?;
    Ok(paths.entry(model).or_insert(path).clone())
}

fn xnnpack(request: &Request) -> Result<Command, String> {
    static PROGRAM: OnceLock<Result<&str, String>> = OnceLock::new();
    let library = match (&*request.pool, &request.library) {
        (_, Some(path)) => path.clone(),
        (cores::OURS, _) => c_library(Side::Ours)?,
        (cores::LAST_RELEASE, _) => c_library(Side::LastRelease)?,
        _ => SYSTEM_PTHREADPOOL.into(),
    };
    let mut command = Command::new(PROGRAM.get_or_init(compile_xnnpack).clone()?);
    command.env("LD_PRELOAD", library);
    Ok(command)
}

fn compile_xnnpack() -> Result<&'static str, String> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../capi/benches/xnnpack.c");
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/target/xnnpack");
    let mut cc = Command::new("cc");
    cc.args([
        source,
        "-o",
        program,
        "-O2",
        "-lXNNPACK",
        "-lpthreadpool",
        "-ldl",
    ]);
    match cc.status() {
        Ok(status) if status.success() => Ok(program),
        _ => Err("these rows need a C compiler, libxnnpack-dev and libpthreadpool-dev".into()),
    }
}
