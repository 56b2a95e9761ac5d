"""Batches from two robots, and the way back to one robot's commands.

Run `roboreel demo --keep demo` first, in the same working directory.
"""

from pathlib import Path

import numpy as np

import roboreel

dataset = roboreel.from_config(Path(__file__).with_name("robots.yaml"))
batch = next(iter(roboreel.Loader(dataset, batch_size=8)))
print("robots: ", batch["embodiment"])
print("actions:", batch["action"].shape, "with padding in", batch["action_dim_is_pad"].any(axis=0))
print("without a wrist camera:", batch["camera_is_pad"]["wrist"])

# Deployment needs only this file.
dataset.processors["desk"].save("desk.json")
processor = roboreel.Processor.load("desk.json")

recorded = roboreel.Dataset(roboreel.open("demo/lerobot"), windows={"action": range(16)})[10]
inputs = processor.prepare(recorded)
print("policy inputs:", inputs["proprio"].shape, inputs["pixel_values"]["head"].shape)

output = dataset[10]["action"]  # What a perfect policy would answer.
commands = processor.restore(output, recorded)
np.testing.assert_allclose(commands["arm"], recorded["action"][:, :2], atol=1e-5)
print("commands:", {part: values.shape for part, values in commands.items()})
