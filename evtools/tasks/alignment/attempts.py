"""What to compare of two recordings, and what next if that fails."""

from collections.abc import Iterator, Sequence

from evtools.core.choices import Footage
from evtools.core.parallel import ordered_map
from evtools.core.progress import Progress
from evtools.core.recording import Recording
from evtools.ops.alignment.event_survey import EventSurvey
from evtools.ops.alignment.focus import active_span, lamps
from evtools.ops.alignment.frame_survey import FrameSurvey
from evtools.ops.alignment.survey import Survey
from evtools.tasks.alignment.rigs import Pair
from evtools.tasks.opening import holds_nothing

# Of the progress, for each camera.
_SURVEY_SHARE = 0.3


def attempts(
    recordings: Sequence[Recording], uses: Sequence[Footage] | None, progress: Progress
) -> Iterator[Pair]:
    """Events where a camera has them, and failing that frames with frames; each whole at first."""
    held = [
        {"events": each.first_event_time() is not None, "frames": len(each.frame_times()) > 0}
        for each in recordings
    ]
    kinds = uses or ["events" if has["events"] else "frames" for has in held]
    for recording, has, kind in zip(recordings, held, kinds, strict=True):
        if not has[kind]:
            raise holds_nothing(recording, kind if uses else "events or frames")
    may_fall_back = not uses and "events" in kinds and all(has["frames"] for has in held)
    for each in [kinds] + [["frames", "frames"]] * may_fall_back:
        yield (pair := _surveyed(recordings, each, progress))
        if (focused := Pair(*map(_focused, pair))) != pair:
            yield focused


def _surveyed(recordings: Sequence[Recording], kinds: Sequence[str], progress: Progress) -> Pair:
    done = [0.0, 0.0]

    def survey(number: int) -> Survey:
        def advance(fraction: float) -> None:
            done[number] = fraction
            progress(sum(done) * _SURVEY_SHARE, 0)

        kind = EventSurvey if kinds[number] == "events" else FrameSurvey
        return kind(recordings[number], advance)

    return Pair(*ordered_map(survey, range(2), recordings[0].threads))


def _focused(survey: Survey) -> Survey:
    ignored = lamps(survey)
    span, recording = active_span(survey, ignored), survey.recording
    if span is not None:
        recording = recording.between(*(survey.start_us + round(t) for t in span))
    elif (
        not ignored.any()
        or not survey.overview.activity(survey.duration)[0, ~ignored.ravel()].any()
    ):
        return survey
    if survey.kind == "frames":
        return FrameSurvey(recording, lambda fraction: None)
    return EventSurvey(recording, lambda fraction: None, survey.overview.pixels_of(ignored))
