"""Cheaper training, for tests of what surrounds it. Compiling a network takes most of the time."""

WITHOUT_WIDENING = "import galscale.model.network as network; network._WIDENING = []"
"""For a process of its own."""


def shorten(monkeypatch):
    monkeypatch.setattr("galscale.model.network._WIDENING", [])


def leave_untrained(monkeypatch):
    shorten(monkeypatch)
    monkeypatch.setattr("galscale.model.fitting._epoch_function", lambda *_: lambda *_: None)
    monkeypatch.setattr("galscale.model.fitting._trainers", {})
