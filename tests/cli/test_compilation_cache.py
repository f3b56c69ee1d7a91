"""The command's compilation cache is private and has a size limit."""

import os
import stat
import subprocess
import sys

import pytest

from ascjax.cli.main import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="The tests use POSIX permissions.")

ENTRY_NAME = f"jit_f-{'0' * 64}-cache"


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """The default cache directory, not yet created, under umask 002 and with no JAX cache variables set."""
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    monkeypatch.setattr(os, "environ", environment | {"HOME": str(tmp_path)})
    previous_umask = os.umask(0o002)
    yield tmp_path / ".cache" / "ascjax"
    os.umask(previous_umask)


def run_command():
    assert main(["select", "missing.csv"]) == 2


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_jax_writes_to_a_private_cache_with_a_size_limit(cache_directory):
    script = (
        "from ascjax.cli.main import main; main(['select', 'missing.csv']); "
        "import jax; jax.jit(abs)(1.0); print(jax.config.jax_compilation_cache_max_size)"
    )
    process = subprocess.run([sys.executable, "-c", script], env=os.environ, capture_output=True, text=True, check=True)
    assert list(cache_directory.glob("jit_abs-*-cache"))
    assert (get_mode(cache_directory), get_mode(cache_directory.parent), int(process.stdout)) == (0o700, 0o700, 2**28)


@pytest.mark.parametrize("mode", [0o700, 0o755, 0o775, 0o777], ids=oct)
def test_existing_entries_are_kept_only_if_the_directory_was_private(cache_directory, mode):
    cache_directory.mkdir(parents=True)
    cache_directory.chmod(mode)
    (cache_directory / ENTRY_NAME).touch()
    (cache_directory / "xla_gpu_per_fusion_autotune_cache_dir" / "tmp").mkdir(parents=True)
    (cache_directory / "pip-cache").touch()
    run_command()
    assert get_mode(cache_directory) == 0o700
    assert len(list(cache_directory.iterdir())) == (3 if mode == 0o700 else 1)
    assert (cache_directory / "pip-cache").exists()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(cache_directory)


def test_directory_of_another_user_is_not_used(cache_directory, monkeypatch, capsys):
    cache_directory.mkdir(parents=True)
    (cache_directory / ENTRY_NAME).touch()
    monkeypatch.setattr(os, "geteuid", lambda: cache_directory.stat().st_uid + 1)
    run_command()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
    assert "belongs to another user" in capsys.readouterr().err
    assert (cache_directory / ENTRY_NAME).exists()


def test_cache_is_disabled_if_its_directory_cannot_be_created(cache_directory, capsys):
    cache_directory.parent.touch()
    run_command()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
    assert "compilation cache is disabled" in capsys.readouterr().err


@pytest.mark.parametrize("is_absolute", [True, False])
def test_xdg_cache_home_is_used_only_if_absolute(cache_directory, tmp_path, monkeypatch, is_absolute):
    monkeypatch.chdir(tmp_path)
    os.environ["XDG_CACHE_HOME"] = str(tmp_path / "xdg") if is_absolute else "xdg"
    run_command()
    expected = tmp_path / "xdg" / "ascjax" if is_absolute else cache_directory
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(expected)


def test_user_size_limit_takes_precedence(cache_directory):
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "1000"
    run_command()
    assert os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] == "1000"


@pytest.mark.parametrize(("exists", "expected_mode"), [(True, 0o775), (False, 0o700)])
def test_user_directory_is_created_private_but_never_modified(cache_directory, tmp_path, exists, expected_mode):
    directory = tmp_path / "custom"
    if exists:
        directory.mkdir()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(directory)
    run_command()
    assert get_mode(directory) == expected_mode
    assert "JAX_COMPILATION_CACHE_MAX_SIZE" not in os.environ
    assert not cache_directory.exists()
