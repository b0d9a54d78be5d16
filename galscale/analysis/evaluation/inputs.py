"""The top of the report: what was scored, and against which truth."""

from galscale.analysis.evaluation.comparison import FEWEST_GALAXIES, Comparison
from galscale.analysis.evaluation.sample import Sample
from galscale.analysis.report import Report
from galscale.light import LightTable
from galscale.pipeline.compatibility import catalogue_attributes
from galscale.pipeline.description import feature_labels
from galscale.pipeline.targets import by_type
from galscale.schema import SOLAR_METALLICITY


def write(report: Report, sample: Sample, comparisons: list[Comparison], table: LightTable) -> None:
    store, model, membership = sample.population.store, sample.population.model, sample.membership
    counts = {each.kind: len(each.true["log_mass"]) for each in comparisons}
    scored = " and ".join(f"{count:,} {kind}s" for kind, count in counts.items())
    chosen = f", chosen at random from {membership.candidates:,}" if sample.chance < 1 else ""
    report.facts(
        {
            "Store": f"{store} ({len(store):,} haloes)",
            "Model": model.name,
            "Method": "generative" if model.card.is_generative else "the paper's",
            "Scored": scored + chosen,
            "Smallest peak mass": f"{sample.population.min_mass:.3g} Msun",
            "Stellar populations": table.description,
        }
    )
    doubtful = membership.includes_training is not False or membership.finding == "unknown"
    (report.notice if doubtful else report.paragraph)(membership.explanation)
    _cuts(report, sample, counts)
    _truth(report, sample)
    report.metrics["scored"] = {
        "store": str(store),
        "model": model.name,
        "method": model.card.method,
        "finding": membership.finding,
        "split": membership.scored,
        "includes_training_galaxies": membership.includes_training,
        "haloes": len(store),
        "painted": membership.painted,
        "candidates": membership.candidates,
        "galaxies": counts,
        "min_stellar_mass": sample.min_stellar_mass,
        "truth_corrected_for_resolution": bool(membership.correction),
        "library": table.description,
    }


def _cuts(report: Report, sample: Sample, counts: dict[str, int]) -> None:
    card, membership = sample.population.model.card, sample.membership
    which = (
        "The drawn galaxies are those that paint gives to these haloes: one draw of each."
        if card.is_generative
        else f"The model's galaxies are those that paint gives to the store's "
        f"{membership.painted:,} haloes above that mass. The normalisation uses all of these, "
        "scored or not, and none of their true galaxies."
    )
    report.paragraph(f"{which} M* is the mass of all the stars formed, as in the papers.")
    if sample.population.min_mass < card.completeness_mass:
        report.notice(
            f"Haloes below the model's completeness mass, {card.completeness_mass:.3g} Msun, are "
            "scored too. Its training set lacks the faint galaxies of such haloes."
        )
    if sample.min_stellar_mass:
        report.paragraph(
            f"As in training, only haloes whose true galaxy has {sample.min_stellar_mass:.3g} Msun "
            "in surviving stars are scored. A painted box also has the others."
        )
    if membership.other_type:
        report.notice(
            f"{membership.other_type:,} haloes are left out, because the model has networks only "
            f"for {' and '.join(card.features)}s."
        )
    for kind, rows in by_type(sample.haloes):
        if len(rows) and kind not in counts:
            report.paragraph(f"The {kind}s are left out: under {FEWEST_GALAXIES} have stars.")


def _truth(report: Report, sample: Sample) -> None:
    """Whatever makes the true galaxies unlike those that the model learnt."""
    store, model, membership = sample.population.store, sample.population.model, sample.membership
    attrs = catalogue_attributes(model, store.attrs, feature_labels(store))
    if differences := attrs["differences_from_training"]:
        report.paragraph(f"Unlike the model's training data: {'; '.join(differences)}.")
    if "metallicity_history" not in sample.true:
        report.paragraph(
            "The store or the model has no metallicities, so none are compared, and all light "
            f"assumes Z = {SOLAR_METALLICITY}."
        )
    trained_here = membership.finding in ("training store", "shared galaxies", "renumbered")
    if trained_here and model.card.provenance["recipe"].get("match_files"):
        report.notice(
            "The model learnt these haloes degraded by --match, and is scored on them as they "
            "are. A store at the matched resolution would be a fairer test."
        )
    if membership.correction:
        report.paragraph("The true histories are corrected for resolution by ψ, as in training.")
    elif model.card.resolution_corrections and not trained_here:
        report.notice(
            "The model was trained with resolution corrections, and these true galaxies have none. "
            "If they come from a corrected store, evaluate that whole store instead."
        )
