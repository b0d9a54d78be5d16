"""The rows as Markdown."""

from benchmarks.speed.features import job, models

_HEAD = (
    "Feature",
    "Input",
    "Python",
    "Command",
    "Cluster",
    "Memory",
    "Peers",
    "Core's limit",
    "Disk's",
)


def _figure(value):
    """To three digits from 100 up, and otherwise to two."""
    if value >= 9.95:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:#.2g}"


def _time(seconds):
    if not seconds:
        return ""
    for unit, name in ((3600, "h"), (1, "s"), (1e-3, "ms")):
        if seconds >= unit:
            return f"{_figure(seconds / unit)} {name}"
    return f"{_figure(seconds * 1e6)} µs"


def _markdown(head, lines):
    return "\n".join(
        f"| {' | '.join(cells)} |".replace("  ", " ")
        for cells in (head, ["---"] * len(head), *lines)
    )


def _cells(row, machine):
    ours = row.seconds.get("python") or row.seconds["command"]
    peers = (f"{name}: {_time(each)}, {_figure(each / ours)}×" for name, each in row.peers.items())
    limit = machine.core_limit(row.work)
    return [
        row.feature,
        row.input,
        *(_time(row.seconds.get(way)) for way in ("python", "command", "cluster")),
        f"{row.memory / 1e9:.2f} GB" if row.memory else "",
        "; ".join(peers),
        f"{_time(limit)}, {_figure(ours / limit)}×" if limit else "",
        _time(machine.disk_limit(row.work)),
    ]


def _targets(rows):
    """Those that have been measured: what, against what, its row, their seconds and the goal."""
    run = rows.get(("run", "large"))
    races = [row for (name, _), row in rows.items() if name == "train-race"]
    paint, paper = (rows.get((f"paint-{name}", "large")) for name in ("generative", "paper"))
    for name, row, peer, goal in (
        ("The whole job", run, job.PAPERS, 1000),
        ("The whole job", run, job.SKILLED, 15),
        ("Default `paint`", paint, models.TUNED, 5),
        *((f"Training the paper's network, {r.input}", r, models.KERAS, 3) for r in races),
    ):
        if row and peer in row.peers:
            yield name, peer, row, dict.fromkeys(("python", "command"), row.peers[peer]), goal
    if paint and paper:
        yield "Generative `paint`", "the paper's method", paint, paper.seconds, 1.4


def describe(machine, rows):
    """`rows` are by feature and size."""
    rates = {"Float32 multiply-adds": f"{machine.multiply_adds / 1e9:.0f} billion/s"}
    for name in ("copy", "cached_read", "cached_write", "disk_read", "disk_write"):
        rates[name.replace("_", " ").capitalize()] = f"{_figure(getattr(machine, name) / 1e9)} GB/s"
    targets = [
        [
            name,
            peer,
            *(
                f"{_figure(theirs[way] / row.seconds[way])}×" if way in row.seconds else ""
                for way in ("python", "command")
            ),
            f"{goal:,}×",
        ]
        for name, peer, row, theirs, goal in _targets(rows)
    ]
    parts = (_cells(each, machine) for row in rows.values() for each in row.passes)
    passes = [[cells[0], cells[2], *cells[-2:]] for cells in parts]
    return "\n\n".join(
        [
            machine.description,
            _markdown(list(rates), [rates.values()]),
            _markdown(("Target", "Against", "Python", "Command", "Goal"), targets),
            _markdown(("Part of the whole job", "Python", *_HEAD[-2:]), passes),
            _markdown(_HEAD, [_cells(row, machine) for row in rows.values()]),
        ]
    )
