"""roboreel check"""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_file

_MOST_LISTED, _MOST_HINTED, _MOST_ALIKE = 100, 5, 5
_TOTALS = ("episodes", "frames", "errors", "warnings")


def check(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    overrides: options.Overrides = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Read indexes only; decode nothing.")
    ] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=output_file, help="Also write a report with images."),
    ] = None,
    ray: options.Ray = None,
    json: options.Json = False,
) -> None:
    """Load every sample, and report all that is wrong. Exits with 1 for errors only."""
    from roboreel._tools.check.page import write_page
    from roboreel._tools.check.targets import check_config, check_path

    with options.executor(ray), terminal.progress("Checking") as progress:
        settings = {"quick": quick, "with_preview": html is not None}
        if is_config := Data(path, config, join, episodes, overrides).is_config:
            reports = check_config(path, overrides or (), progress, **settings)
        else:
            reports = [
                check_path(
                    path, config, join, options.parse_episodes(episodes), progress, **settings
                )
            ]
    summaries = [report.summary() for report in reports]
    if json:
        terminal.print_json(summaries[0] if len(summaries) == 1 else _together(path, summaries))
    else:
        for summary in summaries:
            _print(summary, is_config=is_config)
    if html is not None:
        write_page(html, reports)
        terminal.note(f"Wrote {html}.")
    raise typer.Exit(int(any(report.errors for report in reports)))


def _together(path: str, summaries: list[dict[str, Any]]) -> dict[str, Any]:
    totals = {name: sum(each[name] for each in summaries) for name in _TOTALS}
    findings = [
        finding | {"dataset": each["path"]} for each in summaries for finding in each["findings"]
    ]
    return {
        "path": path,
        "ok": not totals["errors"],
        **totals,
        "findings": findings,
        "datasets": summaries,
    }


def _print_hints(summary: dict[str, Any]) -> None:
    hints = {each["episode"]: each["hints"] for each in summary["scores"]}
    worst = summary["consider_dropping"]
    for episode in worst[:_MOST_HINTED]:
        terminal.say(f"hint: episode {episode}: {'; '.join(hints[episode].values())}.")
    if len(worst) > _MOST_HINTED:
        more = len(worst) - _MOST_HINTED
        terminal.say(f"    And {more} more. --html and --json list them all.", "dim")


def _print_findings(findings: list[dict[str, Any]]) -> None:
    """Every error, and the first few warnings of each kind: thousands would hide the errors."""
    seen: Counter[tuple[str, str | None]] = Counter()
    for finding in findings:
        if finding["severity"] != "error" and finding["episode"] is not None:
            kind = finding["code"], finding["feature"]
            seen[kind] += 1
            if seen[kind] > _MOST_ALIKE:
                continue
        terminal.say(
            f"{finding['severity']} [{finding['code']}] {finding['message']}",
            "red" if finding["severity"] == "error" else None,
        )
        if not finding["message"].endswith(finding["remedy"]):
            terminal.say(f"    {finding['remedy']}", "dim")
    for (code, feature), count in seen.items():
        if count > _MOST_ALIKE:
            about = f" for {feature}" if feature else ""
            terminal.say(
                f"warning [{code}] And {count - _MOST_ALIKE:,} more{about}."
                " --html and --json list them all."
            )


def _print(summary: dict[str, Any], *, is_config: bool) -> None:
    _print_findings(summary["findings"])
    _print_hints(summary)
    counts = terminal.counted(**{name: summary[name] for name in _TOTALS})
    terminal.say(f"{summary['path']}: {counts}", "bold")
    if summary["leave_out"] and summary["keep"] and is_config:
        terminal.say("To leave the faulty episodes out, add to this directory's group:")
        terminal.say(f"    exclude_episodes: {{DIRECTORY: {summary['leave_out']}}}")
    elif summary["leave_out"] and summary["keep"]:
        name, listed = (
            ("episodes", summary["keep"])
            if len(summary["keep"]) <= _MOST_LISTED
            else ("exclude_episodes", summary["leave_out"])
        )
        terminal.say("To leave the faulty episodes out:")
        terminal.say(f"    roboreel.open(..., {name}={listed})")
        terminal.say(f"    roboreel train ... --dataset.{name}='{listed}'")
        terminal.say(f"    roboreel convert ... --drop {','.join(map(str, summary['leave_out']))}")
