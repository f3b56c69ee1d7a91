"""Default settings on sentence embeddings of docstrings, whose classes are their modules.

pip install onnxruntime "tokenizers>=1" huggingface_hub
python -m experiments.quality.embeddings
"""

import importlib
import inspect

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from tokenizers import Tokenizer

import ascjax as asc
from experiments.quality.peers import MAX_COMPONENTS, TABLE_PEERS

MODEL = "Xenova/all-MiniLM-L6-v2"
MODULES = "networkx.algorithms", "scipy.signal", "scipy.stats", "scipy.linalg", "scipy.ndimage", "matplotlib.pyplot"
MAX_TEXTS = 120  # from each module
MAX_TOKENS = 64


def read_docstrings(module_name: str) -> list[str]:
    members = inspect.getmembers(importlib.import_module(module_name), inspect.isfunction)
    texts = sorted({inspect.getdoc(member) for name, member in members if member.__doc__ and name[0] != "_"})
    return list(np.random.default_rng(0).permutation(texts)[:MAX_TEXTS])


def embed_texts(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def embed_text(text: str) -> np.ndarray:
        ids = np.array([np.trim_zeros(tokenizer.encode(text).ids, "b")[:MAX_TOKENS]])  # 0 is padding
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, inputs)[0][0].mean(axis=0)

    vectors = np.array([embed_text(text) for text in texts])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    texts = [read_docstrings(name) for name in MODULES]
    classes = np.repeat(np.arange(len(MODULES)), list(map(len, texts)))
    x = embed_texts([text for own in texts for text in own])
    reduced = PCA(MAX_COMPONENTS, random_state=0).fit_transform(x)
    results = {"ascjax": asc.select(x).groups} | {name: run(reduced) for name, run in TABLE_PEERS.items()}
    print(f"{len(x)} texts in {len(MODULES)} classes")
    for name, labels in results.items():
        print(f"{name:12}{len(set(labels) - {-1}):3} groups, ARI {adjusted_rand_score(classes, labels):.2f}")


if __name__ == "__main__":
    main()
