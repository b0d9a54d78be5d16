"""The works that a methods paragraph can cite. Check a new one against its source."""

from dataclasses import dataclass

_OTHERS = "others"  # BibTeX's word for "et al."


@dataclass(frozen=True)
class Reference:
    authors: str
    """As BibTeX takes them: between "and", and perhaps ending in "others"."""
    year: str
    """With a letter, where two would be cited alike."""
    title: str
    journal: str
    volume: str = ""
    page: str = ""

    @property
    def cited_as(self) -> str:
        names = [author.split(",")[0] for author in self.authors.split(" and ")]
        return f"{names[0]} et al." if len(names) > 2 or _OTHERS in names else " & ".join(names)

    def line(self) -> str:
        authors = self.authors.replace(f" and {_OTHERS}", ", et al.").replace(" and ", ", ")
        place = ", ".join(filter(None, (self.journal, self.volume, self.page)))
        return f"{authors} {self.year}, {place}"

    def bibtex(self, key: str) -> str:
        fields = {"author": self.authors, "title": f"{{{self.title}}}", "year": self.year[:4]}
        if self.volume:
            fields |= {"journal": self.journal, "volume": self.volume, "pages": self.page}
        else:
            fields["howpublished"] = self.journal
        body = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        return f"@{'article' if self.volume else 'misc'}{{{key},\n{body}}}"


_UNCERTAINTIES = "The Propagation of Uncertainties in Stellar Population Synthesis Modeling"

# Key | authors | year | title | journal | volume | page. An indented line continues the one above.
_TABLE = f"""
Behera2024 | Behera, J. and Tojeiro, R. and Chittenden, H. G. | 2024 | Optimised neural network
  predictions of galaxy formation histories using semi-stochastic corrections | arXiv:2409.16548
Behroozi2013a | Behroozi, P. S. and Wechsler, R. H. and Wu, H.-Y. | 2013a | The ROCKSTAR
  Phase-space Temporal Halo Finder and the Velocity Offsets of Cluster Cores | ApJ | 762 | 109
Behroozi2013b | Behroozi, P. S. and Wechsler, R. H. and Wu, H.-Y. and others | 2013b |
  Gravitationally Consistent Halo Catalogs and Merger Trees for Precision Cosmology | ApJ | 763 | 18
Byler2017 | Byler, N. and Dalcanton, J. J. and Conroy, C. and Johnson, B. D. | 2017 | Nebular
  Continuum and Line Emission in Stellar Population Synthesis Models | ApJ | 840 | 44
Calzetti2000 | Calzetti, D. and others | 2000 | The Dust Content and Opacity of Actively
  Star-forming Galaxies | ApJ | 533 | 682
Cardelli1989 | Cardelli, J. A. and Clayton, G. C. and Mathis, J. S. | 1989 | The Relationship
  between Infrared, Optical, and Ultraviolet Extinction | ApJ | 345 | 245
Chabrier2003 | Chabrier, G. | 2003 | Galactic Stellar and Substellar Initial Mass Function | PASP |
  115 | 763
Chalela2021 | Chalela, M. and Sillero, E. and Pereyra, L. and others | 2021 | GriSPy: A Python
  package for fixed-radius nearest neighbors search | Astronomy and Computing | 34 | 100443
Charlot2000 | Charlot, S. and Fall, S. M. | 2000 | A Simple Model for the Absorption of Starlight by
  Dust in Galaxies | ApJ | 539 | 718
Chittenden2023 | Chittenden, H. G. and Tojeiro, R. | 2023 | Modelling the galaxy-halo connection
  with semi-recurrent neural networks | MNRAS | 518 | 5670
Choi2016 | Choi, J. and Dotter, A. and Conroy, C. and others | 2016 | MESA Isochrones and Stellar
  Tracks (MIST). I. Solar-scaled Models | ApJ | 823 | 102
Conroy2009 | Conroy, C. and Gunn, J. E. and White, M. | 2009 | {_UNCERTAINTIES}. I. The Relevance
  of Uncertain Aspects of Stellar Evolution and the Initial Mass Function to the Derived Physical
  Properties of Galaxies | ApJ | 699 | 486
Conroy2010 | Conroy, C. and Gunn, J. E. | 2010 | {_UNCERTAINTIES}. III. Model Calibration,
  Comparison, and Evaluation | ApJ | 712 | 833
Hearin2023 | Hearin, A. P. and Chaves-Montero, J. and Alarcon, A. and others | 2023 | DSPS:
  Differentiable stellar population synthesis | MNRAS | 521 | 1741
Johnson2021 | Johnson, B. D. | 2021 | bd-j/sedpy: sedpy | Zenodo, doi:10.5281/zenodo.4582723
Kriek2013 | Kriek, M. and Conroy, C. | 2013 | The Dust Attenuation Law in Distant Galaxies: Evidence
  for Variation with Spectral Type | ApJL | 775 | L16
Kroupa2001 | Kroupa, P. | 2001 | On the variation of the initial mass function | MNRAS | 322 | 231
Madau1995 | Madau, P. | 1995 | Radiative Transfer in a Clumpy Universe: The Colors of High-Redshift
  Galaxies | ApJ | 441 | 18
Molla2009 | Mollá, M. and García-Vargas, M. L. and Bressan, A. | 2009 | PopStar I: evolutionary
  synthesis model description | MNRAS | 398 | 451
Nelson2019 | Nelson, D. and Springel, V. and Pillepich, A. and others | 2019 | The IllustrisTNG
  simulations: public data release | Computational Astrophysics and Cosmology | 6 | 2
ODonnell1994 | O'Donnell, J. E. | 1994 | Rv-dependent Optical and Near-Ultraviolet Extinction |
  ApJ | 422 | 158
Pei1992 | Pei, Y. C. | 1992 | Interstellar Dust from the Milky Way to the Magellanic Clouds | ApJ |
  395 | 130
RodriguezGomez2015 | Rodriguez-Gomez, V. and others | 2015 | The merger rate of galaxies in the
  Illustris simulation: a comparison with observations and semi-empirical models | MNRAS | 449 | 49
Salpeter1955 | Salpeter, E. E. | 1955 | The Luminosity Function and Stellar Evolution | ApJ | 121 |
  161
Sousbie2011 | Sousbie, T. | 2011 | The persistent cosmic web and its filamentary structure - I.
  Theory and implementation | MNRAS | 414 | 350
Springel2001 | Springel, V. and White, S. D. M. and Tormen, G. and Kauffmann, G. | 2001 | Populating
  a cluster of galaxies - I. Results at z=0 | MNRAS | 328 | 726
Springel2005 | Springel, V. and White, S. D. M. and Jenkins, A. and others | 2005 | Simulations of
  the formation, evolution and clustering of galaxies and quasars | Nature | 435 | 629
Springel2021 | Springel, V. and Pakmor, R. and Zier, O. and Reinecke, M. | 2021 | Simulating cosmic
  structure formation with the GADGET-4 code | MNRAS | 506 | 2871
Storey1995 | Storey, P. J. and Hummer, D. G. | 1995 | Recombination line intensities for hydrogenic
  ions - IV. Total recombination coefficients and machine-readable tables for Z=1 to 8 | MNRAS |
  272 | 41
"""

REFERENCES = {
    key: Reference(*fields)
    for key, *fields in (row.split(" | ") for row in _TABLE.replace("\n  ", " ").splitlines()[1:])
}
