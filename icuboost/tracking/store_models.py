"""Log and register a model file as an MLflow pyfunc model."""

import platform
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.exceptions import MlflowException

from icuboost.tracking.model_package import write_model_package

# MLflow copies these from the working directory. They hold the paths and indexes of the user's project.
_UV_PROJECT_FILES = ("uv.lock", "pyproject.toml", ".python-version")


@contextmanager
def ignore_exists_error() -> Iterator[None]:
    """Suppress the error from creating a resource that exists."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def log_model(client: MlflowClient, run_id: str, file: Path, gamma: float) -> str:
    from mlflow.models import Model, ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types import ParamSchema, ParamSpec

    # No input example, which would hold rows, and no input schema, which would drop or demand columns.
    parameters = [ParamSpec("gamma", "double", gamma), ParamSpec("units", "string", [], (-1,))]
    with tempfile.TemporaryDirectory() as temporary_directory, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        package, directory = (
            write_model_package(file, Path(temporary_directory)),
            Path(temporary_directory) / "model",
        )
        experiment_id = client.get_run(run_id).info.experiment_id
        model_id = client.create_logged_model(experiment_id, "model", run_id).model_id
        dependencies = [f"python={platform.python_version()}", "pip", {"pip": package.requirements}]
        save_model(
            str(directory),
            loader_module=package.loader.stem,
            code_paths=[str(package.loader)],
            data_path=str(file),
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=ModelSignature(params=ParamSchema(parameters)),
            conda_env={"name": "mlflow-env", "channels": ["conda-forge"], "dependencies": dependencies},
        )
        package.sources.move_into(directory / "data")
        for name in _UV_PROJECT_FILES:
            (directory / name).unlink(missing_ok=True)
        client.log_model_artifacts(model_id, str(directory))
        client.finalize_logged_model(model_id, "READY")
        client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
    return f"models:/{model_id}"


def register_model(client: MlflowClient, name: str, model_uri: str, run_id: str) -> str:
    with ignore_exists_error():
        client.create_registered_model(name)
    model_id = model_uri.removeprefix("models:/")
    source = client.get_logged_model(model_id).artifact_location
    version = client.create_model_version(name, source, run_id, model_id=model_id).version
    return f"models:/{name}/{version}"
