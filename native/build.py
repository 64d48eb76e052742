"""Build XGBoost 2.1.4 with the anchor blend, into an environment of its own in icuboost's cache."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path

from icuboost.estimators.sensor.environments import (
    PATCHED_ENVIRONMENT,
    UPSTREAM_ENVIRONMENT,
    XGBOOST_VERSION,
    XgBoostEnvironment,
)

PATCH_FILE = Path(__file__).resolve().with_name("anchor-blend.patch")
SOURCE_SHA256 = "ab84c4bbedd7fae1a26f61e9dd7897421d5b08454b51c6eb072abc1d346d08d7"


def run_command(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def install_packages(environment: XgBoostEnvironment, *requirements: str | Path) -> None:
    run_command(environment.python_path, "-m", "pip", "install", "--quiet", *requirements)


def fetch_source(environment: XgBoostEnvironment, build_directory: Path) -> Path:
    # pip would build the source distribution just to download it.
    run_command(
        environment.python_path,
        "-m",
        "unearth",
        "--no-binary",
        "--download",
        build_directory,
        f"xgboost=={XGBOOST_VERSION}",
    )
    archive = build_directory / f"xgboost-{XGBOOST_VERSION}.tar.gz"
    if hashlib.sha256(archive.read_bytes()).hexdigest() != SOURCE_SHA256:
        sys.exit(f"{archive.name} is not the release that the patch was written for. Check your pip index.")
    with tarfile.open(archive) as source:
        source.extractall(build_directory)
    return build_directory / f"xgboost-{XGBOOST_VERSION}"


def build_patched_xgboost(environment: XgBoostEnvironment, jobs: int) -> None:
    install_packages(environment, "unearth")
    with tempfile.TemporaryDirectory() as directory:
        build_directory = Path(directory)
        source = fetch_source(environment, build_directory)
        run_command("patch", "--strip=1", "--directory", source, "--input", PATCH_FILE)
        # XGBoost's packager takes a library that lies in ../lib, where it would otherwise use every core.
        run_command(
            "cmake",
            "-S",
            source / "cpp_src",
            "-B",
            build_directory,
            "-DKEEP_BUILD_ARTIFACTS_IN_BINARY_DIR=ON",
        )
        run_command("cmake", "--build", build_directory, "--parallel", str(jobs))
        install_packages(environment, source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers to run at once")
    parser.add_argument("--stock", action="store_true", help="install the unpatched release, for the tests")
    arguments = parser.parse_args()
    environment = UPSTREAM_ENVIRONMENT if arguments.stock else PATCHED_ENVIRONMENT
    stamp = XGBOOST_VERSION if arguments.stock else hashlib.sha256(PATCH_FILE.read_bytes()).hexdigest()

    if not environment.stamp_path.is_file() or environment.stamp_path.read_text() != stamp:
        missing = [tool for tool in ("patch", "cmake", "make", "c++") if not shutil.which(tool)]
        if missing and not arguments.stock:
            sys.exit(f"The build needs {', '.join(missing)}. Install that and try again.")
        venv.create(environment.directory, clear=True, symlinks=True, with_pip=True)
        if arguments.stock:
            install_packages(
                environment, f"{'xgboost' if sys.platform == 'darwin' else 'xgboost-cpu'}=={XGBOOST_VERSION}"
            )
        else:
            build_patched_xgboost(environment, arguments.jobs)
        environment.stamp_path.write_text(stamp)
    print(f"Ready: {environment.directory}")


if __name__ == "__main__":
    main()
