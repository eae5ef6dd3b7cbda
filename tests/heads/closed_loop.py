"""The gaze controller in real time on a real driver, with ideal detections of the simulator's true pose."""

import time

from activevision.gaze.controller import Gaze, compile_kernels
from activevision.gaze.settings import AxisCalibration, Calibration
from tests.gaze.detections import LENS, simulate_detection
from tests.heads.harness import compute_distance_deg

FRAME_PERIOD_S = 1 / 30
VIDEO_DELAY_S = 0.08
RESPONSE_S = 0.03


def build_calibration(traits, response_s=RESPONSE_S):
    """Return the calibration of the simulated camera on a head with `traits`."""
    axis = AxisCalibration(
        widths_per_deg=0.01511, delay_s=VIDEO_DELAY_S + response_s, speed_deg_per_s=traits.speed_deg_per_s
    )
    return Calibration(pan=axis, tilt=axis, response_s=response_s if traits.feedback else 0.0)


def run_closed_loop(simulator, link, get_bearing, calibrated=True, response_s=RESPONSE_S):
    """Yield the elapsed time, the true error in degrees and the gaze report for each frame, indefinitely."""
    compile_kernels()
    gaze = Gaze(link.traits, None, build_calibration(link.traits, response_s) if calibrated else None)
    start_s = time.monotonic()
    while True:
        time.sleep(FRAME_PERIOD_S - (time.monotonic() - start_s) % FRAME_PERIOD_S)
        now_s = time.monotonic()
        gaze.predict(LENS.size, now_s, link.poses())
        detection = simulate_detection(
            simulator.get_pose_at(now_s - VIDEO_DELAY_S), get_bearing(now_s - start_s - VIDEO_DELAY_S)
        )
        report = gaze.update(detection, (), link.health)
        link.send(report.command)
        yield now_s - start_s, compute_distance_deg(simulator.pose, get_bearing(now_s - start_s)), report
