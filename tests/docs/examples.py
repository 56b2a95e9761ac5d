"""The manual's examples: finding them, and running them as a reader would.

A page's blocks run in order, in one folder that starts with the data of `roboreel demo`.

- `python` blocks share their variables, and may not warn.
- `sh` blocks run line by line, and each line must succeed.
- A `yaml` or `csv` block starts with `# NAME`, or follows `<!-- file: NAME -->`. It is saved under
  that name, and a later block must use it.
- `<!-- validate: KIND -->` before YAML only parses it, for data that the demo lacks.
- `<!-- not run: REASON -->` before any block leaves it out.
- `text` blocks are output, and are not examples.
"""

import contextlib
import logging
import re
import shlex
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import yaml

from roboreel._cli import app
from roboreel._formats import registry
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.messages.mapping import parse_mapping
from roboreel._integrations.lerobot.recipe import Loading
from roboreel.transforms import _registry

PROJECT = Path(__file__).parents[2]
DEMO = "roboreel demo --keep demo"
_BLOCK = re.compile(r"^(?:<!-- ([\w ]+): ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
_NEEDS_TORCH = re.compile(r'import torch|compat\.lerobot|output="torch"|^roboreel train', re.M)
_PARSERS = {
    "mcap": parse_mapping,
    "arrays": lambda options: ArrayOptions.parse(options, "options"),
    "train": lambda config: Loading.parse(config["roboreel"], "roboreel"),
}


@dataclass(frozen=True)
class Block:
    place: str
    mark: str | None
    note: str | None
    kind: str
    code: str

    @property
    def file(self):
        named = re.match(r"# (\S+\.yaml)\n", self.code) if self.kind == "yaml" else None
        return self.note if self.mark == "file" else named and named[1]


@dataclass(frozen=True)
class Page:
    name: str

    @property
    def text(self):
        return (PROJECT / self.name).read_text()

    @property
    def blocks(self):
        text = self.text
        return [
            Block(f"{self.name}:{len(text[: found.start(4)].splitlines())}", *found.groups())
            for found in _BLOCK.finditer(text)
        ]

    @property
    def examples(self):
        return [b for b in self.blocks if b.mark != "not run" and b.kind not in ("text", "mermaid")]

    @property
    def code(self):
        return "\n".join(block.code for block in self.examples)

    @property
    def needs_torch(self):
        return bool(_NEEDS_TORCH.search(self.code))


PAGES = [
    Page(str(path.relative_to(PROJECT)))
    for path in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
]


def run_page(page, monkeypatch, train=None):
    """In the working folder. `train` takes the arguments of `roboreel train`."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(_registry, "_registered", {})
    variables = {"__name__": "example"}
    for block in page.examples:
        print(f"--- {block.place}")
        if block.file:
            Path(block.file).write_text(block.code)
        elif block.mark == "validate":
            _PARSERS[block.note](yaml.safe_load(block.code))
        elif block.kind == "python":
            exec(compile(block.code, block.place, "exec"), variables)
        elif block.kind == "sh":
            for line in block.code.replace("\\\n", " ").splitlines():
                _run_line(line, monkeypatch, train)
        else:
            raise AssertionError(f"{block.place}: nothing runs this block. Name it, or mark it.")


def _run_line(line, monkeypatch, train):
    """Plain calls of roboreel run in this process, which saves a second of imports for each."""
    print(f"$ {line}")
    words = shlex.split(line, comments=True)
    if " ".join(words) == DEMO:  # The `user_folder` fixture has run it.
        return
    if words[:2] == ["roboreel", "train"]:
        train(*words[2:])
    elif words[:1] == ["roboreel"] and ">" not in words:
        with _as_a_command(monkeypatch):
            app.run(words[1:])
    else:
        own_tools = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"'
        subprocess.run(["bash", "-ec", f"{own_tools}\n{line}"], check=True)


@contextlib.contextmanager
def _as_a_command(monkeypatch):
    log = logging.getLogger("roboreel")
    level = log.level
    with monkeypatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("default")
        patch.setattr(log, "handlers", [])
        patch.setattr(log, "propagate", True)
        try:
            yield
        except SystemExit as ended:
            if ended.code:
                raise AssertionError(f"it exits with {ended.code}") from ended
        finally:
            log.setLevel(level)
