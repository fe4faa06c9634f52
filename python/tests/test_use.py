"""`zemock.use`, and dpnp under the command."""

import subprocess
import sys
from pathlib import Path

import pytest
import zemock
from conftest import Python

COMMAND = Path(sys.executable).with_name("zemock")
COMPUTE = """
import dpctl, dpnp
array = dpnp.arange(4, dtype="f4")
print(len(dpctl.get_devices()), array.sycl_device.name, float(dpnp.fft.fft(array)[0].real))
"""


def test_one_call_puts_dpnp_on_a_topology(python: Python) -> None:
    cell = "import zemock; zemock.use('aurora', check=True)" + COMPUTE
    child = [sys.executable, "-c", "import dpctl; print(len(dpctl.get_devices()))"]
    again = "zemock.use('aurora', check=True)"
    run = python(f"{cell}\n{again}\nimport subprocess; print(subprocess.check_output({child}, text=True))")
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.splitlines()[:2] == ["12 Intel(R) Data Center GPU Max 1550 6.0", "12"]


def test_the_command_needs_no_variable(python: Python) -> None:
    run = python(COMPUTE, COMMAND, "run", "--")
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.startswith("2 Intel(R) Data Center GPU Max 1550 6.0\n")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import dpctl; zemock.use('aurora')", "TooLateError: libsycl is loaded already"),
        ("zemock.use('aurora'); zemock.use('npu')", "TooLateError: this process is on aurora already"),
        ("zemock.use('aurora'); zemock.use('aurora', check=True)", "TooLateError: this process is on aurora"),
        ("zemock.use('auroa')", "aurora"),
        ("zemock.use('aurora', faults='effect=loose')", '"lose"'),
    ],
)
def test_what_cannot_work_is_refused(python: Python, script: str, message: str) -> None:
    run = python(f"import zemock; {script}")
    last_line = run.stderr.splitlines()[-1]
    assert last_line.startswith("zemock.")
    assert message in last_line


def test_it_is_too_late_after_an_init_call_under_the_command(python: Python) -> None:
    script = "import ctypes, zemock; ctypes.CDLL('libze_loader.so.1').zeInit(0); zemock.use('aurora')"
    assert "Level Zero is initialised already" in python(script, COMMAND, "run", "--").stderr


def test_a_refusal_changes_nothing_and_the_users_variables_are_kept(python: Python) -> None:
    script = """
import contextlib, os, zemock
os.environ["ONEAPI_DEVICE_SELECTOR"] = "*:gpu"
before = dict(os.environ)
with contextlib.suppress(zemock.Error):
    zemock.use("none")
assert dict(os.environ) == before
zemock.use("npu", faults=["call=zeInit,result=UNKNOWN", "effect=lose"])
print(*(os.environ[name] for name in ["ONEAPI_DEVICE_SELECTOR", "ZEMOCK_TOPOLOGY", "ZEMOCK_FAULT"]))
"""
    assert python(script).stdout == "*:gpu npu call=zeInit,result=UNKNOWN;effect=lose\n"


def test_the_package_has_the_commands_version() -> None:
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"zemock {zemock.__version__}\n"
