"""What each kind of selector gives to one episode: the stamps that bound it, then its values."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.audio import Sound
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.dtypes import as_dtype, describe_rounding
from roboreel._formats.messages.readings import read_tracks
from roboreel._formats.messages.rotation_forms import in_form
from roboreel._formats.messages.selectors import Numbers
from roboreel._formats.messages.signals import Signal, history
from roboreel._formats.messages.steps import Note, Steps, note_on
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.tf.poses import NAMES
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.tracks import Track
from roboreel._formats.messages.vectors import Dimensions


@dataclasses.dataclass(frozen=True)
class Setting:
    """The episode that is being aligned."""

    streams: Streams
    span: Span
    period: float
    steps: Steps
    notes: list[Note]


class Input(ABC):
    timelines: list[Timeline]
    """Cut to the episode."""

    def __init__(self, setting: Setting, numbers: Numbers, dimensions: Dimensions) -> None:
        self.numbers, self._setting, self._dimensions = numbers, setting, dimensions
        self._steps, self._span, self._count = setting.steps, setting.span, numbers.last or 1
        self._read(setting.streams)

    @abstractmethod
    def _read(self, streams: Streams) -> None: ...

    def vector(self, dtype: str) -> Array:
        """[steps, width]"""
        raise NotImplementedError

    def signals(self, dtype: str) -> list[Signal]:
        """For `last`, with columns counted from this input's first."""
        raise NotImplementedError

    def _cut(self, timeline: Timeline) -> Timeline:
        return self._span.cut(timeline, self._setting.period, bridges_gaps=bool(self.numbers.tf))

    def _history(self, stamps: Ints) -> tuple[slice, Ints]:
        return history(stamps, self._steps.times, self._count, self._span.run[0])

    def _finished(self, values: Array, dtype: str) -> Array:
        return as_dtype(self.numbers, in_form(self.numbers, self._dimensions.names, values), dtype)


def input_for(setting: Setting, numbers: Numbers, dimensions: Dimensions) -> Input:
    if numbers.tf or numbers.points:
        return (_Pose if numbers.tf else _Cloud)(setting, numbers, dimensions)
    return (_Audio if setting.streams.sound(numbers) else _Field)(setting, numbers, dimensions)


class _Field(Input):
    def _read(self, streams: Streams) -> None:
        self._tracks, notes = read_tracks(streams, self.numbers, self._dimensions)
        self._setting.notes.extend(notes)
        self.timelines = [self._cut(track.timeline) for track in self._tracks]

    def vector(self, dtype: str) -> Array:
        shape = len(self._steps.times), len(self._dimensions.names)
        vector = np.empty(shape, np.float64 if self.numbers.rotation else dtype)
        for whole, timeline in zip(self._tracks, self.timelines, strict=True):
            track = dataclasses.replace(whole, timeline=timeline)
            self._note_rounding(track.fill(vector, self._sample(track)))
        return self._finished(vector, dtype) if self.numbers.rotation else vector

    def signals(self, dtype: str) -> list[Signal]:
        signals = []
        for track, timeline in zip(self._tracks, self.timelines, strict=True):
            self._steps.choose(timeline, "previous")
            needed, latest = self._history(track.timeline.stamps)
            recorded = track.values[track.timeline.items[needed]]
            samples = self._finished(recorded, dtype)
            if self.numbers.rotation:
                return [Signal(samples, latest, np.arange(samples.shape[1]))]
            self._note_rounding(describe_rounding(track.names, recorded, samples))
            signals.append(Signal(samples, latest, np.array(track.columns)))
        return signals

    def _sample(self, track: Track) -> Array:
        if self.numbers.hold:
            return track.held(self._steps.times)
        chosen = self._steps.choose(track.timeline, self.numbers.align)
        if self.numbers.align == "linear" and not self._steps.is_paired:
            return track.interpolated(self._steps.times)
        return track.at(chosen)

    def _note_rounding(self, rounding: str | None) -> None:
        if rounding:
            self._setting.notes.append(note_on("rounded-integers", self.numbers.selector, rounding))


class _Pose(Input):
    def _read(self, streams: Streams) -> None:
        self._chain = streams.chain(self.numbers, self._span)
        self.timelines = list(map(self._cut, self._chain.timelines))

    def vector(self, dtype: str) -> Array:
        self._note_ages()
        return self._at(self._steps.times, dtype)

    def signals(self, dtype: str) -> list[Signal]:
        """At the stamps of its densest edge, from when all its edges are known."""
        self._note_ages()
        stamps, edges = self._steps.times, self._chain.timelines
        if edges:
            start, own = max(edge.stamps[0] for edge in edges), edges[0].stamps
            stamps = np.concatenate([[start], own[own.searchsorted(start, side="right") :]])
        needed, latest = self._history(stamps)
        samples = self._at(stamps[needed], dtype)
        return [Signal(samples, latest, np.arange(samples.shape[1]))]

    def _note_ages(self) -> None:
        """An episode may lie within one gap, which only the stamps around it show to be one."""
        for timeline in self._chain.timelines:
            self._steps.choose(self._span.around(timeline), "previous")

    def _at(self, times: Ints, dtype: str) -> Array:
        columns = [NAMES.index(name) for name in self._dimensions.names]
        return self._finished(self._chain.at(times)[:, columns], dtype)


class _Audio(Input):
    def _read(self, streams: Streams) -> None:
        whole, sound = streams.whole_timeline(self.numbers), streams.sound(self.numbers)
        assert sound is not None
        self._sound: Sound = sound
        if sound.channels != (expected := len(self._dimensions.names)):
            fault = f"has {sound.channels} channels, but the dataset's first has {expected}."
            raise DataError(f"{whole.stream} {fault}", "width")
        self._in_run = whole.only(slice(*whole.stamps.searchsorted(self._span.run)))
        self.timelines = [self._cut(whole)]

    def signals(self, dtype: str) -> list[Signal]:
        self._steps.choose(self.timelines[0], "previous")
        stamps, samples = self._sound.samples(self._in_run, self._steps.times, self._count)
        if not len(stamps) or stamps[0] > self._steps.times[-1]:
            raise DataError(f"{self._in_run.stream} has only empty messages.", "no-messages")
        needed, latest = self._history(stamps)
        columns = np.arange(samples.shape[1])
        return [Signal(self._finished(samples[needed], dtype), latest, columns)]


class _Cloud(Input):
    def _read(self, streams: Streams) -> None:
        self.timelines = [self._cut(streams.whole_timeline(self.numbers))]

    def vector(self, dtype: str) -> Array:
        """Each step's message. Its points are drawn when they are asked for."""
        (timeline,) = self.timelines
        return timeline.items[self._steps.choose(timeline, self.numbers.align)][:, None]
