"""The browser page's jobs in Chromium, on real runs: on a desktop, on a phone either way up, and by keyboard."""

import re
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import activevision
from activevision.actions import Attend, Follow, Home, Pause, Record, Steer
from activevision.config.schema import Config, override_config
from activevision.display import server
from activevision.errors import SourceError
from activevision.pipeline.rig import attach_head, create_simulated_rig, open_camera_rig, open_file_rig
from activevision.values import Frame, Health
from tests.display.fake_loop import FakeLoop
from tests.display.page_user import DEVICES, open_page, serve_run
from tests.face_images import make_background, paste_face
from tests.pipeline.fakes import FakeHead
from tests.polling import wait_until
from tests.sources.video_fixtures import write_clip

TWO_FACE_IMAGE = paste_face(paste_face(make_background((320, 240)), (80, 90), 32)[0], (240, 90), 32)[0]
STALL_DETAIL = "No new frame is coming from the camera Integrated Webcam (/dev/video0)."


class ControllableCamera:
    """A live source at 10 frames/s, which stalls while `health` is not ok, and raises `error` once that is set."""

    live = True

    def __init__(self):
        self.health, self.error = Health(), None

    def read(self, timeout_s):
        time.sleep(0.1)
        if self.error:
            raise self.error
        return Frame(TWO_FACE_IMAGE, time.monotonic()) if self.health.state == "ok" else None


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Return the path of a 10-frame video of two faces."""
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 10, make_image=lambda _: TWO_FACE_IMAGE, crf="12")


@pytest.fixture(scope="module", params=DEVICES)
def user(chromium, request):
    """Yield the user of a page that is open on the device that the test's parameter names."""
    with open_page(chromium, request.param) as page_user:
        yield page_user


@pytest.fixture(scope="module")
def desktop_user(chromium):
    """Yield the user of a page that is open on a desktop browser."""
    with open_page(chromium, "desktop") as page_user:
        yield page_user


def list_actions(run, action_type):
    """Return the actions of `action_type` that `run` has processed so far."""
    return [action for event in run.events[:] for action in event.inputs.actions if isinstance(action, action_type)]


def test_page_plays_steps_and_seeks_file_and_shows_its_search(user, clip):
    page = user.page
    with serve_run(lambda stack: open_file_rig(clip, Config(), stack)) as run:
        wait_until(lambda: run.events)
        page.goto(run.url)
        user.expect_on_screen("#state", "end of file")
        assert [event.frame for event in run.events] == list(range(10))
        frame_index = page.locator("#frame-index")
        user.press_button("Previous frame", ",")
        expect(frame_index).to_have_text("8")
        user.expect_on_screen("#state", "paused")
        page.keyboard.press("5") if user.device == "keyboard" else user.click_element("#timeline", 0.53, 0.5)
        expect(frame_index).to_have_text("5")
        user.press_button("Next frame")
        expect(frame_index).to_have_text("6")
        user.press_button("Faster", "+")
        user.expect_on_screen("#speed", "2×")

        attended_button = page.get_by_role("button", pressed=True)
        (other_name,) = {"Face 1", "Face 2"} - {attended_button.text_content()}
        user.press_button(other_name)
        expect(attended_button).to_have_text(other_name)

        user.press_button("Search", "s")
        user.expect_on_screen("#search-caption", re.compile(r"Step 1 of \d+\. The lattice"))
        user.press_button("Next step", "ArrowRight")
        user.expect_on_screen("#search-caption", "Step 2")
        user.press_button("Close the search", "Escape")
        user.press_button("Resume", "Space")
        expect(page.locator("#pause")).to_have_text("Replay")
        run.controller.stop()
        user.expect_on_screen("#message", re.compile("Ctrl-C.*Run the command again"))


def test_page_controls_head_records_and_reports_stall(user, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, camera = user.page, ControllableCamera()
    with serve_run(
        lambda stack: attach_head(open_camera_rig(Config(), stack, camera), stack, FakeHead()), mirror=True
    ) as run:
        page.goto(run.url)
        user.press_button("Pause", "Space")
        user.expect_on_screen("#state", "paused")
        user.expect_on_screen("#head", "manual")
        user.press_button("Steer left", "ArrowLeft")
        user.press_button("Home", "h")
        wait_until(lambda: list_actions(run, Home))
        assert list_actions(run, Steer) == [Steer(-0.05, 0.0)]
        if user.device == "keyboard":
            for key in ("b", *["ArrowLeft"] * 10, "Shift+ArrowDown", "Enter"):
                page.keyboard.press(key)
        else:
            user.drag_on_frame((0.4, 0.66), (0.2, 0.34))
        (follow,) = wait_until(lambda: list_actions(run, Follow))
        assert follow.box == pytest.approx((191.5, 81, 64, 77), abs=1.5)

        user.press_button("Record", "r")
        expect(page.locator("#recording-path")).to_contain_text(str(tmp_path))
        user.press_button("Stop", "r")
        expect(page.locator("#recording-state")).to_have_text("Recorded to")
        recording_path = page.locator("#recording-path").text_content()
        page.context.grant_permissions(["clipboard-read"])
        user.press_button("Copy the recording's path", may_scroll=True)
        assert page.evaluate("scrollTo(0, 0), navigator.clipboard.readText()") == recording_path

        camera.health = Health("stalled", STALL_DETAIL)
        user.expect_on_screen("#state", "no video")
        expect(page.locator("#devices")).to_have_text("camera stalled")
        expect(page.locator("#rate")).to_have_text("no frames")
        user.press_button("Steer right", "ArrowRight")
        user.expect_on_screen("#message", "ignored, because the camera is stalled")
        user.press_button("Record", "r")
        expect(page.locator("#recording-state")).to_contain_text("starts with the next new frame")
        user.press_button("Stop", "r")
        user.expect_on_screen("#message", "Nothing was recorded")
        camera.health = Health()
        expect(page.locator("#devices")).to_have_text("ok")
        camera.error = SourceError("The camera is unplugged.")
        user.expect_on_screen("#message", "The run failed. The camera is unplugged. Run the command again")
    assert len(list_actions(run, Steer)) == 1
    assert list(Path("recordings").absolute().iterdir()) == [Path(recording_path)]
    assert list(activevision.run(recording_path))


def test_page_refuses_steering_while_demo_is_paused_and_ignores_click_on_inset(desktop_user):
    config = override_config(Config(), {"head": {"spec": "sim"}})
    user, page = desktop_user, desktop_user.page
    with serve_run(lambda _stack: create_simulated_rig(config, 600)) as run:
        page.goto(run.url)
        expect(page.locator("#state")).to_have_text("fixating")
        user.click_element("#frame", 0.85, 0.9)
        user.press_button("Pause")
        user.expect_on_screen("#state", "paused")
        user.press_button("Steer left")
        user.expect_on_screen("#message", "ignored, because the run is paused")
        user.press_button("Resume")
        user.press_button("Home")
        wait_until(lambda: list_actions(run, Home))
    assert list_actions(run, Steer | Attend) == []


def test_page_explains_viewer_limit_and_expired_address(desktop_user, clip, monkeypatch):
    user, page = desktop_user, desktop_user.page
    monkeypatch.setattr(server, "MAX_VIEWERS", 0)
    with serve_run(lambda stack: open_file_rig(clip, Config(), stack)) as run:
        page.goto(run.url)
        user.expect_on_screen("#message", "viewers already")
        assert len(run.events) <= 1  # the file waits for its first viewer
    user.expect_on_screen("#message", "does not answer")
    with serve_run(lambda stack: open_file_rig(clip, Config(), stack), port=urlsplit(run.url).port):
        user.expect_on_screen("#message", "has been restarted")


def test_page_shows_exact_values_maps_taps_and_loads_only_from_its_server(chromium):
    with closing(FakeLoop()) as loop, open_page(chromium, "upright_phone") as user:
        page, errors, requested_hosts = user.page, [], []
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: requested_hosts.append(urlsplit(request.url).netloc))
        page.goto(loop.view.url)
        expect(page.locator("#state")).to_have_text("fixating")
        expect(page.locator("#error b")).to_have_text("0.7°")
        expect(page.locator("#error-title")).to_have_text("Error")
        expect(page.locator("#face-pose")).to_have_text("–")
        expect(page.locator("#latency b")).to_have_text("2.0 ms")
        bgr_script = "[...frame.getContext('2d').getImageData(500, 100, 1, 1).data].slice(0, 3).reverse()"
        wait_until(lambda: page.evaluate(bgr_script) == pytest.approx(loop.frame.image[100, 500].tolist(), abs=12))
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        scale = page.locator("#frame").bounding_box()["width"] / 640
        for x, y in ((200, 200), (480, 120)):
            page.tap("#frame", position={"x": x * scale, "y": y * scale})
        for name in ("Pause", "Home", "Record", "Steer left"):
            page.get_by_role("button", name=name).tap()
        attend, steer, *button_actions = wait_until(lambda: len(loop.received_actions) >= 6 and loop.received_actions)
        assert attend.point == pytest.approx((200, 200), abs=3)
        assert (steer.right, steer.up) == pytest.approx((0.25, 0.25), abs=0.01)
        assert button_actions[:4] == [Pause(), Home(), Record(), Steer(-0.05, 0)]

        loop.status = replace(loop.status, paused=True, message="<b>stays text</b>")
        expect(page.locator("#pause")).to_have_text("Resume")
        expect(page.locator("#message")).to_have_text("<b>stays text</b>")
        loop.status, loop.is_stalled = replace(loop.status, paused=False), True
        expect(page.locator("#state")).to_have_text("no video")
        loop.close()
        expect(page.locator("#state")).to_have_text("ended")
        assert errors == [] and set(requested_hosts) == {urlsplit(loop.view.url).netloc}
