"""`zemock_add_test`, from the CMake package in the wheel."""

import json
import subprocess
import sys
from pathlib import Path

import zemock


def configure(folder: Path, call: str) -> subprocess.CompletedProcess[str]:
    start = ["cmake_minimum_required(VERSION 3.16)", "project(p NONE)", "enable_testing()"]
    lines = [*start, f"find_package(zemock {zemock.__version__} EXACT REQUIRED)", call]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    command = ["cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={sys.prefix}"]
    return subprocess.run(command, capture_output=True, text=True)


def test_there_is_a_test_for_each_topology(tmp_path: Path) -> None:
    (tmp_path / "my node.toml").touch()
    call = """
        add_executable(app IMPORTED)
        set_target_properties(app PROPERTIES IMPORTED_LOCATION /bin/true)
        zemock_add_test(NAME t COMMAND app "a;b" "c d" TOPOLOGIES npu "my node.toml"
                        OPTIONS --check PROPERTIES LABELS own)
    """
    assert configure(tmp_path, call).stderr == ""
    tests = json.loads(subprocess.check_output(["ctest", "--show-only=json-v1"], cwd=tmp_path / "build"))["tests"]
    assert {test["name"]: test["command"][1:] for test in tests} == {
        f"t-{name}": ["run", "-t", topology, "--check", "--", "/bin/true", "a;b", "c d"]
        for name, topology in [("npu", "npu"), ("my_node", str(tmp_path / "my node.toml"))]
    }
    assert {"name": "LABELS", "value": ["npu", "own", "zemock"]} in tests[0]["properties"]


def test_a_wrong_call_stops_cmake(tmp_path: Path) -> None:
    assert "needs TOPOLOGIES" in configure(tmp_path, "zemock_add_test(NAME t COMMAND true)").stderr
    assert "does not know the arguments" in configure(tmp_path, "zemock_add_test(NAME t TOPOLOGY npu)").stderr
