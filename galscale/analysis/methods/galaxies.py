"""Sentences on the model, its training, and its draws or corrections."""

from collections.abc import Iterator
from pathlib import PurePath

import xarray as xr

from galscale.analysis.methods.haloes import Attributes, about_features, tng_training_set
from galscale.analysis.methods.prose import Prose, listed
from galscale.schema import PERCENTILES, SPREADS

_FILTERS = {
    "negative": "negative values",
    "early": "large changes at early times",
    "quenched": "changes after quenching",
    "late": "deep dips in centrals at late times",
}
_NOT_FOR_SCIENCE = "so these galaxies are not fit for science"


def about_galaxies(galaxies: xr.Dataset, prose: Prose) -> Iterator[str]:
    attrs, has_metallicity = galaxies.attrs, "metallicity_history" in galaxies
    # Only the networks' own output is compared with their training data.
    predicted, record = "differences_from_training" in attrs, attrs.get("training", {})
    same_model = record.get("model_digest") in (None, attrs.get("model_digest"))
    metallicities = "assumed_metallicity" not in attrs if predicted else has_metallicity
    histories = f"Star formation {'and metallicity ' * metallicities}histories"
    if predicted:
        if attrs.get("method") == "generative":
            yield from _about_draws(histories, galaxies, prose)
        else:
            model = f", as the model {_model_name(attrs, prose)}" if same_model else ""
            yield (
                f"{histories} were predicted by the semi-recurrent neural networks of "
                f"{prose.authors('Chittenden2023')}{model}."
            )
        yield from about_features(attrs, prose)
        yield from _about_training(record, prose)
        if differences := attrs["differences_from_training"]:
            yield f"The haloes differ from those in training: {prose.text('; '.join(differences))}."
    elif attrs.get("synthetic"):
        yield f"{histories} are synthetic too."
    else:
        yield f"{histories} were taken as they were supplied."
    if attrs.get("stage", "predicted") != "predicted":
        yield from _about_corrections(attrs, predicted and same_model, prose)
    if attrs.get("model_trained_on_synthetic_data") and not (record and same_model):
        model = _model_name(attrs, prose)
        yield f"The model {model} was trained on synthetic data, {_NOT_FOR_SCIENCE}."


def _about_draws(histories: str, galaxies: xr.Dataset, prose: Prose) -> Iterator[str]:
    attrs = galaxies.attrs
    yield (
        f"{histories} were drawn at random ({_random_keys(attrs)}) from the generative model "
        f"{_model_name(attrs, prose)}, whose neural networks give their distribution for a halo of "
        f"a given peak mass and type, with further inputs after {prose.authors('Chittenden2023')}."
    )
    if any(name in galaxies for name in SPREADS.values()):
        first, draws = int(attrs["realisation"]), int(attrs["draws"])
        yield (
            f"Each galaxy's {listed(f'{each}th' for each in PERCENTILES)} percentiles are over "
            f"{draws} draws (realisations {first} to {first + draws - 1})."
        )


def _random_keys(attrs: Attributes) -> str:
    return f"seed {int(attrs['seed'])}, realisation {int(attrs['realisation'])}"


def _model_name(attrs: Attributes, prose: Prose) -> str:
    return prose.name(PurePath(attrs["model"]).name)


def _about_training(record: Attributes, prose: Prose) -> Iterator[str]:
    if not record:
        return
    formats = record["source_formats"]
    names = record["stores"] or [None] * len(formats)
    sources = [_training_source(*each, prose) for each in zip(formats, names, strict=True)]
    count = f"{record['galaxies']:,} galaxies" if record["galaxies"] else "galaxies"
    if set(formats) == {"synthetic"}:
        yield (
            f"The networks were trained on synthetic data ({count}), not on a hydrodynamical "
            f"simulation, {_NOT_FOR_SCIENCE}."
        )
    else:
        yield f"The networks were trained on {count} from {listed(sources or ['a simulation'])}."
        if record["synthetic"]:
            yield f"That includes synthetic data, {_NOT_FOR_SCIENCE}."
    if corrected := record["corrected_stores"]:
        which = "" if corrected == len(formats) else f" of {corrected} of the {len(formats)} sets"
        yield (
            f"The training galaxies{which} were corrected for resolution by the ratios "
            f"{prose.symbol('ζ')} and {prose.symbol('ψ')} of {prose.authors('Chittenden2023')}."
        )
    if record["matched"]:
        yield "The training haloes were degraded to a target box's resolution and snapshots."


def _training_source(format: str, store: str | None, prose: Prose) -> str:
    if format == "ct23":
        return tng_training_set(prose)
    if format == "synthetic":
        return "synthetic data"
    return "a simulation" if store is None else prose.name(store)


def _about_corrections(attrs: Attributes, own_donors: bool, prose: Prose) -> Iterator[str]:
    donors = "" if own_donors else f" of the model {_model_name(attrs, prose)}"
    yield (
        f"Short-term variability was added by the Fourier corrections of "
        f"{prose.authors('Behera2024')}, with phases drawn from training galaxies{donors} "
        f"({_random_keys(attrs)})."
    )
    filters = [_FILTERS[name] for name in attrs["filters"]]
    yield (
        f"Filters guarded against {listed(filters)}."
        if filters
        else "None of their filters was applied."
    )
    if attrs["stage"] == "normalised":
        borrowed = attrs.get("galscale", {}).get("recipe", {}).get("statistics_from")
        yield (
            "The histories' scatter in bins of stellar mass was then normalised to that of the "
            f"training galaxies{', with the statistics of another catalogue' * bool(borrowed)}."
        )
