"""For each row of `packages.json`, a function that sets the package up and returns its work.

Each asks for four threads. `NEEDS` has what else a row installs, and `VARIABLES` its environment.
"""

import ctypes
import os
import subprocess

THREADS = 4
WORKLOADS, NEEDS, VARIABLES = {}, {}, {}


def row(name, *needs, **variables):
    def register(function):
        WORKLOADS[name], NEEDS[name], VARIABLES[name] = function, needs, variables
        return function

    return register


def random(*shape):
    import numpy

    return numpy.random.default_rng(0).random(shape, dtype="float32")


@row("scikit-learn")
def scikit_learn():
    from sklearn.cluster import KMeans

    points = random(50_000, 16)
    return lambda: KMeans(8, n_init=1, max_iter=10, init="random").fit(points)


@row("LightGBM")
def lightgbm():
    import lightgbm

    points = random(20_000, 16)
    return lambda: lightgbm.train({"verbose": -1}, lightgbm.Dataset(points, points[:, 0]), 2)


@row("XGBoost")
def xgboost():
    import xgboost

    points = random(20_000, 16)
    return lambda: xgboost.train({}, xgboost.DMatrix(points, points[:, 0]), 2)


@row("faiss")
def faiss():
    import faiss

    index, points = faiss.IndexFlatL2(64), random(100_000, 64)
    index.add(points)
    return lambda: index.search(points[:16], 4)


@row("torch", "numpy")
def torch():
    import torch

    torch.set_num_threads(THREADS)
    values = torch.rand(4_000_000)
    return values.sin


def tflite(interpreter_type):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    def make(kind, **fields):
        table = getattr(schema, f"{kind}T")()
        vars(table).update(fields)
        return table

    dense = schema.BuiltinOperator.FULLY_CONNECTED
    graph = make(
        "SubGraph",
        tensors=[make("Tensor", shape=[512, 512], buffer=it) for it in (0, 1, 0)],
        operators=[make("Operator", inputs=[0, 1, -1], outputs=[2])],
        inputs=[0],
        outputs=[2],
    )
    model = make(
        "Model",
        version=3,
        subgraphs=[graph],
        operatorCodes=[make("OperatorCode", builtinCode=dense, deprecatedBuiltinCode=dense)],
        buffers=[make("Buffer"), make("Buffer", data=random(512 * 512).view("uint8"))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = interpreter_type(model_content=bytes(builder.Output()), num_threads=THREADS)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, random(512, 512))
    return interpreter.invoke


@row("tflite-runtime", "ai-edge-litert", "numpy<2")
def tflite_runtime():
    from tflite_runtime.interpreter import Interpreter

    return tflite(Interpreter)


@row("ai-edge-litert")
def litert():
    from ai_edge_litert.interpreter import Interpreter

    return tflite(Interpreter)


@row("LLVM's OpenMP", "joblib")
def llvm_openmp():
    import joblib  # noqa: F401

    source = """void work(void) {
        #pragma omp parallel
        for (volatile int i = 0; i < 5000000; i++);
    }"""
    compile_it = "cc -fopenmp -fPIC -xc -c - -o work.o && cc -shared work.o -o libwork.so"
    subprocess.run(f"{compile_it} -l:libomp.so.5", shell=True, input=source.encode(), check=True)
    return ctypes.CDLL("./libwork.so").work


@row("OpenCV")
def opencv():
    import cv2

    cv2.setNumThreads(THREADS)
    picture = random(2000, 2000)
    return lambda: cv2.resize(picture, (3000, 3000), interpolation=cv2.INTER_LANCZOS4)


@row("onnxruntime", "onnx", ORT_DISABLE_TELEMETRY="1")
def onnxruntime():
    import onnxruntime
    from onnx.parser import parse_model

    model = parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        square (float[512, 512] x) => (float[512, 512] y) { y = MatMul(x, x) }
    """)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = {"x": random(512, 512)}
    return lambda: session.run(None, inputs)


@row("duckdb")
def duckdb():
    import duckdb

    connection = duckdb.connect(config={"threads": THREADS})
    connection.execute("create table numbers as select range as n from range(2000000)")
    return lambda: connection.execute("select sum(sin(n)) from numbers").fetchall()


@row("polars", POLARS_MAX_THREADS=str(THREADS))
def polars():
    import polars

    frame = polars.DataFrame({"key": polars.int_range(2_000_000, eager=True) % 999})
    return lambda: frame.group_by("key").len()


@row("blake3")
def blake3():
    from blake3 import blake3

    data = bytes(50_000_000)
    return lambda: blake3(data, max_threads=blake3.AUTO).digest()


@row("tokenizers")
def tokenizers():
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "text": 1, "many": 2}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
    texts = [f"text number {it} of many" * 20 for it in range(2000)]
    return lambda: tokenizer.encode_batch(texts)


@row("jax", JAX_PLATFORMS="cpu")
def jax():
    import jax

    matrix = jax.numpy.asarray(random(1000, 1000))
    return lambda: (matrix @ matrix).block_until_ready()


@row("tensorflow", TF_NUM_INTRAOP_THREADS=str(THREADS))
def tensorflow():
    import tensorflow

    matrix = tensorflow.constant(random(1000, 1000))
    return lambda: (matrix @ matrix).numpy()


@row("ctranslate2")
def ctranslate2():
    import ctranslate2

    width = 256
    model = ctranslate2.specs.TransformerDecoderModelSpec.from_config(1, 4)
    decoder = model.decoder
    attention, ffn = decoder.layer[0].self_attention, decoder.layer[0].ffn
    for norm in decoder.layer_norm, attention.layer_norm, ffn.layer_norm:
        norm.gamma, norm.beta = random(width), random(width)
    for it in decoder.embeddings, decoder.projection, attention.linear[1], ffn.linear_0:
        it.weight = random(width, width)
    attention.linear[0].weight, ffn.linear_1.weight = random(3 * width, width), random(width, width)
    model.register_vocabulary(["<unk>", "<s>", "</s>", *map(str, range(width - 3))])
    model.validate()
    model.optimize()
    model.save(os.curdir)
    generator = ctranslate2.Generator(os.curdir, intra_threads=THREADS)
    return lambda: generator.forward_batch([["1"] * 200] * 8)


@row("catboost")
def catboost():
    from catboost import CatBoostRegressor, Pool

    points = random(200_000, 64)
    data = Pool(points, points[:, 0])
    data.quantize()
    options = {"thread_count": THREADS, "verbose": False, "allow_writing_files": False}
    return lambda: CatBoostRegressor(3, **options).fit(data)


@row("numba on OpenMP", NUMBA_THREADING_LAYER="omp")
@row("numba on workqueue", NUMBA_THREADING_LAYER="workqueue")
@row("numba on oneTBB", "tbb", NUMBA_THREADING_LAYER="tbb")
def numba():
    import numba

    @numba.njit(parallel=True)
    def roots(count):
        total = 0.0
        for it in numba.prange(count):
            total += it**0.3
        return total

    return lambda: roots(2_000_000)


@row("pyarrow", "numpy")
def pyarrow():
    import pyarrow

    table = pyarrow.table({"key": (random(2_000_000) * 999).astype("int32")})
    return lambda: table.group_by("key").aggregate([("key", "count")])


@row("numexpr")
def numexpr():
    import numexpr

    numexpr.set_num_threads(THREADS)
    values = {"x": random(2_000_000)}
    return lambda: numexpr.evaluate("sin(x) + cos(x)", values)


@row("scipy's FFT")
def scipy_fft():
    import scipy.fft

    rows = random(1000, 2000)
    return lambda: scipy.fft.fft(rows, workers=THREADS)


@row("numpy", OPENBLAS_NUM_THREADS=str(THREADS))
def numpy():
    matrix = random(1000, 1000)
    return lambda: matrix @ matrix
