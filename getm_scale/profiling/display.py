"""A survey as a table and as a plot."""

import itertools
from pathlib import Path

from getm_scale.profiling.survey import Survey, Timing

_HEADINGS = ("", "width", "ms", "M edges/s", "GB/s", "bandwidth", "peak MB")


def _by_case(survey: Survey) -> dict[tuple[str, str], list[Timing]]:
    cases: dict[tuple[str, str], list[Timing]] = {}
    for timing in survey.timings:
        cases.setdefault((timing.kernel, timing.passes), []).append(timing)
    return cases


def _cells(timing: Timing, peers: list[str]) -> list[str]:
    return [
        timing.implementation,
        str(timing.width),
        f"{timing.seconds * 1e3:,.2f}",
        f"{timing.edges_per_second / 1e6:,.1f}",
        "-" if timing.gb_per_second is None else f"{timing.gb_per_second:,.1f}",
        "-" if timing.bandwidth_share is None else f"{timing.bandwidth_share:.0%}",
        f"{timing.peak_mb:,.1f}",
        *(f"{timing.speedups[peer]:.2f}x" for peer in peers),
    ]


def format_survey(survey: Survey) -> str:
    """One table for each kernel and pass. Peers appear as columns: how many times as long they took."""
    lines = [
        f"{survey.nodes:,} nodes, {survey.edges:,} directed edges, {survey.dtype} rows",
        f"{survey.device}, threads: {survey.threads}, measured bandwidth {survey.bandwidth_gb_per_second:,.1f} GB/s",
        "Tables that fit in a cache can exceed that bandwidth. Under a peer's name is its time over ours.",
    ]
    for (kernel, passes), timings in _by_case(survey).items():
        ours = [timing for timing in timings if not timing.is_peer]
        peers = list(ours[0].speedups)
        rows = [[*_HEADINGS, *peers], *(_cells(timing, peers) for timing in ours)]
        sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", f"{kernel}, {passes}"]
        lines += ["  ".join(cell.rjust(size) for cell, size in zip(row, sizes, strict=True)) for row in rows]
    return "\n".join(lines)


def plot_survey(survey: Survey, path: Path) -> None:
    """Edges a second against width: a row of panels for each kernel, with our back ends solid and peers dashed."""
    from matplotlib.figure import Figure

    cases = _by_case(survey)
    names = list(dict.fromkeys(timing.implementation for timing in survey.timings))
    widths = sorted({timing.width for timing in survey.timings})
    figure = Figure(figsize=(10, 1 + 1.4 * len(cases)), layout="constrained")
    legend = {}
    for axes, (case, timings) in zip(figure.subplots(len(cases) // 2, 2).flat, cases.items(), strict=True):
        timings = sorted(timings, key=lambda timing: names.index(timing.implementation))
        for (name, is_peer), series in itertools.groupby(timings, lambda t: (t.implementation, t.is_peer)):
            points = zip(*((timing.width, timing.edges_per_second) for timing in series), strict=True)
            (legend[name],) = axes.loglog(*points, ".--" if is_peer else "o-", color=f"C{names.index(name)}")
        axes.set(title=", ".join(case), xlabel="width", ylabel="edges a second")
        axes.set_xticks(widths, map(str, widths))
        axes.set_xticks([], minor=True)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(legend))
    figure.suptitle(f"{survey.nodes:,} nodes and {survey.edges:,} directed edges on {survey.device}")
    figure.savefig(path)
