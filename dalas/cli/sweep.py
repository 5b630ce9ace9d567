"""`dalas sweep`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from dalas.cli.options import json_option, needed_out_option, show
from dalas_dsp.errors import RunError


@click.command()
@click.argument("spec", type=Path)
@needed_out_option
@click.option("--workers", type=int, metavar="N", help="Local processes. [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
@click.option("--force", is_flag=True, help="Start again, replacing earlier results.")
@json_option
def sweep(
    spec: Path, out: Path, workers: int | None, scheduler: str | None, force: bool, as_json: bool
) -> None:
    """Compare methods over a grid of scenes, settings and link faults.

    Writes results.csv, summary.csv and plots/. Run it again to resume after a stop, or after
    adding seeds, values or methods. SPEC is a TOML file in which lists are axes:

    \b
        seeds = 10
        methods = ["dalas", "voting-srp-phat", "gss"]
        x = "t60"                # along the plots' x axis
        [scene]                  # any option of `dalas simulate`
        t60 = [0.2, 0.4, 0.6]
        [run]                    # any setting
        speakers = "known"
        [radio]                  # any link fault
        loss = [0.0, 0.1]
    """
    from dalas.api.sweep import sweep as run_sweep
    from dalas_sim.sweeps.summary_table import summary_table

    found = run_sweep(spec, out, workers=workers, scheduler=scheduler, force=force)
    rows, failed = len(found.rows), found.failed
    if len(failed) == rows:
        raise RunError(f"all {rows} rows failed; the first: {failed[0]['error']}")
    if as_json:
        summary = {"rows": rows, "failed": len(failed), "summary": found.summary}
        summary["notes"] = found.notes
        click.echo(json.dumps({"results": str(out / "results.csv")} | summary))
        return
    show(summary_table(found))
    click.echo(f"Wrote {rows} rows to {out / 'results.csv'}, with summary.csv and plots/.")
    if failed:
        click.echo(f"{len(failed)} failed; the first: {failed[0]['error']}")
