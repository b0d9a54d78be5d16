"""The paper's network through the exported runtime, beside Keras and tuned TensorFlow."""

from timing import cpu_seconds, report  # isort: skip

import numpy as np
from tuned_tensorflow import ROWS, SHAPES, best_seconds_per_halo, random_inputs

from galscale.model.network import build_network, export_network
from galscale.model.runtime import Runtime

inputs, network = random_inputs(), build_network(SHAPES, 69)
runtime = Runtime(export_network(network, {name: each[:100] for name, each in inputs.items()}))
difference = np.abs(runtime(inputs) - network.predict(inputs, verbose=0)).max()
assert difference < 1e-4, difference

ours = cpu_seconds(lambda: runtime(inputs), 10) / ROWS
default = cpu_seconds(lambda: network.predict(inputs, verbose=0)) / ROWS
report("paper's network", ours, "model.predict", default, 20, "halo")
report("paper's network", ours, *best_seconds_per_halo(69), 2, "halo")
print(f"Largest difference from Keras: {difference:.1g}")
