"""Tests of the browser view on loopback, with HTTP and WebSocket clients."""

import asyncio
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
import pytest
from msgspec.structs import replace

from activevision.display.browser import BrowserView
from activevision.display.browser_protocol import build_run_state
from activevision.display.server import MAX_VIEWERS
from activevision.display.settings import DisplaySettings
from activevision.errors import OutputError
from tests.display.fake_loop import FakeLoop
from tests.display.render_states import BLACK_IMAGE, FACE_POINTS, make_face_target, make_render_state
from tests.polling import wait_until

STATIC_PATHS = ("/", "/view.js", "/connection.js", "/plot.js", "/view.css")


@pytest.fixture
def loop():
    """Yield a running FakeLoop."""
    with closing(FakeLoop()) as fake_loop:
        yield fake_loop


def get_http_status(loop, path, **headers):
    """Send a GET request to the view. `TOKEN` in `path` becomes `token=...`, and `_` in a header name becomes `-`."""
    url = urlsplit(loop.view.url)
    with closing(http.client.HTTPConnection(url.hostname, url.port, timeout=60)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET", path.replace("TOKEN", url.query), headers=headers)
        return connection.getresponse().status


def run_websocket_scenario(loop, scenario):
    """Run the coroutine `scenario(connect)`, where `await connect()` opens a WebSocket to the view."""

    async def run_in_session():
        async with aiohttp.ClientSession() as session:
            await scenario(lambda: session.ws_connect(loop.view.url.replace("/?", "/socket?")))

    # On another thread, because Playwright keeps an event loop running on this one.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, asyncio.wait_for(run_in_session(), 60)).result()


async def receive_jpeg(websocket):
    """Request updates until one has a frame, and return its JPEG bytes."""
    while True:
        await websocket.send_json({"kind": "next"})
        if (await websocket.receive_json())["hasFrame"]:
            return await websocket.receive_bytes()


def test_server_binds_loopback_and_requires_token_on_every_path(loop):
    assert urlsplit(loop.view.url).hostname == "127.0.0.1"
    for path in (*STATIC_PATHS, "/socket", "/other"):
        for query in ("", "?token=", "?token=%C3%A9", "?TOKENx"):
            assert get_http_status(loop, path + query) == 403
    for path in STATIC_PATHS:
        assert get_http_status(loop, f"{path}?TOKEN") == 200


def test_server_rejects_other_origins_despite_token(loop):
    host = urlsplit(loop.view.url).netloc
    other_origins = ("http://other.example", "null", "http://127.0.0.1:1", f"http://{host}.other.example", "http://[")
    for path in ("/?TOKEN", "/socket?TOKEN"):
        for origin in other_origins:
            assert get_http_status(loop, path, Origin=origin) == 403
        assert get_http_status(loop, path, Host="other.example", Origin="http://other.example") == 403
        assert get_http_status(loop, path, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script") == 403
    assert get_http_status(loop, "/?TOKEN", Origin=f"http://{host}") == 200
    assert get_http_status(loop, "/?TOKEN", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200


def test_server_raises_output_error_when_port_is_in_use():
    with socket.create_server(("127.0.0.1", 0)) as bound_socket, pytest.raises(OutputError, match="in use"):
        BrowserView(DisplaySettings(port=bound_socket.getsockname()[1]))


def test_browser_view_encodes_only_on_request(loop):
    async def run_scenario(connect):
        loop.wait_for_frames(5)
        assert loop.view.encoded_frame_count == 0
        stalled_client = await connect()
        await stalled_client.send_json({"kind": "next"})
        wait_until(lambda: loop.view.encoded_frame_count)
        loop.wait_for_frames(8)
        assert loop.view.encoded_frame_count == 1
        clients = [await connect(), await connect()]
        for client in clients * 3:
            assert (await receive_jpeg(client)).startswith(b"\xff\xd8")
        loop.close()  # must not block on the stalled client

    run_websocket_scenario(loop, run_scenario)


@pytest.mark.parametrize(
    "text",
    ["{", '{"kind":"quit"}', '{"kind":"press","key":"q"}', '{"kind":"click","x":2,"y":0}', "[" * 999, " " * 9999],
)
def test_browser_view_disconnects_only_sender_of_invalid_message(loop, text, caplog):
    async def run_scenario(connect):
        valid_client, invalid_client = await connect(), await connect()
        await receive_jpeg(invalid_client)
        await invalid_client.send_str(text)
        assert (await invalid_client.receive()).type != aiohttp.WSMsgType.TEXT
        await receive_jpeg(valid_client)

    run_websocket_scenario(loop, run_scenario)
    assert loop.received_actions == [] and not caplog.text


def test_server_limits_viewers_until_one_disconnects(loop):
    async def run_scenario(connect):
        clients = [await connect() for _ in range(MAX_VIEWERS)]
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await connect()
        await clients[0].close()
        wait_until(lambda: get_http_status(loop, "/socket?TOKEN") != 503)
        await receive_jpeg(await connect())

    run_websocket_scenario(loop, run_scenario)


def test_run_state_has_face_pose_and_fixation_shift_title_without_head():
    target = replace(make_face_target(FACE_POINTS), yaw_deg=-20.0, pitch_deg=8.0)
    details = build_run_state(make_render_state(BLACK_IMAGE, [target]), None).details
    assert (details["face-pose"], details["error-title"]) == ("yaw -20°  pitch +8°", "Fixation shift")
