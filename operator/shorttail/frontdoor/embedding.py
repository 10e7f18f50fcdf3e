"""A sentence as a vector of length one, through ONNX Runtime."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

Vector = NDArray[np.float32]

MOST_TOKENS = 256
"""A longer text is not embedded. Cut short, it would match others that only begin like it."""
_MOST_WAITING = 8


class Embedder:
    def __init__(self, model: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_file(model, "onnx/model.onnx"), options)
        tokenizer = Tokenizer.from_file(_file(model, "tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._thread, self._waiting = ThreadPoolExecutor(1), 0
        self.width = len(self._mean(self._tokenizer.encode("a").ids))

    def embed(self, text: str) -> Vector | None:
        if len(text) > 8 * MOST_TOKENS:
            return None
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode())
        # Words that the model cannot read would all look alike.
        if len(encoding.ids) > MOST_TOKENS or self._tokenizer.token_to_id("[UNK]") in encoding.ids:
            return None
        return self._mean(encoding.ids)

    def _mean(self, tokens: list[int]) -> Vector:
        ids = np.array([tokens], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        wanted = {each.name: inputs[each.name] for each in self._session.get_inputs()}
        mean = self._session.run(None, wanted)[0][0].mean(axis=0)
        vector: Vector = (mean / np.linalg.norm(mean)).astype(np.float32)
        return vector

    async def unless_busy(self, text: str) -> Vector | None:
        """Under load, a miss is quicker than a place in the queue."""
        if self._waiting >= _MOST_WAITING:
            return None
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self.embed, text)
        finally:
            self._waiting -= 1


def _file(model: str, name: str) -> str:
    if model.startswith("/"):
        return str(Path(model) / name)
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)
