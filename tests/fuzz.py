"""Coverage-guided fuzzing: `make fuzz`, or `make fuzz ONLY=cdr`. Each gets FUZZ_SECONDS."""

import os
import subprocess
import sys
from pathlib import Path

import atheris

TARGETS = [
    "container",
    "rosbag1",
    "sqlite",
    "cdr",
    "idl",
    "rvl",
    "flatbuffers",
    "protobuf_batch",
    "json_batch",
    "metadata",
    "selectors",
    "spans",
    "sensors",
    "tfrecord",
]


def fuzz(name):
    with atheris.instrument_imports(include=["roboreel"]):
        from roboreel._formats.messages.encodings import (  # noqa: F401
            flatbuffer,
            json_template,
            protobuf_template,
            ros,
        )
        from roboreel._formats.rlds import reader  # noqa: F401
        from tests.fixtures import mutating

    target, corpus = getattr(mutating, name), Path(mutating.SCRATCH.name) / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(mutating.seeds()[target]):
        (corpus / str(number)).write_bytes(seed)
    limits = [
        f"-max_total_time={os.environ.get('FUZZ_SECONDS', 600)}",
        "-timeout=20",
        "-rss_limit_mb=3000",
    ]

    def run(data):
        mutating.attempt(target, data)

    atheris.Setup([sys.argv[0], str(corpus), *limits, "-verbosity=0", "-print_final_stats=1"], run)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) == 2:
        fuzz(sys.argv[1])
    for name in sys.argv[1:] or TARGETS:
        subprocess.run([sys.executable, "-m", "tests.fuzz", name], check=True)
