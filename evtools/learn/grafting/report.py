"""A graft's report, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from evtools.learn.runs.report import Report, in_words
from evtools.tasks.pairing.inputs import NetworkInput

# A control within this share of the graft's score explains most of it.
_CLOSE = 0.8


def report_text(report: Report) -> str:
    seen = NetworkInput(**report["input"])
    is_frames = seen.kind == "frames"
    opening = (
        f"A graft of {report['teacher']}, for {"another camera's " * is_frames}{seen}. Its front "
        f"ends at {report['front']} and has {report['n_trained']:,} of the "
        f"{report['n_parameters']:,} parameters."
    )
    titles = {
        "graft": "Graft",
        "teacher": "Teacher, on its own frames",
        "combined": "Graft and teacher combined",
        "ungrafted": "Control: teacher on "
        + ("the other camera" if is_frames else "the events as grey"),
        "shuffled": "Control: short graft on shuffled pairs",
    }
    return in_words(report, opening, "pairs", titles, _cautions(report["scores"]))


def _cautions(scores: Mapping[str, Any]) -> Iterator[str]:
    ours = scores["graft"]["ap50"]
    if ours and "shuffled" in scores and scores["shuffled"]["ap50"] >= _CLOSE * ours:
        yield (
            "The shuffled control comes close, so this score may only show that the scene was "
            "memorised. Hold out other scenes, with --val."
        )
    if "ungrafted" in scores and scores["ungrafted"]["ap50"] >= ours:
        yield "The graft gains nothing over the ungrafted teacher here."
