"""Running an exported network, without TensorFlow."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

BATCH = 64
"""Networks are exported for this many rows, which keeps every layer's values in cache."""


_SILENCING = threading.Lock()


@contextmanager
def _native_stderr_silenced() -> Iterator[None]:
    """LiteRT announces its back end on standard error, and has no setting against it."""
    with _SILENCING, Path(os.devnull).open("wb") as nowhere:
        original = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


class Runtime:
    def __init__(self, exported: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        with _native_stderr_silenced():
            self._interpreter = Interpreter(model_content=exported, num_threads=1)
            self._interpreter.allocate_tensors()
        signature = self._interpreter.get_signature_runner()
        self._inputs = {n: d["index"] for n, d in signature.get_input_details().items()}
        (output,) = signature.get_output_details().values()
        self._output, self._width = output["index"], output["shape"][1]
        self._lock = threading.Lock()  # an interpreter has one set of buffers

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        count = len(next(iter(inputs.values())))
        outputs = np.empty((count, self._width), np.float32)
        interpreter = self._interpreter
        buffers = [(interpreter.tensor(index), inputs[n]) for n, index in self._inputs.items()]
        result = interpreter.tensor(self._output)
        with self._lock:
            for start in range(0, count, BATCH):
                size = min(BATCH, count - start)
                for buffer, values in buffers:
                    buffer()[:size] = values[start : start + size]
                    buffer()[size:] = 0
                interpreter.invoke()
                outputs[start : start + size] = result()[:size]
        return outputs
