"""The worker: a pytest under `zemock run`, which runs the tests that its controller names."""

from __future__ import annotations

import ctypes
import faulthandler
import os
import sys
import warnings
from collections.abc import Generator
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import pytest

from zemock import _process
from zemock._library import Finding, Library
from zemock.pytest_plugin import WORKER_PLUGIN, messages

_C_LIBRARY = ctypes.CDLL(None)

# The controller chooses the tests, writes the reports and decides when to stop.
_OPTIONS: dict[str, object] = {
    "cacheclear": False,
    "cov_fail_under": 0,
    "cov_report": {},
    "dist": "no",
    "distload": False,
    "failedfirst": False,
    "htmlpath": None,
    "lf": False,
    "log_file_mode": "a",
    "maxfail": 0,
    "numprocesses": 0,
    "pastebin": None,
    "pyargs": False,
    "report_log": None,
    "stepwise": False,
    "stepwise_reset": False,
    "stepwise_skip": False,
    "tx": [],
    "xmlpath": None,
}


class FindingWarning(UserWarning):
    """A finding of zemock's checks that is not an error."""


def main(socket: int, stderr: int) -> None:
    """Standard error is a log at first, and again at the end. In between it is the controller's, which is `stderr`."""
    os.set_inheritable(socket, False)
    connection = Connection(socket)
    start: messages.Start = connection.recv()
    worker = Worker(connection, start)
    _process.record({**os.environ, "ZEMOCK_TOPOLOGY": start.topology})

    log = os.dup(2)
    os.dup2(stderr, 2)
    os.close(stderr)
    sys.argv = ["pytest", *start.arguments]
    status = pytest.main(start.arguments, plugins=[worker])
    sys.stdout.flush()
    sys.stderr.flush()
    os.dup2(log, 2)
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        sys.exit(status)
    if worker.is_impaired:
        # SYCL's destructors would wait for a hung engine, or throw for a lost card.
        os._exit(0)


class Worker:
    def __init__(self, connection: Connection, start: messages.Start) -> None:
        self.__name__ = WORKER_PLUGIN
        self.is_impaired = False
        self._connection = connection
        self._start = start
        self._library = Library(start.library)
        self._collected: list[pytest.Item] = []
        self._collection_problems: dict[Path, pytest.CollectReport] = {}
        self._has_sent_captures = False
        self._is_last = False
        self._has_seen_errors = False
        self._import_errors: list[Finding] = []
        self._shown: list[Finding] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        """pytest-cov starts here. The controller's then merges all files that are named in this way."""
        if self._start.coverage_file and not self._start.xdist_input:
            os.environ["COVERAGE_FILE"] = f"{self._start.coverage_file}.zemock-{os.getpid()}"
            vars(early_config.known_args_namespace).update(cov_report={}, cov_fail_under=0)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        self._config = config
        vars(config.option).update(_OPTIONS, basetemp=self._start.basetemp)
        config.args = self._start.files
        if self._start.xdist_input:
            vars(config).update(workerinput=self._start.xdist_input, workeroutput={})
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        plugins = config.pluginmanager
        if plugins.has_plugin("terminalprogress"):
            plugins.unregister(name="terminalprogress")
        if plugins.has_plugin("terminalreporter"):
            plugins.register(_WithoutHooks(plugins.unregister(name="terminalreporter")), "terminalreporter")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """With fewer files, a plugin that splits the tests would deselect others than the controller has."""
        self._collected.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            self._collection_problems[collector.path] = report
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {messages.TestId.of(item): item for item in [*self._collected, *session.items]}
        self._import_errors = [it for it in self._findings() if it.is_error and self._start.reports_imports]
        had_import_errors = bool(self._import_errors)
        while not self._is_last:
            try:
                order: messages.RunTest = self._connection.recv()
            except (EOFError, ConnectionError):
                break
            self._is_last = order.next_test is None
            if item := items.get(order.test):
                self._run(item, items.get(order.next_test) if order.next_test else None)
            else:
                self.pytest_runtest_logreport(self._report_missing(order.test))
            self._send(messages.TestEnded(self._is_last, self._has_seen_errors, had_import_errors))
        return True

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        try:
            self._config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        except pytest.exit.Exception as request:
            self._send(messages.Exit(request.msg, request.returncode))
            raise
        except KeyboardInterrupt:
            self._send(messages.Exit("interrupted", None))
            raise

    def _report_missing(self, test: messages.TestId) -> pytest.TestReport:
        """The test's module may have been skipped on this node, or have failed."""
        nodeid, location = test.name, (str(test.path), None, test.name)
        for path, problem in self._collection_problems.items():
            if test.path.is_relative_to(path):
                return pytest.TestReport(nodeid, location, {}, problem.outcome, problem.longrepr, "setup")
        why = (
            f"the test does not exist when its module is imported again, on {self._start.topology}. "
            "The id of a test must not be random, nor depend on the devices if a marker changes them."
        )
        return pytest.TestReport(nodeid, location, {}, "failed", why, "setup")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if not self._has_sent_captures and item.config.getoption("capture", None) == "fd":
            self._send_captures()
        yield from self._checked(item, "setup")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item, "call")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield from self._checked(item, "teardown")
        finally:
            if self._is_last:
                # It may only now have turned out that no test follows, to inherit the wider fixtures.
                item.session._setupstate.teardown_exact(None)

    def _checked(self, item: pytest.Item, phase: str) -> Generator[None, None, None]:
        """Runs a phase, and fails it for the errors that were found meanwhile."""
        try:
            yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except (pytest.skip.Exception, pytest.xfail.Exception):
            self._fail_for(self._errors())
            raise
        except BaseException:
            # The test's own failure may well be their result.
            item.add_report_section(phase, "zemock", self._errors())
            raise
        self._fail_for(self._errors())

    @staticmethod
    def _fail_for(errors: str) -> None:
        if errors:
            raise pytest.fail.Exception(errors, pytrace=False) from None

    def _errors(self) -> str:
        """The text of those since the last call. Other findings become Python's warnings."""
        findings = self._findings()
        for finding in findings:
            if not finding.is_error:
                warnings.warn(finding.text, FindingWarning, stacklevel=1)
        errors = [finding for finding in findings if finding.is_error]
        texts = [f"while the tests were imported: {it.text}" for it in self._import_errors] + [it.text for it in errors]
        self._shown += errors
        self._import_errors = []
        # A process reports each mistake once, and the next test may make the same one.
        self._is_last |= bool(texts) or self.is_impaired
        return "\n".join(texts)

    def _findings(self) -> list[Finding]:
        checkpoint = self._library.checkpoint()
        # What kernels and libraries have printed belongs in this phase's captured output.
        _C_LIBRARY.fflush(None)
        self.is_impaired = checkpoint.is_impaired
        self._has_seen_errors |= any(finding.is_error for finding in checkpoint.findings)
        return checkpoint.findings

    def _send_captures(self) -> None:
        self._has_sent_captures = True
        self._send(messages.CaptureFiles())
        for descriptor in (1, 2):
            send_handle(self._connection, descriptor, os.getppid())
        if faulthandler.is_enabled():
            # The Python stack of a crash then goes into the test's report.
            faulthandler.enable(2)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """The library has printed each finding too, and the report is to have it once."""
        for finding in self._shown:
            printed = "".join(f"zemock: {line}\n" for line in finding.text.splitlines())
            sections = [(title, text.replace(printed, "")) for title, text in report.sections]
            report.sections = [(title, text) for title, text in sections if text]
        self._send(messages.Report(self._config.hook.pytest_report_to_serializable(config=self._config, report=report)))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            it, category = warning_message, warning_message.category
            self._send(messages.Warned(str(it.message), category.__module__, category.__name__, it.filename, it.lineno))

    def _send(self, message: object) -> None:
        try:
            messages.send(self._connection, message)
        except ConnectionError:
            self._is_last = True


class _WithoutHooks:
    """Debuggers and fixtures still reach the terminal through this, but no progress or summary is printed."""

    def __init__(self, reporter: object) -> None:
        self._reporter = reporter

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        return getattr(self._reporter, name)
