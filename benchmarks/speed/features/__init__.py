"""Each module's `FEATURES` maps names to functions of (inputs, size) that return a row, or None."""

from benchmarks.speed.features import job, kernels, light, models, readers, reports, stores

FEATURES = {
    name: measure
    for module in (job, readers, kernels, models, light, reports, stores)
    for name, measure in module.FEATURES.items()
}
