"""The tables that commands print."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from irl.corruptions import UNSEEN


def table(rows: Sequence[Sequence[Any]], headers: Sequence[str]) -> str:
    return tabulate(rows, headers, disable_numparse=True)


def systems_table(comparison: Mapping[str, Any]) -> str:
    """What `nmt_env.toolkit.text.metrics.compare` returns."""

    def cells(row: Mapping[str, Any], metric: str) -> list[str]:
        p_value = row[f"{metric}_p"]
        return [
            f"{row[metric]:.2f} ± {row[f'{metric}_ci']:.2f}",
            "" if p_value is None else f"{p_value:.3f}",
        ]

    rows = [
        [name, *cells(row, "bleu"), *cells(row, "chrf"), f"{row['length_ratio']:.3f}"]
        for name, row in comparison["systems"].items()
    ]
    return table(rows, ["system", "BLEU", "p", "chrF", "p", "length ratio"])


def signatures(comparison: Mapping[str, Any]) -> str:
    return "BLEU: {bleu}\nchrF: {chrf}".format(**comparison["signatures"])


def probe_table(probe: Mapping[str, float]) -> str:
    rows = [[k, f"{share:.1%}", "no" if k in UNSEEN else "yes"] for k, share in probe.items()]
    return table(rows, ["corrupted output", "the reference wins", "in the fit"])


def history_table(results: Mapping[str, Any]) -> str:
    """A stage's evaluations on dev, with the kept one marked."""
    history = results["history"]
    names = [name for name in history[0] if name != "step"] if history else []
    rows = [
        [
            row["step"],
            *(f"{row[name]:.2f}" for name in names),
            "kept" * (row["step"] == results["best_step"]),
        ]
        for row in history
    ]
    return table(rows, ["step", *(f"dev {name}" for name in names), ""])


def features_table(results: Mapping[str, Any]) -> str:
    """What `irl.fit_reward` records."""
    counts, moved = results["feature_counts"], results.get("for_decoding", {})
    columns = ["weight", "expert", "expected"]
    rows = [[name, *(f"{row[column]:.3f}" for column in columns)] for name, row in counts.items()]
    notes = [f"For decoding, {name} is then set to {value:.3f}." for name, value in moved.items()]
    return "\n".join([table(rows, ["feature", *columns]), *notes])


def times_table(minutes: Mapping[str, float]) -> str:
    rows = [*minutes.items(), ("in all", sum(minutes.values()))]
    headers = ["stage", "minutes of one CPU thread, roughly"]
    shown = table([[name, f"{value:.1f}"] for name, value in rows], headers)
    return f"{shown}\nA CPU with bfloat16 takes about a quarter of that."
