"""Draws docs/images from what the library really returns: `make figures`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import roboreel
from roboreel import transforms as T

IMAGES = Path(__file__).parents[1] / "images"
INK, PALE, BLUE, ORANGE = "#20242c", "#e4e7ec", "#9cc3f0", "#f7b267"


class Canvas:
    """Drawn at twice its size, for sharp text."""

    def __init__(self, width, height):
        self.image = Image.new("RGB", (2 * width, 2 * height), "white")
        self._pen = ImageDraw.Draw(self.image)

    def text(self, x, y, text, anchor="lm"):
        self._pen.text((2 * x, 2 * y), text, INK, ImageFont.load_default(28), anchor)

    def box(self, x, y, width, height, colour, label=""):
        self._pen.rectangle((2 * x, 2 * y, 2 * (x + width), 2 * (y + height)), colour)
        self.text(x + width / 2, y + height / 2, label, "mm")

    def line(self, *points, colour=INK, width=2):
        self._pen.line([2 * each for each in points], colour, width)

    def dot(self, x, y, radius, colour):
        self._pen.circle((2 * x, 2 * y), 2 * radius, colour)

    def frame(self, x, y, side, values):
        image = Image.fromarray(np.ascontiguousarray(values.transpose(1, 2, 0)))
        self.image.paste(image.resize((2 * side, 2 * side)), (2 * x, 2 * y))

    def save(self, name):
        self.image.quantize(256, dither=Image.Dither.NONE).save(IMAGES / name, optimize=True)


def windows(demo):
    source = roboreel.open(demo / "lerobot", episodes=[0]).trim(lambda _: slice(8))
    source = source.with_feature("step", lambda episode: np.arange(episode.length))
    canvas = Canvas(760, 190)
    canvas.text(10, 22, "an episode")
    for step in range(8):
        canvas.box(204 + 50 * step, 8, 44, 28, PALE, str(step))
    for row, (sample, offsets) in enumerate([(2, range(4)), (6, range(4)), (0, [-2, -1, 0])]):
        found = roboreel.Dataset(source, ["step"], {"step": offsets})[sample]
        y = 58 + 42 * row
        canvas.text(10, y + 5, f"sample {sample}")
        canvas.text(10, y + 22, str(offsets).replace("0, 4", "4"))
        for offset, step, is_pad in zip(offsets, found["step"], found["step_is_pad"], strict=True):
            canvas.box(
                204 + 50 * (sample + offset), y, 44, 28, ORANGE if is_pad else BLUE, str(step)
            )
    canvas.box(520, 149, 14, 14, ORANGE)
    canvas.text(542, 156, "padding: <key>_is_pad is true")
    canvas.save("windows.png")


def alignment(demo):
    """The messages that a step took are found by their values."""
    path = demo / "mcap/episode_0.mcap"
    mapping = {"states": ["/joint_states.position"], "images": ["/front/image/compressed"]}
    source = roboreel.open(path, mcap=mapping | {"fps": 13})
    episode, (raw,) = source.episodes[0], roboreel.mcap.episodes(path)
    joint_times, joints, _ = raw.column("/joint_states.position")
    frame_times = np.array([each.log_time for each in raw.messages(mapping["images"])])
    every_frame = roboreel.Dataset(roboreel.open(path, mcap={"images": mapping["images"]}))
    frames = every_frame.batch(range(10))["observation.images.front"]

    def x(time):
        return 190 + (int(time) - int(episode.stamps[0])) * 2.15e-6

    canvas = Canvas(760, 190)
    for y, label in (30, "camera, 30 Hz"), (95, "steps, fps: 13"), (160, "joints, 200 Hz"):
        canvas.text(10, y, label)
        canvas.line(170, y, 750, y, colour=PALE)
    for times, y, radius in (frame_times, 30, 6), (joint_times, 160, 2.5):
        for time in (each for each in times if x(each) < 750):
            canvas.dot(x(time), y, radius, "#98a2b3")
    for step, time in enumerate(episode.stamps[:4]):
        sample = roboreel.Dataset(source)[step]
        frame = (frames == sample["observation.images.front"]).all(axis=(1, 2, 3)).argmax()
        joint = (joints.astype(np.float32) == sample["observation.state"]).all(axis=1).argmax()
        for taken, y, colour in (frame_times[frame], 30, ORANGE), (joint_times[joint], 160, BLUE):
            canvas.line(x(time), 95, x(taken), y, colour=colour, width=5)
            canvas.dot(x(taken), y, 6, colour)
        canvas.box(x(time) - 14, 81, 28, 28, PALE, str(step))
    canvas.save("alignment.png")


def shuffles(demo):
    """The demo's video has a keyframe every two frames, so this records one with longer GOPs."""
    features = {"camera": {"dtype": "video", "shape": [64, 64, 3]}}
    with roboreel.Writer(demo / "gops", 30, features, codec="h264", keyframe_interval=32) as writer:
        for _ in range(8):
            for _ in range(256):
                writer.add_frame({"camera": np.zeros((64, 64, 3), np.uint8), "task": "rest"})
            writer.save_episode()
    dataset = roboreel.Dataset(roboreel.open(demo / "gops"), image_size=8)
    canvas = Canvas(760, 290)
    for column, shuffle in enumerate([True, "rolling", "blocks"]):
        window = {} if shuffle is True else {"shuffle_window": 512}
        loader = roboreel.Loader(dataset, 256, shuffle=shuffle, **window)
        order = np.concatenate([batch["index"] for batch in loader])
        left = 10 + 250 * column
        canvas.text(left + 120, 14, f"shuffle={shuffle!r}".replace("'", '"'), "mm")
        canvas.box(left, 28, 240, 234, "#f4f6f9")
        for place, row in enumerate(order):
            canvas.dot(
                left + 2 + 236 * place / len(order), 260 - 230 * row / len(order), 0.8, "#1f5fae"
            )
    canvas.text(380, 277, "across: place in the epoch        up: place in the dataset", "mm")
    canvas.save("shuffles.png")


def augmentations(demo):
    source, key = roboreel.open(demo / "lerobot"), "observation.images.front"
    rows = [
        T.RandomScaleCrop(scale=0.7),
        T.RandomRotation(degrees=20, interpolation="bilinear"),
        T.RandomAffine(degrees=0, translate=(0.2, 0.2)),
        T.ColorJitter(brightness=0.3, contrast=0.4, saturation=0.5, hue=0.2),
    ]
    canvas = Canvas(760, 30 + 116 * len(rows))
    for column, label in enumerate(["original", *(f"epoch {epoch}" for epoch in range(4))]):
        canvas.text(226 + 116 * column, 14, label, "mm")
    plain = roboreel.Dataset(source, [key], image_size=224)[40][key]
    for row, step in enumerate(rows):
        dataset = roboreel.Dataset(source, [key], image_size=224, image_transforms=[step])
        drawn = [dataset.batch([40], epoch)[key][0] for epoch in range(4)]
        canvas.text(10, 84 + 116 * row, type(step).__name__)
        for column, values in enumerate([plain, *drawn]):
            canvas.frame(170 + 116 * column, 28 + 116 * row, 112, values)
    canvas.save("augmentations.png")


def resizing(demo):
    source, key = roboreel.open(demo / "lerobot"), "observation.images.front"
    canvas = Canvas(640, 180)
    for column, mode in enumerate(["stretch", "crop", "pad", "pad_top_left"]):
        canvas.text(80 + 160 * column, 14, mode, "mm")
        frame = roboreel.Dataset(source, [key], image_size=288, resize=mode)[40][key]
        canvas.frame(8 + 160 * column, 28, 144, frame)
    canvas.save("resizing.png")


def draw_all(demo):
    for figure in windows, alignment, shuffles, augmentations, resizing:
        figure(demo)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ROBOREEL_CACHE_DIR"] = f"{scratch}/cache"
        command = [sys.executable, "-m", "roboreel", "demo", "--keep", f"{scratch}/demo"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        draw_all(Path(scratch, "demo"))
