"""Settings and fixtures that all tests share."""

import os
import shutil
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings
lazy from playwright.sync_api import expect, sync_playwright

from activevision.cli.startup import limit_library_threads

limit_library_threads()  # thread pools that busy-wait would slow the other test workers several times

# No deadlines: the first example may have to compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Report a skipped test as failed when ACTIVEVISION_NO_SKIPS is set, as it is in CI."""
    report = yield
    if report.skipped and os.environ.get("ACTIVEVISION_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def user_config_directory(tmp_path_factory):
    """Keep the token that `--serve` stores out of the user's own configuration directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("user-config")))
        yield


@pytest.fixture(scope="module")
def chromium():
    """Yield a headless Chromium under Playwright, or skip the test if none is installed."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path)) as browser:
        yield browser
