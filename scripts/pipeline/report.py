"""`report.html`: one page that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from irl.corruptions import UNSEEN
from nmt_env.toolkit.models.folder import write_atomically

TEMPLATE = Path(__file__).with_name("report.html.j2")


def write_report(path: Path, results: Mapping[str, Any]) -> None:
    template = jinja2.Template(
        TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    stages = results["stages"]
    offsets = {"base": 0, "start": 0}
    if "base" in stages:  # From scratch the anchor trains on. An averaged one has no curve.
        offsets["anchor"] = stages["start"]["best_step"]
    pretrained = {
        name: [{**row, "step": offset + row["step"]} for row in stages[name]["history"]]
        for name, offset in offsets.items()
        if name in stages
    }
    agents = {name: own["history"] for name, own in stages.items() if "stopped_early" in own}
    charts = {
        "Likelihood training: dev BLEU, greedy": _chart(pretrained, "step", "bleu", "updates"),
        "The agent: dev BLEU, greedy": _chart(agents, "step", "bleu", "tokens"),
        "Reward against dev chrF, during RL": _chart(
            agents, "reward", "chrf", "mean reward on dev"
        ),
    }
    page = template.render(**results, charts=charts, words=_words, unseen=UNSEEN)
    write_atomically(path, page.encode())


def _chart(lines: Mapping[str, Sequence[Mapping[str, float]]], x: str, y: str, label: str) -> str:
    """An SVG data URL. A hollow mark is a line's first point."""
    figure = Figure(figsize=(3.8, 2.7), layout="constrained")
    axes = figure.subplots()
    for name, rows in lines.items():
        xs, ys = [row[x] for row in rows], [row[y] for row in rows]
        (line,) = axes.plot(xs, ys, "o-", markersize=4, label=name)
        axes.plot(
            xs[:1], ys[:1], "o", markersize=8, markerfacecolor="white", color=line.get_color()
        )
    axes.set(xlabel=label, ylabel={"bleu": "BLEU", "chrf": "chrF"}[y])
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _words(tokens: Sequence[tuple[str, float]]) -> list[tuple[str, float]]:
    """Pieces as text. The byte pieces of one character are joined, and their rewards added."""
    shown, pending, total = [], b"", 0.0
    for piece, reward in tokens[:-1]:
        is_byte = len(piece) == 6 and piece.startswith("<0x") and piece.endswith(">")
        pending += bytes.fromhex(piece[3:5]) if is_byte else piece.replace("▁", " ").encode()
        total += reward
        if text := pending.decode(errors="ignore"):
            shown.append((text, total))
            pending, total = b"", 0.0
    return shown
