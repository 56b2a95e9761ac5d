"""Opening: one pass over the stores, which finds the episodes, the features and the rate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from roboreel._formats.arrays import agreement, rates
from roboreel._formats.arrays.episodes import Episode, Listing
from roboreel._formats.arrays.layout import Layout
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.plan import Plan, arrays_in, make_plan
from roboreel._formats.arrays.tree import Array, Store, Tree, join
from roboreel.formats import DataError, Notices, UsageError, located

Recognise = Callable[[Tree, Store], Layout | None]


@dataclass
class Survey:
    """
    Attributes:
        fps: The dataset's rate, which the options may have given.
        own_fps: The rate that its files tell.
        clock: How to read its timestamps, if they are usable and agree with `fps`.
    """

    episodes: list[Episode] = field(default_factory=list)
    plan: Plan = field(default_factory=Plan)
    fps: float | None = None
    own_fps: float | None = None
    clock: rates.Clock | None = None


def layout_of(
    tree: Tree, store: Store, recognise: Recognise, options: ArrayOptions
) -> Layout | None:
    """None if the store needs a mapping, and has none."""
    says_where = options.episode_ends or options.episode_groups is not None
    if not says_where and (layout := recognise(tree, store)) is not None:
        return layout
    return Layout() if options.mapped_paths else None


def survey(
    stores: Sequence[Store],
    recognise: Recognise,
    options: ArrayOptions,
    notices: Notices,
    progress: Callable[[int, int], object],
) -> Survey:
    found = Survey()
    stated: dict[str, float | None] = {}
    times: dict[str, Array] = {}
    unknown: list[Store] = []
    first_paths: list[str] = []
    for done, store in enumerate(stores):
        progress(done, len(stores))
        with store.open() as tree:
            if (layout := layout_of(tree, store, recognise, options)) is None:
                unknown.append(store)
                continue
            listing = Listing(tree, store, layout, options, notices)
            if not (filled := listing.from_first_filled(spans := listing.spans())):
                notices.add("skipped-file", f"{store.path} has no episodes.")
                continue
            first = filled[0]
            if not found.episodes:
                arrays = arrays_in(tree, first.group)
                first_paths = list(arrays)
                with located(store.path):
                    found.plan = make_plan(arrays, first.group, layout, options)
            elif layout.is_known:
                agreement.report_newcomers(listing, first, first_paths)
            agreement.keep_what_agrees(listing, filled, found.plan)
            if beside := layout.out_of_reach(store):
                notices.add(
                    "skipped-file",
                    f"{store.root.path} is remote, so {beside} outside it is not looked for. If"
                    " there is one, open the folder that holds both.",
                    feature=beside,
                )
            episodes = listing.episodes(spans, found.plan)
            found.episodes += episodes
            stated[store.path] = layout.rate(tree, first)
            times |= _times(tree, episodes, found.plan)
    progress(len(stores), len(stores))
    for store in unknown:
        _skip(store, bool(found.episodes), notices)
    if not found.episodes:
        raise DataError(f"{stores[0].root.path} has no episodes.", "empty-episode")
    _settle_rate(found, stated, times, options, notices)
    return found


def _skip(store: Store, has_episodes: bool, notices: Notices) -> None:
    if not has_episodes:
        raise UsageError(
            f"{store.path} is in no layout that roboreel knows, so it needs a mapping from arrays"
            f' to features (options= in Python, -c FILE in a command). "roboreel inspect'
            f' {store.root.path}" prints one.'
        )
    notices.add("skipped-file", f"{store.path} is not laid out like the others, and is skipped.")


def _times(tree: Tree, episodes: Sequence[Episode], plan: Plan) -> dict[str, Array]:
    found = {}
    for episode in episodes if plan.times else ():
        array = tree.find(join(episode.span.group, str(plan.times)))
        is_whole = array is not None and len(array) >= episode.rows.stop
        if array is not None and is_whole and array.dtype.kind in "iuf":
            found[episode.names[-1]] = episode.read(array).reshape(len(episode.rows), -1)[:, 0]
    return found


def _settle_rate(
    found: Survey,
    stated: dict[str, float | None],
    times: dict[str, Array],
    options: ArrayOptions,
    notices: Notices,
) -> None:
    name = found.episodes[0].store.path
    clock = rates.clock_of(list(times.values())) if len(times) == len(found.episodes) else None
    if options.timestamps and clock is None:
        raise DataError(f"{name}: {options.timestamps} does not rise in about equal steps.", "rate")
    own = rates.common_rate(stated) if options.fps is None else next(iter(stated.values()))
    found.own_fps = own or (clock.fps if clock else None)
    found.fps = options.fps or found.own_fps
    if found.fps and found.own_fps and not rates.is_close(found.fps, found.own_fps):
        notices.add(
            "rate",
            f"{name} was recorded at {found.own_fps:g} fps, but the options say {found.fps:g},"
            " which is used. No step is dropped; Source.resample does that.",
        )
    if clock and found.fps and rates.is_close(clock.fps, found.fps):
        found.clock = clock
        rates.report_gaps(times, clock, notices)
