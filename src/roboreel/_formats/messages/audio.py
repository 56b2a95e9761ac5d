"""Uncompressed audio messages as a signal: float samples from -1 to 1, a column a channel."""

from __future__ import annotations

import base64
import functools
import itertools
import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND, header_path, stamps_of
from roboreel._formats.messages.selectors import Numbers
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.topic import Topic

_FORMATS = {"u8": "u1", "s16": "<i2", "s32": "<i4", "f32": "<f4"}
_TYPED_ARRAYS = ("float32_data", "int32_data", "int16_data", "int8_data", "uint8_data")
_INFO = ("channels", "sample_format", "sample_rate", "coding_format")
_STATE_IT = "Give its selector sample_format (s16le, s32le, f32le or u8) and channels."


class _Block(NamedTuple):
    samples: Array
    rate: float | None


def is_audio(topic: Topic) -> bool:
    return re.search(r"Audio(Data)?(Stamped)?$", topic.type) is not None


class Sound:
    """Reads foxglove.RawAudio, and audio_common's AudioData, AudioDataStamped and AudioStamped."""

    def __init__(self, topic: Topic, numbers: Numbers, others: Mapping[str, Topic]) -> None:
        self._topic, self._others = topic, others
        asked = {"sample_format": numbers.sample_format, "channels": numbers.channels}
        self._asked = {name: value for name, value in asked.items() if value}
        self.channels = self._block(topic.first()).samples.shape[1]
        has_stamp = header_path(topic.decode(topic.first())) is not None
        self._captured = stamps_of(topic, "header") if has_stamp else None
        self._offset = round(numbers.offset * SECOND)

    def samples(self, timeline: Timeline, steps: Ints, count: int) -> tuple[Ints, Array]:
        """The times and samples of the messages that these steps need."""
        first, stop = timeline.stamps.searchsorted(steps[[0, -1]], side="right")
        blocks, heard = list[tuple[Ints, Array]](), 0
        for place in range(stop - 1, -1, -1):
            if place < first and heard >= count:
                break
            blocks.append(self._timed(int(timeline.items[place]), int(timeline.stamps[place])))
            heard += int((blocks[-1][0] <= steps[0]).sum())
        times, samples = map(np.concatenate, zip(*reversed(blocks), strict=True))
        return np.maximum.accumulate(times), samples

    def _timed(self, message: int, stamp: int) -> tuple[Ints, Array]:
        """A sample counts once its message has come, and its own moment too, if that is stated."""
        samples, rate = self._block(message)
        if samples.shape[1] != self.channels:
            fault = f"has {samples.shape[1]} channels, but the first has {self.channels}."
            raise DataError(f"{self._topic.label(message)} {fault}", "width")
        start = None if self._captured is None else int(self._captured[message]) + self._offset
        if start is None or not rate or not 0 <= stamp - start < SECOND:
            return np.full(len(samples), stamp), samples
        own = start + np.rint(np.arange(len(samples)) * SECOND / rate).astype(np.int64)
        return np.maximum(own, stamp), samples

    def _block(self, message: int) -> _Block:
        fields = _flattened(self._topic.decode(message))
        try:
            info = {} if fields.keys() & {"format", "sample_format"} else self._info
            return _decoded(info | fields | self._asked)
        except DataError as error:
            raise error.at(self._topic.label(message)) from error

    @functools.cached_property
    def _info(self) -> dict[str, Any]:
        """What the AudioInfo topics that may be its own agree on."""
        topics = _infos_of(self._topic, self._others)
        stated = [
            _flattened(topic.decode(message)) | self._asked
            for topic in topics
            for first, stop in itertools.pairwise(topic.starts.tolist())
            for message in ([first, stop - 1] if first < stop else [])
        ]
        agreed = {
            name: stated[0].get(name)
            for name in _INFO
            if len({str(each.get(name)) for each in stated}) == 1
        }
        if stated and agreed.keys() < {*_INFO} and len(self._asked) < 2:
            raise DataError(
                f"several formats are stated for it, on {' and '.join(t.name for t in topics)}."
                f" {_STATE_IT}",
                "bad-message",
            )
        return agreed


def _infos_of(topic: Topic, topics: Mapping[str, Topic]) -> list[Topic]:
    """Of the AudioInfo topics in its namespace, those named as it is, or else as no audio is."""
    namespace = posixpath.dirname(topic.name)
    beside = [each for each in topics.values() if posixpath.dirname(each.name) == namespace]
    infos = [each for each in beside if each.type.endswith("AudioInfo") and each.count]
    taken = [_words(each) for each in beside if is_audio(each)]
    own = [each for each in infos if _words(each) == _words(topic)]
    return own or [each for each in infos if _words(each) not in taken]


def _words(topic: Topic) -> set[str]:
    return {*posixpath.basename(topic.name).split("_")} - {"info", "data", "stamped"}


def _flattened(message: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in message.items() if isinstance(message, dict) else ():
        fields |= _flattened(value) if isinstance(value, dict) else {name: value}
    return fields


def _decoded(fields: Mapping[str, Any]) -> _Block:
    if (coding := str(fields.get("coding_format") or "wave")).lower() not in ("wave", "wav", "pcm"):
        raise DataError(f"it is {coding} audio, but only PCM is read. Record wave.", "bad-message")
    channels = fields.get("channels") or fields.get("number_of_channels")
    rate = fields.get("sample_rate") or fields.get("rate")
    typed = [fields[name] for name in _TYPED_ARRAYS if isinstance(fields.get(name), np.ndarray)]
    stated = str(fields.get("sample_format") or fields.get("format")).lower()
    dtype = _FORMATS.get(re.sub(r"^pcm[-_]|_?le$", "", stated))
    if not (typed or dtype) and stated != "none":
        known = "s16le, s32le, f32le and u8"
        raise DataError(
            f"its samples are {stated!r:.40}, but only {known} are read.", "bad-message"
        )
    if not isinstance(channels, int) or channels < 1 or not (typed or dtype):
        raise DataError(f"it does not say how its samples are stored. {_STATE_IT}", "bad-message")
    try:
        data = fields.get("data", b"")
        data = base64.b64decode(data) if isinstance(data, str) else data
        if re.match(rb"(?s)RIFF.{4}WAVE", bytes(data[:12])):
            fault = "it holds a WAV file's header, but only bare samples are read."
            raise DataError(fault, "bad-message")
        values = (max(typed, key=len) if typed else np.frombuffer(data, dtype)).reshape(
            -1, channels
        )
    except (TypeError, ValueError) as error:
        fault = f"its data is no whole number of samples in {channels} channels ({error})."
        raise DataError(fault, "bad-message") from error
    scale = 1 if values.dtype.kind == "f" else 2 ** (8 * values.itemsize - 1)
    samples = values.astype(np.float32) / np.float32(scale) - np.float32(values.dtype.kind == "u")
    return _Block(samples, rate if isinstance(rate, int | float) and rate >= 1 else None)
