"""The messages that ROS 2 derives from a service or an action. rosbag2 stores only that."""

from __future__ import annotations

import re

SEPARATOR = "=" * 80
_PARTS = {2: ("Request", "Response"), 3: ("Goal", "Result", "Feedback")}
_GOAL_ID = "unique_identifier_msgs/UUID goal_id"
_DERIVED = {
    "_FeedbackMessage": f"{_GOAL_ID}\n{{}}_Feedback feedback",
    "_SendGoal_Request": f"{_GOAL_ID}\n{{}}_Goal goal",
    "_SendGoal_Response": "bool accepted\nbuiltin_interfaces/Time stamp",
    "_GetResult_Request": _GOAL_ID,
    "_GetResult_Response": "int8 status\n{}_Result result",
    "_Event": "service_msgs/ServiceEventInfo info\n{0}_Request[] request\n{0}_Response[] response",
}
_SUFFIXES = re.compile(
    r"(_(Event|Request|Response|Goal|Result|Feedback|FeedbackMessage|SendGoal|GetResult))+$"
)


def interface_of(name: str) -> str:
    """The service or action that a message is derived from, or else the message itself."""
    return _SUFFIXES.sub("", name)


def derived_definition(name: str) -> str | None:
    """That of a message which only wraps the parts of a service or an action."""
    for suffix, definition in _DERIVED.items():
        if name.endswith(suffix):
            return definition.format(name.removesuffix(suffix))
    return None


def as_messages(text: str, name: str) -> tuple[str, str]:
    """A definition with each part between `---` lines made a message, and the first one's name."""
    text = re.sub(r"\A=+\n(SRV|ACTION): .*\n", "", text)
    own, separator, others = text.partition(SEPARATOR)
    first, *rest = re.split(r"^---\s*$", own, flags=re.MULTILINE)
    if (suffixes := _PARTS.get(1 + len(rest))) is None:
        return text, name
    names = [f"{interface_of(name)}_{suffix}" for suffix in suffixes]
    sections = [f"MSG: {each}\n{part}" for each, part in zip(names[1:], rest, strict=True)]
    return f"\n{SEPARATOR}\n".join([first, *sections]) + f"\n{separator}{others}", names[0]
