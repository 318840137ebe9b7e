"""The package and the notebooks, in new environments outside the checkout."""

import importlib.metadata
import json
import os
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from shapebook import Translator
from tools import notebooks
from tools.stamp import stamp

pytestmark = pytest.mark.install

# Python and torch are those that run the tests. The weekly workflow makes them Colab's too.
COLAB = [
    "beartype==0.22.9",
    "ipykernel==6.17.1",
    "ipython==7.34.0",
    "matplotlib==3.10.*",
    "numpy==2.1.*",
    "sentencepiece==0.2.2",
]
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def git_url(commit_copy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    return commit_copy(folder, "LICENSE", "README.md", "pyproject.toml", "src").as_uri()


@pytest.fixture(scope="module")
def environment(run, tmp_path_factory):
    """Make an environment that borrows this one's torch, which is too large to fetch again."""

    def environment(*packages):
        folder = tmp_path_factory.mktemp("environment")
        run(sys.executable, "-m", "venv", folder)
        site_packages = next(folder.glob("lib/*/site-packages"))
        for package in importlib.metadata.distributions():
            if package.name.startswith(("torch", "triton", "nvidia", "cuda")):
                for top in {file.parts[0] for file in package.files} - {".."}:
                    if not (site_packages / top).exists():
                        (site_packages / top).symlink_to(package.locate_file(top))

        def python(*arguments):
            return run(folder / "bin" / "python", *arguments, cwd=folder, env=ENV)

        torch = f"torch=={importlib.metadata.version('torch')}"
        python("-m", "pip", "install", "--no-compile", torch, *packages)
        return folder / "bin", python

    return environment


def test_shapebook_translate_works_from_a_wheel_and_from_git(run, environment, git_url, tmp_path):
    scripts, python = environment()
    python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{git_url}")
    english = "When does the session start?"
    french = Translator.load().translate(english)
    for source in (next(tmp_path.glob("shapebook-*.whl")), f"git+{git_url}"):
        python("-m", "pip", "install", "--no-compile", source)
        home = python("-c", "import shapebook; print(shapebook.__file__)").strip()
        assert Path(home).is_relative_to(scripts.parent)
        printed = run(scripts / "shapebook", "translate", english, cwd=tmp_path, env=ENV)
        assert printed == french + "\n"
        python("-m", "pip", "uninstall", "--yes", "shapebook")


@pytest.fixture(scope="module")
def colab(environment, tmp_path_factory):
    scripts, python = environment(*COLAB)
    kernel = tmp_path_factory.mktemp("kernels") / "python3"
    kernel.mkdir()
    argv = [str(scripts / "python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "Colab"}))
    preinstalled = set(python("-m", "pip", "freeze").splitlines())
    return python, KernelSpecManager(kernel_dirs=[str(kernel.parent)]), preinstalled


def kinds_of_output(notebook):
    return [
        sorted(out.data) for c in notebook.cells for out in c.get("outputs", ()) if "data" in out
    ]


@pytest.mark.parametrize("original", notebooks(), ids=lambda path: path.stem)
def test_run_all_with_colabs_versions(colab, git_url, original, tmp_path):
    python, kernels, preinstalled = colab
    python("-m", "pip", "uninstall", "--yes", "shapebook")
    path = Path(shutil.copy(original, tmp_path))
    stamp(path, git_url)
    notebook = nbformat.read(path, as_version=4)
    stored = kinds_of_output(notebook)

    kernel = AsyncKernelManager(kernel_spec_manager=kernels)
    NotebookClient(notebook, kernel, timeout=600).execute(cwd=tmp_path, env=ENV, cleanup_kc=True)

    assert kinds_of_output(notebook) == stored, "a picture did not show"
    installed = set(python("-m", "pip", "freeze").splitlines())
    assert any(line.startswith(f"shapebook @ git+{git_url}") for line in installed)
    assert preinstalled <= installed, "the setup cell replaced a package, which needs a restart"
