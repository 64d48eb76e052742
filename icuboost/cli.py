"""The command line: parse, delegate, print. Commands import what they need, so that --help is fast."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from icuboost import progress
from icuboost.errors import InputError
from icuboost.plugins import registry
from icuboost.report import json_output, terminal
lazy from icuboost.workflows.invocation import Invocation

progress.set_listener(terminal)

app = typer.Typer(
    help="Experiments on intensive-care data: anchor boosting across hospitals, and an SaO2 virtual sensor.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they can print local variables, which may be patient data
    rich_markup_mode=None,
)

OverridesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Hydra overrides.")
]
ConfigOption = Annotated[
    Path | None, typer.Option(help="Start from a run's config.yaml, or a locked config.")
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, and all else to standard error.")
]
ModelFileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A model from export or adapt.")]
SitesOption = Annotated[
    list[str] | None, typer.Option("--site", help="Use only this site or environment. Repeat it for several.")
]
UnitsCheckedOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CONCEPT", help="Accept this input's values, however unlike the training data."),
]


@contextmanager
def open_json_document(as_json: bool) -> Iterator[dict[str, Any]]:
    """The document that a command fills. With --json, nothing else reaches standard output."""
    document: dict[str, Any] = {}
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        yield document
    if as_json:
        print(json.dumps(document, allow_nan=False))


@app.callback()
def prepare_store() -> None:
    # MLflow's own API reads the stored locations too, so any command updates those of a moved store.
    from icuboost.tracking.store_database import relocate_default_store

    relocate_default_store()


@app.command("run", epilog="Example: icuboost run model=v4 task=sao2")
def handle_run(
    settings: OverridesArgument = None, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Evaluate one model, and store the run."""
    from icuboost.config import expand
    from icuboost.workflows import runner

    with open_json_document(as_json) as document:
        record = runner.run_experiment(
            expand.parse_experiment(settings or [], config), Invocation.from_command_line(sys.argv[1:])
        )
        terminal.print_record(record)
        document |= json_output.serialize_run(record)


@app.command("sweep", epilog="Example: icuboost sweep gamma=1,2,4,...")
def handle_sweep(
    settings: OverridesArgument = None, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Evaluate every combination of the listed values, or a study (experiment=NAME)."""
    from icuboost.config import expand
    from icuboost.workflows.sweep import format_run_label, run_sweep

    with open_json_document(as_json) as document:
        result = run_sweep(
            expand.parse_sweep(settings or [], config), Invocation.from_command_line(sys.argv[1:])
        )
        terminal.print_record(result.parent)
        document |= json_output.serialize_sweep(result.parent, result.children)
    for experiment, failure in result.failures:
        reason = failure.error if isinstance(failure.error, InputError) else failure.traceback
        terminal.log_message(f"{format_run_label(experiment)} failed:\n{reason}", "red")
    if result.failures:
        raise typer.Exit(
            2 if all(isinstance(failure.error, InputError) for _, failure in result.failures) else 1
        )


@app.command("tune", epilog="Example: icuboost tune model=v4 task=sao2 --trials 30 --out locked.yaml")
def handle_tune(
    settings: OverridesArgument = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="Trials in each search.")] = 20,
    out: Annotated[Path | None, typer.Option(help="Write the locked config here too.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search a model's settings, report the nested score, and lock the result."""
    from icuboost.config import expand
    from icuboost.workflows import tuning

    with open_json_document(as_json) as document:
        experiment = expand.parse_experiment(settings or [], config or tuning.DEFAULT_CONFIG)
        record = tuning.tune_model(experiment, trials, out, Invocation.from_command_line(sys.argv[1:]))
        terminal.print_record(record)
        document |= json_output.serialize_run(record)


@app.command("compare", epilog="Example: icuboost compare 3f9a2c1b latest")
def handle_compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN RUN...", help="Ids, id prefixes, directories or 'latest'.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Paired differences between runs that scored the same rows: each run minus the first."""
    from icuboost.config import expand
    from icuboost.workflows import stored_runs

    with open_json_document(as_json) as document:
        findings = stored_runs.compare_runs(stored_runs.load_runs(*expand.split_tracking_arguments(runs)))
        terminal.print_findings(findings)
        document |= json_output.serialize_findings(findings)


@app.command("features", epilog="Example: icuboost features task=lactate --out lactate.parquet")
def handle_features(
    out: Annotated[Path, typer.Option(help="A .parquet or .csv file.")],
    settings: OverridesArgument = None,
    stay_columns: Annotated[
        list[str] | None, typer.Option(metavar="NAME,NAME", help="Add stay columns: patient_id,site.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a task's table: stay_id, hour, label and the features."""
    from icuboost.config import expand
    from icuboost.workflows.features import write_features

    with open_json_document(as_json) as document:
        experiment = expand.parse_experiment(settings or [], config, only=expand.TASK_SECTIONS)
        names = [name.strip() for text in stay_columns or [] for name in text.split(",")]
        findings = write_features(experiment, out, names)
        terminal.print_findings(findings)
        document |= json_output.serialize_findings(findings)


@app.command("check", epilog="Example: icuboost check dataset=table dataset.path=export.csv")
def handle_check(settings: OverridesArgument = None, as_json: JsonOption = False) -> None:
    """Describe a dataset before any model, and flag what would invalidate a result."""
    from icuboost.config import expand
    from icuboost.workflows.check import check_dataset

    with open_json_document(as_json) as document:
        experiment = expand.parse_experiment(settings or [], only=expand.DATA_SECTIONS)
        findings = check_dataset(experiment, expand.compose_default_tasks())
        terminal.print_findings(findings)
        document |= json_output.serialize_findings(findings)


@app.command("report", epilog="Example: icuboost report latest --out report.html")
def handle_report(
    run: Annotated[str, typer.Argument(help="A run's id, id prefix, directory or 'latest'.")],
    settings: OverridesArgument = None,
    out: Annotated[Path | None, typer.Option(help="Write the page here too.")] = None,
    row_level: Annotated[
        bool, typer.Option("--row-level", help="Show single patients and readings.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a run, sweep, study or verdict as one HTML page, and store it with the run."""
    from icuboost.config import catalogue, expand
    from icuboost.workflows.reporting import write_report

    with open_json_document(as_json) as document:
        tracking = expand.parse_tracking(settings or [])
        page = write_report(run, tracking, catalogue.list_config_options(), out, row_level)
        terminal.print_text(f"Wrote {page}")
        document["report"] = str(page)


@app.command("export", epilog="Example: icuboost export latest gamma=1,4,16 --out creatinine.icuboost")
def handle_export(
    run: Annotated[
        str, typer.Argument(help="A run's id, id prefix, directory or 'latest'; or a model file.")
    ],
    settings: OverridesArgument = None,
    out: Annotated[Path | None, typer.Option(help="The file to write.")] = None,
    format: Annotated[str, typer.Option(help="icuboost, lightgbm or xgboost.")] = "icuboost",
    log: Annotated[bool, typer.Option("--log", help="Log it to MLflow as a pyfunc model.")] = False,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Log it, and register it in MLflow.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Fit a run's model on all of its training data, and write it as one file without patient rows."""
    from icuboost.config.export_settings import ExportArguments
    from icuboost.workflows.export import export

    with open_json_document(as_json) as document:
        arguments = ExportArguments(settings or [])
        exported = export(run, arguments, out=out, format=format, log=log, register=register)
        terminal.print_text(exported.description, "bold")
        for warning in exported.warnings:
            terminal.print_text(warning, "bold yellow")
        terminal.print_findings(exported.to_findings())
        document |= asdict(exported) | {"file": out and str(out)}


@app.command(
    "predict",
    epilog="Example: icuboost predict model.icuboost dataset=table dataset.path=export.csv --out hourly.csv",
)
def handle_predict(
    file: ModelFileArgument,
    out: Annotated[Path, typer.Option(help="A .parquet or .csv file.")],
    settings: OverridesArgument = None,
    sites: SitesOption = None,
    units_checked: UnitsCheckedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict each hour of each stay from raw measurements. No labels are needed."""
    from icuboost.config.site_settings import compose_prediction_experiment
    from icuboost.workflows.predict import write_predictions

    with open_json_document(as_json) as document:
        create_experiment = partial(compose_prediction_experiment, arguments=settings or [])
        findings = write_predictions(file, create_experiment, out, sites or [], units_checked or [])
        terminal.print_findings(findings)
        document |= json_output.serialize_findings(findings) | {"file": str(out)}


@app.command(
    "adapt",
    epilog="Example: icuboost adapt model.icuboost dataset=table dataset.path=icu.csv --out local.icuboost",
)
def handle_adapt(
    file: ModelFileArgument,
    settings: OverridesArgument = None,
    out: Annotated[Path | None, typer.Option(help="Write the adapted model here too.")] = None,
    sites: SitesOption = None,
    option: Annotated[
        str | None,
        typer.Option(
            help="Write this strategy's model in place of the recommended one. See icuboost list strategy."
        ),
    ] = None,
    units_checked: UnitsCheckedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say whether one site should use a model as it is, recalibrate it, refit it or train its own."""
    from icuboost.config.site_settings import compose_adaptation_experiment
    from icuboost.workflows.adapt import adapt

    with open_json_document(as_json) as document:
        # As --flag=VALUE, the form in which a report finds the paths to remove.
        flags: dict[str, Any] = {
            "site": sites,
            "units-checked": units_checked,
            "option": [option],
            "out": [out],
        }
        flag_arguments = [
            f"--{flag}={value}" for flag, values in flags.items() for value in values or () if value
        ]
        verdict = adapt(
            file,
            partial(compose_adaptation_experiment, arguments=settings or []),
            invocation=Invocation.from_command_line(["adapt", str(file), *(settings or []), *flag_arguments]),
            out=out,
            sites=sites or [],
            option=option,
            units_checked=units_checked or [],
        )
        terminal.print_record(verdict.record)
        if verdict.file:
            terminal.print_text(f"Wrote {verdict.file}")
        document |= json_output.serialize_findings(verdict.record.findings) | json_output.serialize_run(
            verdict.record
        )
        document |= {"recommendation": verdict.recommendation, "file": verdict.file and str(verdict.file)}


@app.command("list", epilog="Example: icuboost list model v4")
def handle_list(
    kind: Annotated[
        str | None, typer.Argument(help="dataset, task, anchor, model, evaluation, strategy, …")
    ] = None,
    name: Annotated[str | None, typer.Argument(help="Show this one's settings and their defaults.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the installed plugins and studies, or the settings of one."""
    from icuboost.config import catalogue

    with open_json_document(as_json) as document:
        if kind and name:
            text = catalogue.read_settings_text(kind, name)
            terminal.print_text(text)
            document["settings"] = text
        else:
            document |= catalogue.list_config_options(kind)
            terminal.print_options(document)


@app.command("ui", epilog="Example: icuboost ui --port 5001")
def handle_ui(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    uri: Annotated[str | None, typer.Option(help="Another store than the default one.")] = None,
) -> None:
    """Open the stored runs in MLflow's interface, on this machine only."""
    from icuboost.tracking.ui import serve_ui

    serve_ui(port, uri)


class TerminationSignal(BaseException):
    """Ctrl-C or SIGTERM. Typer would end the process on a KeyboardInterrupt, while jobs still run."""


def _raise_termination(*_: object) -> None:
    raise TerminationSignal


def main() -> None:
    """Exit codes: 0 done, 2 invalid input, 1 any other failure."""
    signal.signal(signal.SIGINT, _raise_termination)
    signal.signal(signal.SIGTERM, _raise_termination)
    try:
        app()
    except (InputError, registry.PluginError, OSError) as error:
        terminal.log_message(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except TerminationSignal:
        terminal.log_message(
            "Stopped. Finished jobs are kept: the same command carries on from them.", "yellow"
        )
        os._exit(1)  # a normal exit would wait for the fits that are still running
