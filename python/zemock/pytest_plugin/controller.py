"""The hooks in the pytest process that the user has started. It sends each test to a worker, and reports the result."""

from __future__ import annotations

import sys
import warnings
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Literal

import pytest

from zemock.pytest_plugin import messages
from zemock.pytest_plugin.settings import Settings
from zemock.pytest_plugin.worker_process import ERRORS_FOUND, Ending, WorkerProcess

Phase = Literal["setup", "call", "teardown"]


class Controller:
    def __init__(self, config: pytest.Config, library: Path, topology: str) -> None:
        self._config = config
        self._library = library
        self._default = Settings(topology, config.known_args_namespace.zemock_check)
        # As it is before any conftest has added to it, which the worker's will do again.
        self._python_path = list(sys.path)
        self._settings: dict[pytest.Item, Settings | TypeError] = {}
        self._files: defaultdict[Settings, dict[str, None]] = defaultdict(dict)
        self._worker: WorkerProcess | None = None
        self._workers_started = 0
        self._has_reported_imports = False

    def pytest_report_header(self) -> str:
        return f"zemock: {self._default.topology}{', with checks' * self._default.check}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            try:
                self._settings[item] = settings = self._default.for_test(item)
                self._files[settings][str(item.path)] = None
            except TypeError as error:
                self._settings[item] = error

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """A worker is left only if the session was cut short. It must end before pytest-cov gathers its data."""
        try:
            return (yield)
        finally:
            if self._worker:
                self._finish_worker(self._worker)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """pytest-timeout is to time the test in the worker alone."""
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        settings, log = self._settings[item], _TestLog(item)
        if isinstance(settings, TypeError):
            log.fail(f"pytest.mark.zemock takes (topology, *, faults, suppress): {settings}")
        else:
            # Calls are counted from the start of a process, so a test with fault rules has one to itself.
            is_shared = nextitem is not None and self._settings[nextitem] == settings and not settings.faults
            self._run(item, nextitem if is_shared else None, settings, log)
        log.close()
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None, settings: Settings, log: _TestLog) -> None:
        self._worker = worker = self._worker or self._start_worker(settings, item)
        worker.send(messages.RunTest(messages.TestId.of(item), messages.TestId.of(nextitem) if nextitem else None))
        while not isinstance(message := worker.receive(), messages.TestEnded):
            if isinstance(message, messages.Report):
                log.add(self._config.hook.pytest_report_from_serializable(config=self._config, data=message.serialised))
            elif isinstance(message, messages.Warned):
                log.warn(message)
            elif isinstance(message, messages.Exit):
                pytest.exit(message.reason, message.returncode)
            else:
                ending = self._finish_worker(worker)
                log.fail(f"the test's process {ending}\n{ending.log}".strip(), ending.captured)
                return
        self._has_reported_imports |= message.had_import_errors
        if message.is_last:
            ending = self._finish_worker(worker)
            # A rule cannot be expected to fire in a test that was skipped or has failed.
            is_explained = message.has_seen_errors or (settings.faults and not log.has_passed)
            if ending.status != 0 and not (ending.status == ERRORS_FOUND and is_explained):
                log.fail(f"after this test, its process {ending}\n{ending.log}".strip())

    def _start_worker(self, settings: Settings, item: pytest.Item) -> WorkerProcess:
        config = self._config
        self._workers_started += 1
        xdist_input = getattr(config, "workerinput", None)
        start = messages.Start(
            arguments=[str(argument) for argument in config.invocation_params.args],
            files=[str(item.path)] if settings.faults else list(self._files[settings]),
            library=self._library,
            topology=config.option.zemock if settings.topology == self._default.topology else settings.topology,
            basetemp=self._basetemp(is_in_xdist=xdist_input is not None),
            coverage_file=_coverage_file(),
            xdist_input=xdist_input,
            reports_imports=not self._has_reported_imports,
        )
        # The worker gets the real standard input, for a debugger.
        capture = config.pluginmanager.get_plugin("capturemanager")
        if capture:
            capture.suspend_global_capture(in_=True)
        try:
            return WorkerProcess(settings, start, config.invocation_params.dir, self._python_path)
        finally:
            if capture:
                capture.resume_global_capture()
                capture.suspend_global_capture()

    def _basetemp(self, is_in_xdist: bool) -> Path | None:
        """A worker empties its folder, so each has its own. Under xdist, fixtures share files in its parent."""
        factory: pytest.TempPathFactory | None = getattr(self._config, "_tmp_path_factory", None)
        if factory is None:
            return None
        own, number = factory.getbasetemp(), self._workers_started
        return own.with_name(f"{own.name}-{number}") if is_in_xdist else own / f"worker-{number}"

    def _finish_worker(self, worker: WorkerProcess) -> Ending:
        self._worker = None
        return worker.finish()


def _coverage_file() -> str | None:
    coverage = sys.modules.get("coverage")
    measuring = coverage and coverage.Coverage.current()
    return str(measuring.get_option("run:data_file")) if measuring else None


class _TestLog:
    """Hands one test's reports to pytest. That of the teardown waits, since the worker's end may yet fail it."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._phase: Phase = "setup"
        self._teardown: pytest.TestReport | None = None
        self.has_passed = False

    def add(self, report: pytest.TestReport) -> None:
        self._flush()
        report.nodeid, report.location = self._item.nodeid, self._item.location
        if report.when == "teardown":
            self._teardown = report
            return
        self._item.ihook.pytest_runtest_logreport(report=report)
        self.has_passed = report.when == "call" and report.passed
        # A subtest's report is of a class of its own, and does not end the phase.
        if type(report) is pytest.TestReport:
            self._phase = "call" if report.when == "setup" and report.passed else "teardown"

    def fail(self, text: str, sections: list[tuple[str, str]] | None = None) -> None:
        """Fails the phase that was under way."""
        if self._teardown and self._teardown.failed:
            self._teardown.sections.append(("zemock", text))
        else:
            self._teardown = None
            self.add(self._report(self._phase, text, sections))

    def warn(self, warning: messages.Warned) -> None:
        category = getattr(sys.modules.get(warning.module), warning.category, None)
        text = warning.text if category else f"{warning.category}: {warning.text}"
        message = warnings.WarningMessage(text, category or Warning, warning.filename, warning.lineno)
        self._item.ihook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": message, "when": "runtest", "nodeid": self._item.nodeid, "location": None}
        )

    def close(self) -> None:
        """Reporters count on a teardown for every test."""
        self._teardown = self._teardown or self._report("teardown")
        self._flush()

    def _flush(self) -> None:
        if self._teardown:
            report, self._teardown = self._teardown, None
            self._item.ihook.pytest_runtest_logreport(report=report)

    def _report(
        self, phase: Phase, failure: str | None = None, sections: list[tuple[str, str]] | None = None
    ) -> pytest.TestReport:
        item = self._item
        keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
        outcome: Literal["passed", "failed"] = "failed" if failure else "passed"
        return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure, phase, sections or ())
