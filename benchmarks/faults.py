"""The devices and clients around a live run, on loopback, and the faults that `benchmarks.endurance` injects."""

import asyncio
import itertools
import math
import re
import socket
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import aiohttp
import cv2

from activevision import Tracker
from activevision.heads.simulators.onvif import OnvifCamera
from activevision.heads.simulators.pca9685 import Pca9685Board
from activevision.heads.simulators.simulator import Simulator
from activevision.heads.simulators.transports import TcpServer
from activevision.heads.simulators.uvc import UvcCamera
from activevision.heads.simulators.visca import ViscaCamera
from activevision.simulation.renderer import SimulatedCamera
from activevision.values import Pose
from tests.sources.servers import MjpegCamera

PAGE_URL = re.compile(r"http://\S+token=\S+")  # in the log of `--serve`
IMAGE_SIZE = (320, 240)
VIDEO_DELAY_S = 0.05
MAX_FRAMES_PER_S = 300
FAULT_DURATION_S, FAULT_INTERVAL_S = 3.0, 3.0
REST_DURATION_S = 0.5  # at the end of a fault
MIN_MOTION_DEG = 2.0
RESUME_TIMEOUT_S = 20.0


def open_onvif_simulator() -> Simulator:
    """Serve an ONVIF camera that advertises its own address."""
    server = TcpServer()
    return Simulator(OnvifCamera(advertised_host=server.name.removeprefix("tcp://")), server)


HEAD_FACTORIES = {
    "visca": lambda: Simulator(ViscaCamera()),
    "onvif": open_onvif_simulator,
    "uvc": lambda: Simulator(UvcCamera(), "tcp"),
    "pca9685": lambda: Simulator(Pca9685Board(), "tcp"),
}


class SoakCamera(MjpegCamera):
    """Films the simulated scene from `head`. The person sways from `start_time_s`. `is_corrupt` reverses each JPEG."""

    def __init__(self, head: Simulator) -> None:
        self._head, self.is_corrupt, self.start_time_s = head, False, math.inf
        self._renderer = SimulatedCamera(IMAGE_SIZE)
        self.initial_head_box = Tracker().update(self._renderer.render_image(Pose(0, 0), Pose(0, 0)), 0.0).track.box
        super().__init__(period_s=1 / MAX_FRAMES_PER_S, make_jpeg=self._render_jpeg)

    def _render_jpeg(self, _frame_index: int) -> bytes:
        time_s = time.monotonic() - VIDEO_DELAY_S
        person = Pose(15 * math.sin(max(time_s - self.start_time_s, 0)), 0)
        jpeg = cv2.imencode(".jpg", self._renderer.render_image(self._head.get_pose_at(time_s), person))[1].tobytes()
        return jpeg[::-1] if self.is_corrupt else jpeg


class OscReceiver:
    """A UDP port that counts its datagrams, and can be closed and reopened."""

    def __init__(self) -> None:
        self.port, self.datagram_count = 0, 0
        self.open()

    def open(self) -> None:
        """Bind the port."""
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", self.port))
        self._socket.setblocking(False)
        self.port = self._socket.getsockname()[1]

    def read_datagrams(self) -> None:
        """Count the queued datagrams."""
        with suppress(OSError):
            while self._socket.recv(65536):
                self.datagram_count += 1

    def close(self) -> None:
        """Release the port."""
        self._socket.close()


async def request_frames(url: str, stop: threading.Event, frame_counts: Counter[str] | None) -> None:
    """Act as the page at `url` until `stop` is set, and disconnect with no close frame.

    Without `frame_counts`, the client is stalled: it keeps requesting frames, but reads none.
    """
    page_url, _, query = url.partition("?")
    name, request = ("/framed", "") if page_url.endswith("/framed") else ("/", '{"kind": "next"}')
    async with aiohttp.ClientSession() as session:
        websocket = await session.ws_connect(f"{page_url.rstrip('/')}/socket?{query}")
        with suppress(ConnectionError):
            while not stop.is_set() and not websocket.closed:
                await websocket.send_str(request)
                await asyncio.sleep(1 / 30)
                if frame_counts is not None:
                    message = await websocket.receive()
                    if '"hasFrame":true' in str(message.data)[:20]:
                        message = await websocket.receive()
                    frame_counts[name] += message.type == aiohttp.WSMsgType.BINARY


@contextmanager
def connect_clients(urls: list[str], frame_counts: Counter[str] | None = None):
    """Run `request_frames` for each of `urls`, on a thread."""

    async def run_clients():
        await asyncio.gather(*(request_frames(url, stop, frame_counts) for url in urls))

    stop = threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(run_clients()))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def set_attribute(device, name, faulty_value):
    """Set an attribute of `device` for the duration of the context."""
    normal_value = getattr(device, name)
    setattr(device, name, faulty_value)
    yield
    setattr(device, name, normal_value)


@contextmanager
def disconnect_device(disconnect, reconnect):
    """Call `disconnect` on entry and `reconnect` on exit."""
    disconnect()
    yield
    reconnect()


class FaultOutcome(NamedTuple):
    """The head's response to one fault."""

    is_stopped: bool  # for the fault's last `REST_DURATION_S`
    resume_s: float  # from the fault's end until the head tracks and has moved; infinite after `RESUME_TIMEOUT_S`


class FaultInjector:
    """Cycles through the faults on a thread, from the first event. `outcomes` has a list for each fault's name."""

    def __init__(self, camera: SoakCamera, head: Simulator, receiver: OscReceiver, urls: list[str]) -> None:
        """`urls` are those of the pages, and must be complete by the first event."""
        self.outcomes: dict[str, list[FaultOutcome]] = defaultdict(list)
        self.frame_counts: Counter[str] = Counter()  # that the healthy clients received
        self._camera, self._head, self._receiver, self._urls = camera, head, receiver, urls
        self._is_tracking = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._inject_faults)
        self._faults = {
            "camera stall": partial(set_attribute, camera, "mode", "stall"),
            "head unplugged": partial(disconnect_device, head.unplug_cable, head.replug_cable),
            "camera refuses connections": partial(set_attribute, camera, "mode", "refuse"),
            "head unresponsive": partial(set_attribute, head, "fault", "silence"),
            "corrupt frames": partial(set_attribute, camera, "is_corrupt", True),
            "corrupt replies": partial(set_attribute, head, "fault", "garbage"),
            "truncated replies": partial(set_attribute, head, "fault", "truncation"),
            "OSC port closed, and stalled clients": self._break_outputs,
        }

    def handle_event(self, event: dict) -> None:
        """Take the run's latest event."""
        if not self._thread.ident:
            self._camera.start_time_s = time.monotonic()
            self._thread.start()
        self._receiver.read_datagrams()
        self._is_tracking = event["head_mode"] in ("saccade", "pursuit") and event["head_health"]["state"] == "ok"

    def close(self) -> None:
        """End the current fault and the thread."""
        self._stop.set()
        if self._thread.ident:
            self._thread.join()

    def _break_outputs(self) -> ExitStack:
        stack = ExitStack()
        stack.enter_context(disconnect_device(self._receiver.close, self._receiver.open))
        stack.enter_context(connect_clients(4 * self._urls))
        return stack

    def _inject_faults(self) -> None:
        with connect_clients(self._urls, self.frame_counts):
            for name, start_fault in itertools.cycle(self._faults.items()):
                if self._stop.wait(FAULT_INTERVAL_S):
                    return
                with start_fault():
                    self._stop.wait(FAULT_DURATION_S)
                    poses = {self._head.get_pose_at(time.monotonic() - REST_DURATION_S * n / 4) for n in range(5)}
                outcome = FaultOutcome(len(poses) == 1, self._measure_resume_s())
                if not self._stop.is_set():
                    self.outcomes[name].append(outcome)

    def _measure_resume_s(self) -> float:
        start_s, start_pan_deg = time.monotonic(), self._head.pose.pan_deg
        while not self._stop.wait(0.02) and (elapsed_s := time.monotonic() - start_s) < RESUME_TIMEOUT_S:
            if self._is_tracking and abs(self._head.pose.pan_deg - start_pan_deg) > MIN_MOTION_DEG:
                return elapsed_s
        return math.inf
