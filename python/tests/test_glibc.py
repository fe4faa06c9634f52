"""The wheel runs on glibc 2.28, that of RHEL 8. `ZEMOCK_SYSROOT` is the root of such a system."""

import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("zemock")
REPOSITORY = Path(__file__).parents[2]


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


@pytest.fixture
def libraries() -> list[Path]:
    preload = ["--", "sh", "-c", 'printf %s "$LD_PRELOAD"']
    stubs = [Path(output(COMMAND, "run", option, *preload)) for option in ("--no-sysfs", "--topology=npu")]
    return [*stubs, stubs[0].with_name("libzemock.so")]


def test_no_symbol_is_newer(libraries: list[Path]) -> None:
    assert "Tag: py3-none-manylinux_2_28_x86_64" in (distribution("zemock").read_text("WHEEL") or "")
    for file in [COMMAND, *libraries]:
        versions = set(re.findall(r"GLIBC_(\S+)", output("readelf", "--version-info", "--wide", file)))
        numbers = [tuple(map(int, version.rstrip(")").split("."))) for version in versions]
        assert (2, 2, 5) <= max(numbers) <= (2, 28), file


@pytest.mark.parametrize("links", [[], ["-Wl,--no-as-needed", "-ldl", "-lpthread"]], ids=["libc", "libdl"])
def test_a_client_runs_on_that_glibc(libraries: list[Path], tmp_path: Path, links: list[str]) -> None:
    root = Path(os.environ["ZEMOCK_SYSROOT"])
    # The environment that holds the sysroot has a libgcc_s that is as old.
    linker, search_path = root / "lib64/ld-linux-x86-64.so.2", f"{root}/lib64:{root.parents[1]}/lib"
    (tmp_path / "level_zero").symlink_to("/usr/include/level_zero")
    client, source = tmp_path / "client", REPOSITORY / "crates/cli/tests/command/client.c"
    old = [f"-Wl,--dynamic-linker={linker}", f"-Wl,--disable-new-dtags,-rpath,{search_path}"]
    output(REPOSITORY / "packaging/sysroot-gcc", f"-I{tmp_path}", source, libraries[0], *old, *links, "-o", client)
    assert output(linker, "--library-path", search_path, COMMAND, "run", "-t", "aurora", "--check", client) == "12\n"
