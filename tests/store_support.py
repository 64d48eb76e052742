"""A project with a store in the layout of release 0.1.0, filled with that release's fixtures."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

FIXTURES_DIRECTORY = Path(__file__).parent / "release" / "formats" / "1"
RUN_IDS = json.loads((FIXTURES_DIRECTORY / "run_ids.json").read_bytes())
MODEL_ID = f"m-{'1' * 32}"


def execute_sql(database, statement, *parameters):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def insert_row(database, table, **values):
    placeholders = ", ".join("?" * len(values))
    execute_sql(
        database, f"INSERT INTO {table} ({', '.join(values)}) VALUES ({placeholders})", *values.values()
    )


def add_experiment(database, experiment_id, name, uri, tagged=True):
    row = {"name": name, "artifact_location": uri, "lifecycle_stage": "active"}
    insert_row(database, "experiments", experiment_id=experiment_id, **row)
    if tagged:
        tag = {"key": "mlflow.experimentKind", "value": "custom_model_development"}
        insert_row(database, "experiment_tags", experiment_id=experiment_id, **tag)


def add_run(database, experiment_id, run_id, directory):
    """Writes below `directory`, which is where the experiment's artifact location points."""
    ((location,),) = execute_sql(
        database, "SELECT artifact_location FROM experiments WHERE experiment_id = ?", experiment_id
    )
    end_time = 2 if run_id == RUN_IDS["run"] else 1
    row = {"name": "run", "status": "FINISHED", "lifecycle_stage": "active", "user_id": "unknown"}
    row |= {"start_time": 0, "end_time": end_time, "artifact_uri": f"{location}/{run_id}/artifacts"}
    insert_row(database, "runs", run_uuid=run_id, experiment_id=experiment_id, **row)
    insert_row(database, "tags", run_uuid=run_id, key="icuboost.kind", value="run")
    source = FIXTURES_DIRECTORY / "runs" / run_id
    shutil.copytree(
        source if source.exists() else FIXTURES_DIRECTORY / "runs" / RUN_IDS["run"], directory / run_id
    )


def create_release_project(project, empty_store):
    """Two experiments, with runs of every kind, and the registered model `lactate`. Returns the database."""
    root = project / "mlruns"
    root.mkdir(parents=True)
    database = root / "mlflow.db"
    shutil.copyfile(empty_store, database)
    database.chmod(0o600)
    shutil.copy(FIXTURES_DIRECTORY / "measurements.csv", project)
    execute_sql(database, "UPDATE experiments SET artifact_location = ?", str(root / "0"))
    directories = {1: root / "artifacts" / "icuboost", 2: root / "artifacts" / "Zürich 1"}
    for experiment_id, directory in directories.items():
        add_experiment(database, experiment_id, directory.name, directory.as_uri())
    for run in (FIXTURES_DIRECTORY / "runs").iterdir():
        experiment_id = 2 if run.name == RUN_IDS["tune"] else 1
        add_run(database, experiment_id, run.name, directories[experiment_id])
    uri = shutil.copytree(
        FIXTURES_DIRECTORY / "logged_model", directories[1] / "models" / MODEL_ID / "artifacts"
    ).as_uri()
    times = {"creation_timestamp_ms": 0, "last_updated_timestamp_ms": 0}
    row = {"experiment_id": 1, "name": "model", "status": 2, "lifecycle_stage": "active"}
    insert_row(database, "logged_models", model_id=MODEL_ID, artifact_location=uri, **row, **times)
    insert_row(database, "registered_models", name="lactate")
    row = {"version": 1, "current_stage": "None", "status": "READY"}
    insert_row(database, "model_versions", name="lactate", source=uri, storage_location=uri, **row)
    return database


def dump_rows(database):
    with closing(sqlite3.connect(database)) as connection:
        return [line for line in connection.iterdump() if line.startswith("INSERT")]


def read_tree(directory):
    """Every entry's mode, modification time and content."""
    return {
        path: (path.stat().st_mode, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (directory, *directory.rglob("*"))
    }


def load_logged_model(database, uri):
    """Through a copy, as MLflow cannot load a model in a directory with a name like `a%20b`."""
    import mlflow

    from icuboost.tracking.store_address import format_sqlite_uri

    mlflow.set_tracking_uri(format_sqlite_uri(database))
    try:
        with tempfile.TemporaryDirectory() as directory:
            return mlflow.pyfunc.load_model(uri, dst_path=directory)
    finally:
        mlflow.set_tracking_uri(None)
