"""Serves sentence embeddings from gunicorn's preloaded workers, each with all its threads.

    pip install ./python -r python/example-gunicorn/requirements.txt
    gunicorn --chdir python/example-gunicorn --preload --workers 2 app:application
    curl -d '["A sentence.", "Another one."]' localhost:8000

Each worker takes every core that it may run on. `EMBEDDING_THREADS` gives it another number.
"""

import forkpool

forkpool.protect()

import json
import os
from collections.abc import Callable
from typing import Any

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TEXTS, MOST_TOKENS, MOST_BYTES = 256, 256, 1 << 20

weights = hf_hub_download(MODEL, "onnx/model.onnx")
# Its threads start at the first batch, and no child can have them again. So only workers encode.
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()


def open_session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    threads = os.environ.get("EMBEDDING_THREADS") or len(os.sched_getaffinity(0))
    options.intra_op_num_threads = int(threads)
    return onnxruntime.InferenceSession(weights, options)


session = forkpool.ForkLocal(open_session)
# A broken model stops the server before it forks. Each worker still makes a session of its own.
session.get()


def embed(texts: list[str]) -> list[list[float]]:
    """The mean of each text's token vectors, scaled to length 1."""
    encodings = tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(MOST_TOKENS))
    ids = numpy.array([it.ids for it in encodings], dtype="int64")
    mask = numpy.array([it.attention_mask for it in encodings], dtype="int64")
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
    sums = (session.get().run(None, inputs)[0] * mask[..., None]).sum(axis=1)
    return list((sums / numpy.linalg.norm(sums, axis=1, keepdims=True)).tolist())


def read_texts(request: dict[str, Any]) -> list[str]:
    body = request["wsgi.input"].read(MOST_BYTES + 1)
    if len(body) > MOST_BYTES:
        raise ValueError(f"the body is over {MOST_BYTES} bytes")
    texts = json.loads(body)
    is_list = isinstance(texts, list) and all(isinstance(it, str) for it in texts)
    if not is_list or not 0 < len(texts) <= MOST_TEXTS:
        raise ValueError(f"the body must be a JSON list of 1 to {MOST_TEXTS} strings")
    # JSON can spell half a surrogate pair, which is no text.
    return [it.encode().decode() for it in texts]


def application(request: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    headers = [("Content-Type", "application/json")]
    try:
        texts = read_texts(request)
    except (ValueError, RecursionError) as error:
        start_response("400 Bad Request", headers)
        return [json.dumps({"error": str(error)}).encode()]
    body = json.dumps(embed(texts)).encode()
    start_response("200 OK", headers)
    return [body]
