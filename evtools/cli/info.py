from collections.abc import Iterator
from typing import Any

import click

from evtools.cli import options
from evtools.cli.display import commonest, counted, describe_outside, progress_bar, scaled
from evtools.core.units import format_seconds

_SIZE_REMARKS = {"file": "", "option": " (from --size)", "extent": " (the events' extent)"}


@click.command()
@click.argument("recording", metavar="REC")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@click.option(
    "--check",
    is_flag=True,
    help="Report cuts, disorder, clock resets, rollovers, gaps and hot pixels; exit 1 on damage.",
)
@click.option(
    "--plot",
    metavar="OUT",
    help="Draw the event rate and each pixel's activity: .png, .svg or .pdf.",
)
@options.selection
@options.frame_timing
@options.force
@options.quiet
def info(recording: str, as_json: bool, **keywords: Any) -> None:
    """Say what a recording holds.

    \b
    Examples:
      evtools info drive.raw
      evtools info street.aedat4 --json
      evtools info drive.raw --check --plot drive.png
    """
    import json

    import evtools

    with progress_bar("Reading") as progress:
        summary = evtools.info(recording, progress=progress, **keywords)
    click.get_current_context().meta["damaged"] = summary.get("damaged")
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        rows = _rows(summary, keywords)
        click.echo("\n".join(f"{label:<10}{text}" for label, text in rows))


def _band_rows(summary: dict[str, Any], options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each under the number that --bands takes for it, beside the same --device."""
    counts = {band["channel"]: band["n_events"] for band in summary["bands"]}
    every_device = options["device"] is None and summary["n_devices"] > 1
    listed = [b for b in summary["file_bands"] if every_device or b["device"] == summary["device"]]
    if options["bands"] or not any(b["channel"] or b["name"] or b["wavelength_nm"] for b in listed):
        listed, every_device = summary["bands"], False
    for band in listed:
        is_read = not every_device or band["device"] == summary["device"]
        count = counts.get(band["channel"]) if is_read and summary["n_events"] else None
        facts = [
            band["name"],
            band["wavelength_nm"] and f"{band['wavelength_nm']:g} nm",
            every_device and f"device {band['device']}",
            not band.get("has_events", True) and "frames only",
            count is not None and f"{count:,} events",
        ]
        yield f"Band {band['number' if every_device else 'channel']}", _listing(facts)


def _listing(facts: list[Any]) -> str:
    return ", ".join(filter(None, facts))


def _describe_rig(rig: dict[str, Any]) -> str:
    facts = [
        "mirrored" if rig["mirrored"] else "not mirrored",
        f"offset {format_seconds(rig['time_offset_us'])}",
        f"drift {rig['clock_drift_ppm']:.4g} ppm",
        "residual_px" in rig and f"residual {rig['residual_px']:.2f} px",
        "confidence" in rig and f"confidence {rig['confidence']:.2f}",
    ]
    return _listing(facts)


def _rows(summary: dict[str, Any], options: dict[str, Any]) -> list[tuple[str, str]]:
    length = "" if summary["bytes"] is None else f" ({scaled(summary['bytes'])}B)"
    rows = [("File", summary["path"] + length)]
    rows.append(("Format", summary["format"]))
    if summary["n_devices"] > 1:
        last = summary["n_devices"] - 1
        rows.append(("Device", f"{summary['device']} (choose from 0 to {last} with --device)"))
    if summary["width"]:
        remark = _SIZE_REMARKS[summary["size_source"]]
        rows.append(("Sensor", f"{summary['width']}x{summary['height']}{remark}"))
    if n_events := summary["n_events"]:
        rows.append(("Events", f"{n_events:,} ({summary['n_on'] / n_events:.0%} ON)"))
        length, first, last = (
            format_seconds(summary[key]) for key in ("duration_us", "t_first_us", "t_last_us")
        )
        rows.append(("Duration", f"{length}, from {first} to {last}"))
    else:
        rows.append(("Events", "none"))
    if summary["events_per_second"]:
        rows.append(("Rate", f"{scaled(summary['events_per_second'])}events/s"))
    rows += _band_rows(summary, options)
    if summary["n_frames"]:
        height, width, channels = summary["frame_shape"]
        form = f"{width}x{height}, {channels} channel{'s' * (channels > 1)}"
        rows.append(("Frames", f"{summary['n_frames']:,} ({form}, {summary['frame_dtype']})"))
    if summary["n_imu"]:
        rows.append(("IMU", f"{summary['n_imu']:,} samples"))
    if summary["n_triggers"]:
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in summary["trigger_kinds"].items())
        rows.append(("Triggers", f"{summary['n_triggers']:,} ({kinds})"))
    if summary["n_labelled"]:
        classes = f" ({commonest(summary['box_classes'])})" * bool(summary["box_classes"])
        times = counted(summary["n_labelled"], "labelled time")
        rows.append(("Boxes", f"{summary['n_boxes']:,}{classes} at {times}"))
    for alignment in summary["alignments"]:
        rows.append(("Rig", f"device {alignment['device']}: {_describe_rig(alignment['rig'])}"))
        rows.append(("", describe_outside(alignment)))
    for finding in summary.get("findings", ()):
        device = f"device {finding['device']}: " if summary["n_devices"] > 1 else ""
        rows.append(("Damage" if finding["damage"] else "Remark", device + finding["message"]))
    if "damaged" in summary:
        rows.append(("Check", "damaged" if summary["damaged"] else "no damage"))
    return rows
