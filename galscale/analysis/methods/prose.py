"""The pieces of a sentence that differ between plain text and LaTeX."""

from collections.abc import Iterable

from galscale.analysis.methods.references import REFERENCES

_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)
_SYMBOLS = {
    "Ωm": r"\Omega_\mathrm{m}",
    "1 − Ωb/Ωm": r"1 - \Omega_\mathrm{b}/\Omega_\mathrm{m}",
    "ζ": r"\zeta",
    "ψ": r"\psi",
    "δ": r"\delta",
    "log U": r"\log U",
}


def listed(items: Iterable[str]) -> str:
    """A, B and C, each once."""
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


class Prose:
    """It remembers what was cited. Whatever comes from a catalogue must pass `text` or `name`."""

    def __init__(self, latex: bool) -> None:
        self.latex = latex
        self.cited: set[str] = set()

    def cite(self, *keys: str) -> str:
        """In parentheses."""
        self.cited.update(keys)
        if self.latex:
            return rf"\citep{{{','.join(keys)}}}"
        return f"({'; '.join(f'{REFERENCES[k].cited_as} {REFERENCES[k].year}' for k in keys)})"

    def authors(self, key: str) -> str:
        """As a part of the sentence."""
        self.cited.add(key)
        work = REFERENCES[key]
        return rf"\citet{{{key}}}" if self.latex else f"{work.cited_as} ({work.year})"

    def text(self, value: object) -> str:
        printable = "".join(c if c.isprintable() else " " for c in str(value))
        return printable.translate(_ESCAPES) if self.latex else printable

    def name(self, value: object) -> str:
        """Of a file, a model or an array."""
        return rf"\texttt{{{self.text(value)}}}" if self.latex else f'"{self.text(value)}"'

    def _math(self, latex: str, plain: str) -> str:
        return f"${latex}$" if self.latex else plain

    def symbol(self, symbol: str) -> str:
        return self._math(_SYMBOLS[symbol], symbol)

    def equals(self, symbol: str, value: float) -> str:
        return self._math(
            f"{_SYMBOLS.get(symbol, symbol)} = {value:.4g}", f"{symbol} = {value:.4g}"
        )

    def number(self, value: float) -> str:
        return self._math(f"{value:g}", f"{value:g}")

    def mass(self, value: float) -> str:
        digits, exponent = f"{value:.2e}".split("e")
        factor, power = f"{float(digits):g}", int(exponent)
        return self._math(rf"{factor} \times 10^{{{power}}}\,M_\odot", f"{factor}e{power} Msun")
