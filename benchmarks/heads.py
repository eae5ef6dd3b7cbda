"""Each driver against its simulator, in real time: `python -m benchmarks.heads [NAME...]`."""

import math
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from activevision.heads.simulators.onvif import OnvifCamera
from activevision.heads.simulators.pca9685 import Pca9685Board
from activevision.heads.simulators.pelco import PelcoHead
from activevision.heads.simulators.uvc import UvcCamera
from activevision.heads.simulators.visca import ViscaCamera
from activevision.values import Drive, MoveTo, Pose
from tests.heads.child_process import run_moving_child
from tests.heads.closed_loop import RESPONSE_S, run_closed_loop
from tests.heads.harness import (
    HEADS,
    compute_distance_deg,
    connect_device,
    is_at_rest,
    send_frames_for,
    send_frames_until,
    start_motion,
)
from tests.polling import wait_until

UVC_DEAD_TIME_S = 0.4
BENCHMARK_HEADS = HEADS | {
    "onvif": (OnvifCamera, {"transport": "tcp"}),
    "uvc": (lambda: UvcCamera(dead_time_s=UVC_DEAD_TIME_S), {"transport": "tcp"}),
    "pca9685": (Pca9685Board, {"transport": "tcp"}),
    "visca, queues": (lambda: ViscaCamera(overlap="queue", strict=True), {}),
    "visca, rejects": (lambda: ViscaCamera(overlap="reject", strict=True), {}),
    "visca, no ACK": (lambda: ViscaCamera(overlap="queue", strict=True, sends_ack=False), {}),
    "visca, SRG-300H": (lambda: ViscaCamera("srg-300h"), {}),
    "visca, linear speeds": (lambda: ViscaCamera("ptzoptics", speeds="linear"), {}),
    "visca, geometric speeds": (lambda: ViscaCamera("evi-d70", speeds="geometric"), {}),
    "pelco, receive-only": (lambda: PelcoHead("none", spacing_s=0.29), {"baud": 9600}),
}


def measure_reversal_ms(simulator, link):
    """Return the median time from a new goal, during a move, until the pan reverses."""
    delays_s = []
    for direction in (1, -1) * 4:
        sent_s = time.monotonic()
        link.send(MoveTo(Pose(30.0 * direction, 0), 30) if link.traits.positions else Drive(30.0 * direction, 0))
        send_frames_until(link, lambda direction=direction: simulator.device.motors[0].deg_per_s * direction > 0)
        delays_s.append(time.monotonic() - sent_s)
        send_frames_for(link, 0.13 + 0.011 * len(delays_s))
    return 1000 * statistics.median(delays_s[2:])


def measure_pursuit(simulator, link):
    """Return the RMS error in pursuit of a ±15°, 0.25 Hz sine, and the rate and RMS error of the pose samples."""
    samples, pursuit_errors_deg, read_samples = [], [], link.poses

    def record_samples():
        samples.extend(new_samples := read_samples())
        return new_samples

    def get_bearing(time_s):
        return Pose(15 * math.sin(math.pi * time_s / 2), 0)

    link.poses = record_samples
    response_s = RESPONSE_S + UVC_DEAD_TIME_S * isinstance(simulator.device, UvcCamera)  # as `calibrate` would find
    for time_s, error_deg, _ in run_closed_loop(simulator, link, get_bearing, response_s=response_s):
        if time_s > 6:
            break
        if time_s > 2:  # after the initial transient
            pursuit_errors_deg.append(error_deg)
    sample_errors_deg = [compute_distance_deg(sample.pose, simulator.get_pose_at(sample.time_s)) for sample in samples]
    rate_hz = len(samples) / (samples[-1].time_s - samples[0].time_s)
    return compute_rms(pursuit_errors_deg), rate_hz, compute_rms(sample_errors_deg)


def measure_kill_stop_ms(create_device, settings):
    """Return the time from SIGKILL until the head is at rest."""
    with run_moving_child(create_device(), **settings) as (simulator, process):
        kill_time_s = time.monotonic()
        process.kill()
        wait_until(lambda: is_at_rest(simulator, 0.5))
        return 1000 * max(get_last_motion_time_s(simulator) - kill_time_s, 0)


def get_last_motion_time_s(simulator):
    """Return the last time at which the pose was over 0.05° from the final one."""
    trajectory = simulator.get_trajectory()
    return next(time_s for time_s, pose in reversed(trajectory) if compute_distance_deg(pose, trajectory[-1][1]) > 0.05)


def compute_rms(values):
    """Return the root mean square."""
    return math.sqrt(statistics.fmean(value**2 for value in values))


def measure_table_row(name):
    """Return the Markdown row of one head."""
    create_device, settings = BENCHMARK_HEADS[name]
    with connect_device(create_device(), **settings) as (simulator, link):
        pursuit_error_deg, rate_hz, pose_error_deg = measure_pursuit(simulator, link)
    with connect_device(create_device(), **settings) as (simulator, link):
        reversal_ms = measure_reversal_ms(simulator, link)
        start_motion(simulator, link)
        last_frame_time_s = time.monotonic()
        wait_until(lambda: is_at_rest(simulator, 0.5))
        watchdog_ms = 1000 * (get_last_motion_time_s(simulator) - last_frame_time_s)
    cells = f"{reversal_ms:.0f} | {rate_hz:.0f} | {pose_error_deg:.2f} | {pursuit_error_deg:.2f} | {watchdog_ms:.0f}"
    return f"| {name} | {cells} | {measure_kill_stop_ms(create_device, settings):.0f} |"


def main(names):
    """Print the table for the heads in `names`, or for all."""
    print("| Head | Reversal, ms | Pose rate, Hz | Pose error, ° | Pursuit error, ° | Watchdog, ms | SIGKILL, ms |")
    print("|---|---|---|---|---|---|---|", flush=True)
    with ProcessPoolExecutor(2) as pool:  # each worker mostly waits for I/O
        for line in pool.map(measure_table_row, names or BENCHMARK_HEADS):
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
