"""A page for each public module, which mkdocstrings fills from the docstrings."""

import re

import griffe

MODULES = [
    "roboreel",
    "roboreel.transforms",
    "roboreel.mcap",
    "roboreel.formats",
    "roboreel.ray",
    "roboreel.compat.lerobot",
    "roboreel.compat.mcap_data_loader",
    "roboreel.compat.openpi",
    "roboreel.compat.gr00t",
    "roboreel.compat.openvla",
]
_RETURNED = {
    "roboreel": ["roboreel._config.loading.ConfigDataset", "roboreel._tools.check.run.Report"]
}
"""Classes that public functions return, and that users never import."""


def path(module):
    return f"api/{module}.md"


def pages(overview):
    """`overview` has a row for each class that has private members, and lists its public ones."""
    rows = re.findall(r"^\| `(\w+)` \|.*\| (`.*`) \|$", overview, re.MULTILINE)
    members = {name: re.findall(r"`(\w+)`", listed) for name, listed in rows}
    # It reads the source without importing it, so the site builds without torch or Ray.
    loaded = griffe.load("roboreel").modules_collection
    return {path(name): _page(name, loaded[name], members, overview) for name in MODULES}


def _place(name, overview):
    return len(overview.partition(f"\n| `{name}` |")[0])


def _page(name, module, members, overview):
    entries = [f"{name}.{each}" for each in module.exports if f"{name}.{each}" not in MODULES]
    if name == "roboreel":  # In the overview's order, which starts with what is used most.
        entries.sort(key=lambda entry: _place(entry.rpartition(".")[2], overview))
    lines = [f"# {name}", "", module.docstring.value.partition("\n\n")[0], ""]
    for entry in [*entries, *_RETURNED.get(name, [])]:
        lines.append(f"::: {entry}")
        if public := members.get(entry.rpartition(".")[2]):
            lines += ["    options:", "      inherited_members: true", f"      members: {public}"]
        lines.append("")
    return "\n".join(lines)
