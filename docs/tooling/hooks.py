"""MkDocs hooks: the pages and tables that come from the code, and from outside docs/."""

import logging
import posixpath
import re
from pathlib import Path

import api_pages
import command_tables
import key_tables
from mkdocs.structure.files import File

from roboreel._tools.check.findings import _REMEDIES

ROOT = Path(__file__).parents[2]
log = logging.getLogger("mkdocs.hooks")

_ABOUT = [
    name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md") if (ROOT / name).exists()
]
_EXAMPLES = ("examples/npz_format", "examples/two_robots")
_OUTSIDE = {
    "README.md": "index.md",
    **{name: name.lower() for name in _ABOUT},
    **{folder: f"{folder}.md" for folder in _EXAMPLES},
}
"""The site's page for each file or folder of the repository that lies outside docs/."""


def on_config(config):
    sections = {name: pages for entry in config.nav for name, pages in entry.items()}
    sections["API"] += [{module: api_pages.path(module)} for module in api_pages.MODULES]
    sections["Project"] += [page for page in _OUTSIDE.values() if page != "index.md"]


def on_files(files, config):
    pages = {page: _text_of(ROOT / name) for name, page in _OUTSIDE.items()}
    pages |= api_pages.pages((ROOT / "docs/reference/api.md").read_text())
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    if uri == "reference/commands.md":
        markdown += "\n".join(["", *command_tables.sections()])
    if uri == "reference/config-keys.md":
        markdown = key_tables.completed(markdown, log.warning)
    if uri == "reference/checking.md":
        for code in " ".join(_REMEDIES.values()).split():
            if f"`{code}`" not in markdown:
                log.warning("%s does not list the code %s.", uri, code)
    folder = "" if uri in _OUTSIDE.values() else posixpath.dirname(f"docs/{uri}")
    return re.sub(
        r"\[([^\]]*)\]\(([\w./-]+)(#[\w-]+)?\)", lambda link: _relinked(link, folder, uri), markdown
    )


def _text_of(path):
    if path.is_file():
        return path.read_text()
    files = sorted(each for each in path.iterdir() if each.suffix in (".py", ".toml", ".yaml"))
    listed = (f"## {each.name}\n\n```{each.suffix[1:]}\n{each.read_text()}```\n" for each in files)
    return "\n".join([f"# Example: {path.name}\n", *listed])


def _relinked(link, folder, uri):
    """Pages link as a git host needs. A file that the site lacks is named, and not linked."""
    text, target = link[1], posixpath.normpath(posixpath.join(folder, link[2]))
    if not (ROOT / target).exists():
        return link[0]  # MkDocs reports it.
    if target.startswith("docs/"):
        page = target.removeprefix("docs/")
    elif not (page := _OUTSIDE.get(target) or _OUTSIDE.get(posixpath.dirname(target))):
        return text
    return f"[{text}]({posixpath.relpath(page, posixpath.dirname(uri) or '.')}{link[3] or ''})"
