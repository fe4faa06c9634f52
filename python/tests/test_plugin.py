"""The pytest plugin, by running pytest as a user does."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import pytest

Run = Callable[..., pytest.RunResult]
ON_ONE_CARD = "--zemock=max1100"
XDIST = pytest.mark.parametrize("xdist", [[], ["-n2", "--dist=loadgroup"]], ids=["alone", "xdist"])


@pytest.fixture
def run(pytester: pytest.Pytester) -> Run:
    """Runs pytest on one file of tests, which can use the module `gpu`."""
    shutil.copy(Path(__file__).with_name("gpu.py"), pytester.path)

    def run(source: str, *options: str) -> pytest.RunResult:
        pytester.makepyfile(test_it="import os, pytest\n" + textwrap.dedent(source))
        return pytester.runpytest_subprocess("-rA", "--junitxml=junit.xml", *options, timeout=120)

    return run


def failures(pytester: pytest.Pytester) -> dict[str, str]:
    """The text of each failure or error, by the name of its test."""
    cases = ElementTree.parse(pytester.path / "junit.xml").iter("testcase")
    return {case.attrib["name"]: it.text or "" for case in cases for it in case if it.tag in ("failure", "error")}


def test_without_the_option_nothing_is_done(run: Run) -> None:
    source = """
        @pytest.mark.zemock("no such card")
        def test_it(pytestconfig):
            assert "libzemock" not in open("/proc/self/maps").read()
            assert not {"ZEMOCK_TOPOLOGY", "LD_PRELOAD", "ONEAPI_DEVICE_SELECTOR"} & set(os.environ)
    """
    run(source, "--strict-markers").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("option", "message"), [("--zemock=auroa", "*--zemock: *aurora*"), ("--zemock-check", "*needs --zemock*")]
)
def test_a_wrong_option_is_a_usage_error(run: Run, option: str, message: str) -> None:
    result = run("", option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


@XDIST
def test_each_test_is_on_its_topology(run: Run, pytester: pytest.Pytester, xdist: list[str]) -> None:
    pytester.makeconftest("import gpu; COUNT = gpu.count()")
    pytester.makefile(".toml", node="version = 1\ndriver.device = { model = 'max1100', count = 3 }")
    source = """
        import gpu

        @pytest.mark.parametrize("index", range(gpu.count()))
        def test_each(index):
            assert gpu.count() == 12 and len(os.listdir("/dev/dri/by-path")) >= 12

        @pytest.mark.zemock("node.toml")
        class TestOwn:
            def test_file(self):
                assert gpu.count() == 3

            @pytest.mark.zemock("max1550")
            def test_nearest_marker(self):
                assert gpu.count() == 2

        @pytest.mark.xdist_group("last")
        def test_after(worker_id):
            assert gpu.count() == 12 and worker_id == os.environ.get("PYTEST_XDIST_WORKER", "master")
    """
    result = run(source, "--zemock", "aurora", "--zemock-check", *xdist)
    result.assert_outcomes(passed=15, warnings=0)
    assert (result.ret, result.errlines) == (0, [])


@XDIST
def test_a_finding_fails_the_test_that_caused_it(run: Run, pytester: pytest.Pytester, xdist: list[str]) -> None:
    source = """
        import gpu, subprocess, sys

        @pytest.fixture
        def careless():
            yield
            gpu.overrun()

        def test_first(): gpu.overrun()
        def test_same_mistake(): gpu.overrun()
        def test_clean(): assert gpu.works()
        def test_not_waiting(): gpu.race_without_waiting()
        def test_still_clean(): assert gpu.works()
        def test_child(): subprocess.run([sys.executable, "-c", "import gpu; gpu.overrun()"], check=True)
        def test_in_teardown(careless): pass
        def test_then_skipping(): gpu.overrun(); pytest.skip()
        def test_own_failure(): gpu.overrun(); assert 1 == 2

        @pytest.mark.zemock(suppress="out-of-bounds")
        def test_suppressed(): gpu.overrun()
    """
    result = run(source, ON_ONE_CARD, "--zemock-check", *xdist)
    result.assert_outcomes(passed=4, failed=6, errors=1)
    found = failures(pytester)
    assert "assert 1 == 2" in found.pop("test_own_failure")
    assert found.pop("test_not_waiting").startswith("error[race]: ")
    assert set(found) == {"test_first", "test_same_mistake", "test_child", "test_in_teardown", "test_then_skipping"}
    assert all(text.startswith("error[out-of-bounds]: ") for text in found.values())
    result.stdout.fnmatch_lines(["*_ test_own_failure _*", "*Captured zemock call*", "error?out-of-bounds?: *"])
    result.stdout.no_fnmatch_line("zemock: error?out-of-bounds?*")


def test_a_finding_during_import_is_reported_once(run: Run, pytester: pytest.Pytester) -> None:
    source = """
        import gpu
        gpu.overrun()
        def test_first(): pass
        def test_second(): pass
    """
    run(source, ON_ONE_CARD, "--zemock-check").assert_outcomes(passed=1, errors=1)
    assert failures(pytester)["test_first"].startswith("while the tests were imported: error[out-of-bounds]")


@XDIST
def test_a_crash_or_a_lost_device_does_not_fail_the_next(run: Run, pytester: pytest.Pytester, xdist: list[str]) -> None:
    source = """
        import ctypes, gpu, subprocess, sys

        @pytest.fixture(autouse=True)
        def has_a_working_gpu():
            assert gpu.works()

        @pytest.fixture
        def aborting():
            os.abort()

        def inject(rule):
            subprocess.run([os.path.dirname(sys.executable) + "/zemock", "inject", rule], check=True)

        def test_segfault(): print("last words"); ctypes.string_at(0)
        def test_exit(): os._exit(0)
        def test_in_setup(aborting): pass
        def test_loss(): inject("effect=lose"); assert gpu.allocate()[0] == gpu.DEVICE_LOST
        def test_hang(): inject("effect=hang"); gpu.fill(gpu.new_list(), gpu.allocate()[1], 64)
        def test_last(): pass
    """
    result = run(source, ON_ONE_CARD, *xdist)
    result.assert_outcomes(passed=3, failed=2, errors=1)
    found = failures(pytester)
    assert "killed by signal 11" in found["test_segfault"]
    assert "exited with status 0" in found["test_exit"]
    assert "killed by signal 6" in found["test_in_setup"]
    result.stdout.fnmatch_lines(["*_ test_segfault _*", "last words", '*test_it.py", line * in test_segfault'])


def test_a_marker_has_faults_of_its_own(run: Run, pytester: pytest.Pytester) -> None:
    source = """
        import gpu

        @pytest.mark.parametrize("again", range(2))
        @pytest.mark.zemock(faults="call=zeMemAllocDevice,nth=2,result=OUT_OF_DEVICE_MEMORY")
        def test_counted_anew(again):
            assert [gpu.allocate()[0] for _ in range(3)] == [0, gpu.OUT_OF_DEVICE_MEMORY, 0]

        def test_unharmed(): assert gpu.works() and gpu.works()

        @pytest.mark.zemock(faults=["call=zeFenceCreate,result=UNKNOWN"])
        class TestIdle:
            def test_never_fired(self): assert gpu.works()
            def test_skipped(self): pytest.skip()

        @pytest.mark.zemock(faults="effect=loose")
        def test_wrong_rule(): pass

        @pytest.mark.zemock(fault="effect=lose")
        def test_wrong_keyword(): pass
    """
    run(source, ON_ONE_CARD).assert_outcomes(passed=4, skipped=1, errors=3)
    found = failures(pytester)
    assert "never fired" in found["test_never_fired"]
    assert "loose" in found["test_wrong_rule"]
    assert "unexpected keyword argument 'fault'" in found["test_wrong_keyword"]


def test_pytest_works_as_usual(run: Run, pytester: pytest.Pytester) -> None:
    source = """
        import time, unittest, warnings

        @pytest.fixture(scope="session", autouse=True)
        def once():
            print("up", file=open("log", "a"))
            yield
            print("down", file=open("log", "a"))

        def test_passes(record_property): record_property("odd", lambda: 0); warnings.warn("hm", DeprecationWarning)
        def test_fails(): print("said"); assert [1] == [2]
        def test_skips(): pytest.skip("why")
        @pytest.mark.xfail
        def test_xfails(): assert False
        @pytest.mark.timeout(0.2)
        def test_hangs(): time.sleep(60)
        class Old(unittest.TestCase):
            def test_it(self): self.assertEqual(1, 1)
    """
    result = run(source, ON_ONE_CARD, "--cov=test_it", "--cov-report=json")
    result.assert_outcomes(passed=2, failed=2, skipped=1, xfailed=1, warnings=1)
    result.stdout.fnmatch_lines(["E * assert [[]1] == [[]2]", "said", "*Timeout*", "*DeprecationWarning: hm"])
    assert result.stdout.str().count("test session starts") == 1
    assert (pytester.path / "log").read_text() == "up\ndown\n"
    assert json.loads((pytester.path / "coverage.json").read_text())["totals"]["missing_lines"] == 0

    run(source, ON_ONE_CARD, "--last-failed", "--exitfirst").assert_outcomes(failed=1)
    assert (pytester.path / "log").read_text() == "up\ndown\n" * 2


def test_a_module_is_imported_again_on_the_markers_topology(run: Run, pytester: pytest.Pytester) -> None:
    marked = "import gpu, pytest\npytestmark = pytest.mark.zemock('max1100')\n"
    pytester.makepyfile(
        test_skips=marked + "if gpu.count() < 2: pytest.skip(allow_module_level=True)\ndef test_skipped(): pass",
        test_fewer=marked + "@pytest.mark.parametrize('index', range(gpu.count()))\ndef test_each(index): pass",
    )
    # Outside the root folder, a test's id depends on the arguments.
    result = run("", "--zemock=max1550", f"--rootdir={pytester.mkdir('elsewhere')}", ".")
    result.assert_outcomes(passed=1, skipped=1, errors=1)
    assert "does not exist when its module is imported again" in failures(pytester)["test_each[1]"]


def test_a_test_can_end_the_session(run: Run) -> None:
    result = run("def test_it(): pytest.exit('enough', 7)\ndef test_not_run(): pass", ON_ONE_CARD)
    assert result.ret == 7
    result.assert_outcomes()


def test_the_debugger_stops_in_the_test(pytester: pytest.Pytester) -> None:
    pytester.makepyfile("def test_it():\n    answer = 6 * 7\n    assert False")
    result = pytester.run(sys.executable, "-m", "pytest", ON_ONE_CARD, "--pdb", stdin=b"p answer + 1\nc\n", timeout=120)
    result.stdout.fnmatch_lines(["(Pdb) 43"])
    result.assert_outcomes(failed=1)


def test_an_enclosing_run_gets_all_findings(pytester: pytest.Pytester) -> None:
    shutil.copy(Path(__file__).with_name("gpu.py"), pytester.path)
    pytester.makepyfile("import gpu\ndef test_a(): gpu.overrun()\ndef test_b(): gpu.race_without_waiting()")
    zemock = [Path(sys.executable).with_name("zemock"), "run", "--report=r.json"]
    pytester.run(*zemock, sys.executable, "-m", "pytest", ON_ONE_CARD, "--zemock-check").assert_outcomes(failed=2)
    findings = json.loads((pytester.path / "r.json").read_text())["findings"]
    assert sorted(finding["kind"] for finding in findings) == ["out-of-bounds", "race"]
