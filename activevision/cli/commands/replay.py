"""`activevision replay`."""

import logging
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from activevision.cli import signals
from activevision.cli.options import OUTPUT_PATH, PATH, run_options
from activevision.cli.output_paths import create_output_directory
lazy from activevision.cli import plan
lazy from activevision.cli.batch import replay_batch
lazy from activevision.cli.progress import open_progress_bar
lazy from activevision.cli.runner import RunOptions, open_run, run_to_end
lazy from activevision.pipeline.rig import open_file_rig, read_recorded_config
lazy from activevision.report.collector import SummaryCollector
lazy from activevision.report.writer import ReportWriter

log = logging.getLogger(__name__)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, type=PATH)
@run_options
@click.option(
    "--report", type=OUTPUT_PATH, metavar="DIR", help="Write blinks.csv, people.csv and report.html, with no window."
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Files at a time.  [default: one for each core]")
def command(paths: tuple[Path, ...], jobs: int | None, **option_values: Any) -> None:
    """Follow eyes in videos, image directories or recordings.

    Every frame is processed, with its own timestamp. A recording supplies its own settings, which --config and the
    options override. No real head is ever moved.

    Several files, or a directory of videos, run on all cores with no window. `--events all.csv` merges them into one
    file with a `source` column; `--events out/{name}.csv` writes one for each.
    """
    if not paths:
        hint = "A path goes before --serve, which otherwise takes it as its HOST." if option_values["serve"] else None
        raise click.MissingParameter(hint, param_hint="'PATH...'", param_type="argument")
    if report_directory := option_values["report"]:
        if option_values["serve"]:
            raise click.UsageError("--report needs every frame once and in order, so it cannot be used with --serve.")
        if plan.NAME_PLACEHOLDER in str(report_directory):
            raise click.UsageError("One report covers all the files. Give --report a directory without {name}.")
        option_values["no_window"] = True
    options = RunOptions(**option_values)
    if options.head and options.head.lower() != "fovea":
        log.info("Replay never moves a head, so --head is ignored.")
    source_paths = plan.expand_paths(paths)
    if len(paths) == 1 and source_paths == [paths[0]]:
        _replay_file(paths[0], plan.substitute_name(options, plan.get_short_names(paths)[0]))
    else:
        replay_batch(source_paths, options, jobs)


def _replay_file(path: Path, options: RunOptions) -> None:
    """Replay one source. Without a viewer, show a progress bar and treat a signal as an incomplete run."""
    config = options.create_config(read_recorded_config(path))
    collectors = [SummaryCollector()] if options.report else []
    open_rig = partial(open_file_rig, path, config)
    with open_run(options, config, open_rig, source_name=path, extra_sinks=collectors) as run:
        if options.report:
            create_output_directory(options.report)
        if run.has_viewers:
            statistics = run_to_end(run.loop)
        else:
            source = run.rig.seekable_source
            frame_count = source.frame_count if source and not options.duration_s else None
            with open_progress_bar(frame_count, "frame", options.events) as progress_bar:
                statistics = run_to_end(run.loop, lambda _event: progress_bar.update())
    log.info("%s", statistics)
    if not run.has_viewers:
        signals.raise_if_signalled()
    if options.report:
        with closing(ReportWriter(options.report)) as report:
            report.add_source(path, collectors[0].summary)
            report.commit()
