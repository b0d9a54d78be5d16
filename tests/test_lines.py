"""The names of emission lines, against some of FSPS's labels and PopStar's."""

import numpy as np
import pytest

from galscale.errors import GalscaleError
from galscale.light import hydrogen
from galscale.light.lines import line_weights

FSPS = {"He II 1640": 1640.43, "[O II] 3726": 3727.118, "[O II] 3729": 3730.119}
FSPS |= {"Ba-5 3970": 3971.255, "He II 4685.64A": 4687.024, "Ba-beta 4861": 4862.763}
FSPS |= {"[O III] 5007": 5008.314, "[O I] 6300": 6302.139, "Ba-alpha 6563": 6564.723}
FSPS |= {"[S III] 9069": 9071.246, "Pa-6 9229": 9231.642, "Pa-alpha 1.8751um": 18756.402}
POPSTAR = dict(zip(hydrogen.LINE_NAMES, hydrogen.LINE_WAVELENGTHS, strict=True))


def wavelength_of(name, library):
    wavelengths = np.array(list(library.values()))
    return (wavelengths @ line_weights((name,), tuple(library), wavelengths)).item()


@pytest.mark.parametrize("library", [FSPS, POPSTAR])
def test_hydrogen_lines_answer_to_their_spellings(library):
    for vacuum, names in {
        6564.6: ("Hα", "Ha", "H alpha 6563", "halpha6565", "Ha 656.3nm", "H  1 6562.80A"),
        3971.2: ("hepsilon", "Hε", "Ba-5 3970", "H-7 3970", "h7_2"),
        9231.5: ("Pa-6 9229", "Pa-9 9229"),
        18756: ("paalpha", "pa_alpha_1p8751um", "Pa-alpha 1.87"),
    }.items():
        for name in names:
            assert wavelength_of(name, library) == pytest.approx(vacuum, rel=1e-4), name


def test_cloudys_labels_are_found_by_species_and_wavelength():
    names = {"He 2 1640.43A": 1640.43, "He 2 4685.64A": 4687.024, "O  3 5006.84A": 5008.314}
    for name, vacuum in (names | {"O 2 3726.03A": 3727.118}).items():
        assert wavelength_of(name, FSPS) == vacuum


@pytest.mark.parametrize("library", [FSPS, POPSTAR])
def test_no_name_gives_another_line(library):
    helium = ("He", "He_4686", "He-10830", "He 1 5875.64A", "He 3970", "He 1 3970.07A")
    hydrogen = ("Halpha 4861", "Ba-5 6563", "Ha 6563nm", "Ha 6563+nii6584", "Hb 6563", "Pa-6")
    others = ("Si II 9069", "[O I] 63.00", "N 2 5006.84A", "O 2 3728", "O 3 4958.91A")
    for name in (*helium, *hydrogen, *others):
        with pytest.raises(GalscaleError, match="is not in the library"):
            wavelength_of(name, library)
