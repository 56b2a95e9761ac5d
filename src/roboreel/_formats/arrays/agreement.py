"""Arrays that nobody asked for, and that not all episodes have alike, are no features.

A simulator's `states` is as wide as its scene, which differs within LIBERO and RoboCasa.
"""

from __future__ import annotations

from collections.abc import Sequence

from roboreel._formats.arrays.episodes import Listing
from roboreel._formats.arrays.keys import key_of
from roboreel._formats.arrays.layout import Span
from roboreel._formats.arrays.plan import Plan
from roboreel._formats.arrays.tree import join
from roboreel.formats import Notices


def keep_what_agrees(listing: Listing, spans: Sequence[Span], plan: Plan) -> None:
    """A store's first episode speaks for the others, except in the layout's `uneven` arrays."""
    for key in list(plan.unasked):
        (path,), shape = plan.vectors[key].paths, plan.features[key].shape
        for span in spans if path.startswith(listing.layout.uneven) else spans[:1]:
            array = listing.tree.find(join(span.group, path))
            if array is None and span is spans[0]:
                why = f"{listing.store.path} lacks it"
            elif array is None or not len(array) or (array.shape[1:] or (1,)) == shape:
                continue
            else:
                why = (
                    f"its rows have the shape {list(shape)} in the first episode, but"
                    f" {list(array.shape[1:])} in {array.name}"
                )
            plan.leave_out(key, f"{path} is left out, since {why}.")
            listing.notices.add("absent-feature", plan.absent[key], feature=key)
            break


def keep_what_all_have(plans: Sequence[Plan], names: Sequence[str], notices: Notices) -> None:
    """For datasets that are opened as one list, and so are concatenated."""
    for key in dict.fromkeys(key for plan in plans for key in plan.unasked):
        features = [plan.features.get(key) for plan in plans]
        odd = [name for name, each in zip(names, features, strict=True) if each != features[0]]
        if odd:
            why = f"{key} is left out, since {names[0]} and {odd[0]} do not have it alike."
            for plan in (plan for plan in plans if key in plan.unasked):
                plan.leave_out(key, why)
            notices.add("absent-feature", why, feature=key)


def report_newcomers(listing: Listing, span: Span, first: Sequence[str]) -> None:
    """`first` are the arrays of the dataset's first episode."""
    paths = [path for path in listing.tree.paths(span.group) if path not in first]
    if new := [path for path in paths if key_of(path).startswith("observation.")]:
        listing.notices.add(
            "absent-feature",
            f"{listing.store.path} has observations that the first episode lacks, such as"
            f" {new[0]}. They are left out. To read them, open such files apart.",
        )
