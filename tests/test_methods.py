"""`methods` says and cites what a catalogue used, and nothing else."""

import re
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.analysis.methods.references import REFERENCES
from galscale.cli import main
from galscale.pipeline.model_record import training_record
from galscale.schema import DUST_CURVES, FEATURES, FILTERS, FORMATS
from tests.helpers import ingested, loaded, plain_arrays, saved
from tests.light_helpers import histories
from tests.test_light_libraries import dsps_grid, sps_home  # noqa: F401

STARTER = Path(galscale.__file__).parent / "data" / "starter-paper"
TREES = {"Springel2001", "Springel2021"}
METHOD = {"Chittenden2023", "Behera2024"}
POPSTAR = {"Molla2009", "Chabrier2003", "Storey1995", "Hearin2023", "Johnson2021"}
DEFAULT = TREES | METHOD | POPSTAR


def cited(galaxies, **settings):
    """The keys, after checking that the three styles agree on them."""
    text, latex, bibtex = (
        galscale.methods(galaxies, style=style, **settings) for style in ("text", "latex", "bibtex")
    )
    keys = set(re.findall(r"^@\w+\{(\w+),", bibtex, re.MULTILINE))
    assert keys == {
        k for each in re.findall(r"\\cite[pt]\{(.*?)\}", latex) for k in each.split(",")
    }
    assert len(text.splitlines()[2:]) == len(keys)
    return keys


@pytest.fixture(scope="module")
def store(example_halos, tmp_path_factory):
    """Its model's folder is gone."""
    folder = tmp_path_factory.mktemp("methods")
    model = shutil.copytree(STARTER, folder / "my_model")
    path = galscale.paint(example_halos, folder / "galaxies.zarr", model=model, seed=7)
    shutil.rmtree(model)
    return path


@pytest.fixture(scope="module")
def galaxies(store):
    return loaded(store)


def test_a_store_a_selection_and_a_dataset_give_one_paragraph(store, galaxies, tmp_path, capsys):
    assert main(["methods", str(store)]) == 0
    text = capsys.readouterr().out.removesuffix("\n")
    assert text == galscale.methods(galaxies)
    assert text == galscale.methods(saved(galaxies.isel(halo=[0, 5]), tmp_path / "two.zarr"))
    for words in ("GADGET-4", "= 0.8427", "5e10 Msun", "my_model", "seed 7", "on synthetic data"):
        assert words in text
    assert cited(store) == DEFAULT
    assert galaxies.attrs["neighbour_search"] == "cells"


def test_a_generative_catalogue_is_described_by_its_draws(synthetic_halos, tmp_path):
    settings = {"model": "starter", "seed": 7, "realisation": 2, "draws": 8}
    drawn = galscale.open(galscale.paint(synthetic_halos, tmp_path / "g", **settings))
    text = galscale.methods(drawn).splitlines()[0]
    assert 'drawn at random (seed 7, realisation 2) from the generative model "starter"' in text
    assert "84th percentiles are over 8 draws (realisations 2 to 9)" in text
    assert not any(word in text for word in ("predicted", "Fourier", "Filters", "normalised"))
    assert "on synthetic data" in text and cited(drawn) == POPSTAR | {"Chittenden2023"}
    assert "percentiles" not in galscale.methods(drawn[["formed_mass"]])
    assert "drawn at random" in galscale.methods(
        galscale.predict(loaded(synthetic_halos), "starter")
    )


def test_a_catalogue_with_no_record_of_training_gives_a_shorter_paragraph():
    old = galscale.open(Path(__file__).parent / "data" / "format_1" / "galaxies.zarr")
    del old.attrs["training"]
    assert "trained on synthetic data" in galscale.methods(old)
    assert cited(old) >= METHOD | POPSTAR


@pytest.mark.parametrize(
    ("change", "words", "added", "removed"),
    [
        ({"source_format": "sublink"}, "SubLink", "RodriguezGomez2015", "Springel2021"),
        ({"source_format": "tng-api"}, "web API", "RodriguezGomez2015 Nelson2019", "Springel2021"),
        (
            {"source_format": "lhalotree", "mass_definition": "subfind-bound"},
            "summed over a group's members",
            "Springel2005",
            "Springel2021",
        ),
        (
            {"source_format": "consistent-trees", "mass_definition": "rockstar_mvir"},
            "virial masses",
            "Behroozi2013a Behroozi2013b",
            "Springel2001 Springel2021",
        ),
        ({"source_format": "ct23"}, "training set", "Nelson2019", "Springel2001 Springel2021"),
        ({"synthetic": True}, "haloes are synthetic", "", "Springel2001 Springel2021"),
        ({"satellite_definition": "virial_radius"}, "virial radius", "", ""),
        ({"baryon_factor": 0.8}, "= 0.8.", "", ""),
        ({"min_mass": 2.5e11}, "2.5e11 Msun", "", ""),
        ({"tracer_mass": 3e9}, "above 3e9 Msun", "", ""),
        ({"circular_velocity": "vmax"}, "maximum circular velocity", "", ""),
        ({"neighbour_search": "grispy"}, "GriSPy", "Chalela2021", ""),
        ({"imputed_fractions": {"central": {"log_node_distance": 0}}}, "web", "Sousbie2011", ""),
        ({"differences_from_training": ["hubble is 0.7"]}, "hubble is 0.7", "", ""),
        ({"assumed_metallicity": 0.0127}, "Z = 0.0127", "", ""),
        ({"realisation": 3}, "realisation 3", "", ""),
        ({"filters": []}, "None of their filters", "", ""),
    ],
)
def test_each_setting_changes_words_and_citations(galaxies, change, words, added, removed):
    changed = galaxies.assign_attrs(change)
    assert words in galscale.methods(changed)
    assert words not in galscale.methods(galaxies)
    assert cited(changed) == (DEFAULT | set(added.split())) - set(removed.split())


def test_every_format_feature_and_filter_has_its_words(galaxies):
    formats = {galscale.methods(galaxies.assign_attrs(source_format=each)) for each in FORMATS}
    assert len(formats) == len({each.removesuffix("-hdf5") for each in FORMATS})
    for feature in FEATURES:
        only = galaxies.assign_attrs(imputed_fractions={"central": {feature: 0}})
        assert "The inputs were" in galscale.methods(only)
    assert len({galscale.methods(galaxies.assign_attrs(filters=[f])) for f in FILTERS}) == 4


@pytest.mark.slow
def test_stages_and_absent_features(tmp_path):
    ingested(plain_arrays(), tmp_path)

    def painted(name, **settings):
        return galscale.paint(
            tmp_path / "halos.zarr", tmp_path / name, model="starter-paper", **settings
        )

    predicted = painted("predicted", stage="predicted")
    assert cited(predicted) == POPSTAR | {"Chittenden2023"}
    unused = ("Filters", "seed", "normalised", "overdensity", "Environment", "gravity", "infall")
    paragraph = galscale.methods(predicted).splitlines()[0].partition("differ")
    assert not any(word in paragraph[0] for word in unused)
    assert not any(word in paragraph[2] for word in unused[:3])
    assert "normalised" not in galscale.methods(painted("modified", stage="modified"))
    assert "another catalogue" not in galscale.methods(whole := painted("whole"))
    assert "another catalogue" in galscale.methods(painted("part", statistics_from=whole))


def test_what_the_model_was_trained_on(galaxies):
    def trained(formats, **card):
        model = galscale.load_model("starter-paper")
        sets = {"source_formats": formats, "stores": [f"run{n}.zarr" for n in range(len(formats))]}
        card = replace(model.card, provenance=model.card.provenance | sets, **card)
        return galaxies.assign_attrs(
            training=training_record(replace(model, card=card)),
            model_trained_on_synthetic_data=card.synthetic,
        )

    real = galscale.methods(trained(["sublink"], synthetic=False))
    assert '68,699 galaxies from "run0.zarr".' in real
    assert not any(word in real for word in ("synthetic", "ζ", "degraded"))
    assert "includes synthetic data" in galscale.methods(trained(["sublink", "synthetic"]))
    corrected = trained(["ct23", "ct23"], synthetic=False, resolution_corrections=[{}])
    assert "1 of the 2 sets were corrected for resolution" in galscale.methods(corrected)
    assert cited(corrected) == DEFAULT | {"Nelson2019"}
    matched = galaxies.assign_attrs(training=galaxies.attrs["training"] | {"matched": True})
    assert "degraded" in galscale.methods(matched)


def test_corrections_of_anyones_histories_do_not_cite_the_networks(galaxies):
    theirs = galaxies[["sfr_history", "is_central"]].drop_attrs()
    corrected = galscale.correct(theirs, "starter-paper")
    assert cited(corrected) == {"Behera2024"}
    assert "trained on synthetic data" in galscale.methods(corrected)
    assert "metallicity" not in galscale.methods(corrected)


@pytest.mark.parametrize(
    ("settings", "words", "added"),
    [
        ({"dust": 0.3}, "0.3 and a power law of slope -0.7", "Charlot2000"),
        ({"dust": 0.3, "birth_cloud_dust": 0, "dust_curve": "smc"}, "Small", "Pei1992"),
        ({"birth_cloud_dust": 1, "dust_curve": "lmc"}, "last 10 Myr", "Charlot2000"),
        ({"dust": [0.1, 0.2]}, "for each galaxy", "Charlot2000"),
        ({"dust": 1, "dust_curve": "calzetti"}, "starburst", "Charlot2000 Calzetti2000"),
        ({"dust": 1, "dust_curve": "kriek-conroy"}, "δ = 0", "Charlot2000 Kriek2013"),
        ({"dust": 1, "dust_curve": "cardelli"}, "Milky", "Charlot2000 Cardelli1989 ODonnell1994"),
        ({"redshift": 2}, "z = 2 by a K-correction only", "Madau1995"),
        ({"redshift": 2, "igm": False}, "without intergalactic", ""),
        ({"spectra": True}, "spectra", ""),
    ],
)
def test_each_observation_setting_is_described(settings, words, added):
    seen = galscale.observe(histories(2), bands=["sdss_r0"], **settings)
    assert words in galscale.methods(seen)
    assert cited(seen) == POPSTAR | set(added.split())


def test_every_dust_curve_has_its_words(galaxies):
    attrs, texts = deepcopy(galscale.observe(galaxies, dust=1, bands="none").attrs), set()
    for attrs["observation"]["dust"]["curve"] in DUST_CURVES:
        texts.add(galscale.methods(galaxies.assign_attrs(attrs)))
    assert len(texts) == len(DUST_CURVES)


@pytest.mark.slow
def test_a_name_chooses_one_observation_and_dropped_light_is_not_cited(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy.zarr")
    galscale.observe(copy, name="far", redshift=1, bands="twomass_Ks", redshift_space="z")
    galscale.observe(copy, name="dusty", dust=0.2, birth_cloud_dust=0.5)
    assert cited(copy) == DEFAULT | {"Madau1995", "Charlot2000"}
    assert cited(copy, name="far") == DEFAULT | {"Madau1995"}
    far = galscale.methods(copy, name="far")
    assert "redshift space along the z axis" in far
    assert "sdss" not in far
    assert cited(galscale.open(copy)[["formed_mass"]]) == TREES | METHOD
    assert "sdss_u0" not in galscale.methods(galscale.open(store).sel(band="sdss_r0"))
    with pytest.raises(GalscaleError, match="no observation named 'near'; expected one of"):
        galscale.methods(copy, name="near")


@pytest.mark.parametrize("stem", ["mine", "sdss_r0"])
def test_a_users_filter_is_not_credited_to_sedpy(stem, tmp_path):
    (file := tmp_path / f"{stem}.dat").write_text("5000 0\n5500 1\n6000 1\n6500 0\n")
    seen = galscale.observe(histories(2), bands=[file])
    assert stem in galscale.methods(seen)
    assert cited(seen) == POPSTAR - {"Johnson2021"}


def test_a_dsps_grid_cites_no_other_library(tmp_path):
    seen = galscale.observe(histories(2), library=dsps_grid(tmp_path / "grid.h5"))
    assert cited(seen) == {"Hearin2023", "Johnson2021"}


@pytest.mark.slow
@pytest.mark.usefixtures("sps_home")
def test_fsps_is_cited_with_its_parameters():
    fsps = {"Conroy2009", "Conroy2010", "Choi2016"}
    seen = galscale.observe(histories(2), library="fsps", bands="none")
    assert cited(seen) == fsps | {"Chabrier2003", "Byler2017"}
    library = seen.attrs["observation"]["library"]
    library |= {"imf": "Kroupa", "isochrones": "pdva", "dusty": True}
    library["settings"] |= {"add_neb_emission": 0, "dust2": 0.3}
    assert cited(seen) == fsps - {"Choi2016"} | {"Kroupa2001"}
    assert re.search(r'"dust2=0\.3".*Dust is that of FSPS', galscale.methods(seen))


@given(st.text(r"\{}$&#^_~%<>|a " + "\n", min_size=1))
def test_names_stay_text_in_latex(galaxies, name):
    def commands(name):
        record = galaxies.attrs["training"] | {"source_formats": ["arrays"], "stores": [name]}
        names = {"model": name, "source": name, "differences_from_training": [name]}
        own = galaxies.drop_vars("magnitude").assign_attrs(names, training=record)
        latex = galscale.methods(own, style="latex")
        escapes = r"\\[#$%&_{}]|\\text(?:backslash|ascii[a-z]+|less|greater|bar)\{\}"
        return re.findall(r"[\\{}$&#^_~%<>|\n]", re.sub(escapes, "", latex))

    assert commands(name) == commands("plain")


def test_references_are_whole():
    for key, work in REFERENCES.items():
        assert key.endswith(work.year)
        assert "|" not in work.bibtex(key)
        assert re.fullmatch(r"\d+ L?\d+| ", f"{work.volume} {work.page}")


def test_refusals(galaxies):
    with pytest.raises(GalscaleError, match="does not record how it was made"):
        galscale.methods(xr.Dataset())
    with pytest.raises(GalscaleError, match="expected one of text, latex, bibtex"):
        galscale.methods(galaxies, style="word")
    with pytest.raises(GalscaleError, match="lacks the attribute 'seed'"):
        galscale.methods(xr.Dataset(attrs={"model": "m", "stage": "modified"}))
