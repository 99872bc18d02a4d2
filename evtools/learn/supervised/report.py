"""A trained detector's report, in words."""

from evtools.core.wording import listed
from evtools.learn.runs.report import Report, in_words
from evtools.tasks.pairing.inputs import NetworkInput


def report_text(report: Report) -> str:
    names = report["band_names"]
    bands = f" in {' + '.join(names)}" if names and all(names) else ""
    origin = "from" if report["is_pretrained"] else "from scratch, as"
    opening = (
        f"A detector{' with landmarks' * report['has_landmarks']}, trained {origin} "
        f"{report['model']}, for {NetworkInput(**report['input'])}{bands}. It has "
        f"{report['n_parameters']:,} parameters."
    )
    if report["is_guided"]:
        opening += " The frames guided its features."
    if report["n_ignored"]:
        opening += (
            f" Of {report['n_boxes']:,} training boxes, {report['n_ignored']:,} were ignored, as "
            "crowds or for too few events."
        )
    if untrained := report["untrained_classes"]:
        opening += f" No box of {listed(untrained)} was left to train on."
    seen = (
        f"{report['model']} had trained on {report['n_seen']:,} of the held-out examples, so these "
        "figures are too high. Give --val recordings that it has not seen."
    )
    cautions = [seen] * bool(report["n_seen"])
    return in_words(report, opening, "examples", {"detector": "Detector"}, cautions)
