"""A two-link arm that follows a ball, and a LeRobot dataset of it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from roboreel._core.arrays import Array
from roboreel._core.progress import Progress
from roboreel._tools.writing.writer import Writer

FPS, EPISODES, STEPS = 30, 4, 90
HEIGHT, WIDTH = 240, 320
JOINTS = ["shoulder", "elbow", "gripper"]
CAMERAS = {
    "front": (1.0, (226, 222, 210)),
    "side": (0.7, (205, 218, 228)),
    "wrist": (1.6, (214, 226, 208)),
}
"""Each camera's zoom and background."""
_BALLS = ("red", "green", "blue", "orange")


def record_lerobot(path: Path, progress: Progress) -> None:
    joints = {"dtype": "float32", "shape": [len(JOINTS)], "names": JOINTS}
    camera = {"dtype": "video", "shape": [HEIGHT, WIDTH, 3]}
    features = {"observation.state": joints, "action": joints}
    features |= {f"observation.images.{name}": camera for name in CAMERAS}
    with Writer(path, fps=FPS, features=features, robot_type="demo") as writer:
        for episode in range(EPISODES):
            for step, frame in enumerate(frames(episode), 1):
                writer.add_frame(frame)
                progress(episode * STEPS + step, EPISODES * STEPS)
            writer.save_episode()


def task(episode: int) -> str:
    return f"reach for the {_BALLS[episode]} ball"


def frames(episode: int) -> Iterator[dict[str, Any]]:
    for step in range(STEPS):
        yield {
            "observation.state": pose(episode, step / FPS),
            "action": pose(episode, (step + 1) / FPS),
            **{
                f"observation.images.{name}": draw(episode, step, *view)
                for name, view in CAMERAS.items()
            },
            "task": task(episode),
        }


def pose(episode: int, seconds: float) -> Array:
    phase = 1.7 * seconds + episode
    return np.array(
        [1.2 + 0.6 * np.sin(phase), 0.9 * np.cos(1.3 * phase), 0.5 + 0.5 * np.sin(2 * phase)],
        np.float32,
    )


def draw(episode: int, step: int, zoom: float, background: tuple[int, int, int]) -> Array:
    state = pose(episode, step / FPS)
    image = Image.new("RGB", (WIDTH, HEIGHT), background)
    pen = ImageDraw.Draw(image)
    links = 65 * zoom * np.exp(-1j * np.cumsum(state[:2]))
    points = [(p.real, p.imag) for p in WIDTH / 2 + 1j * (HEIGHT - 20) + np.cumsum([0, *links])]
    pen.line(points, fill=(60, 64, 72), width=round(12 * zoom), joint="curve")
    (x, y), radius = points[-1], (10 + 8 * float(state[2])) * zoom
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=_BALLS[episode])
    return np.asarray(image)
