"""Runs one contender on one core, in its own environment. It reads a JSON request a line, and writes a JSON reply."""

import json
import os
import sys
import time

import cv2
import numpy as np

FRAMES_PER_S = 30
IRIS_LANDMARKS = (468, 473)
YUNET_THRESHOLD = 0.7


def create_face_mesh(request):
    """Return the function to time, and one that extracts the eye pairs from its result."""
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(
        request["is_still"], max_num_faces=request["max_faces"], refine_landmarks=True
    )

    def extract_eyes(result, image):
        height, width = image.shape[:2]
        return [
            [[face.landmark[iris].x * width - 0.5, face.landmark[iris].y * height - 0.5] for iris in IRIS_LANDMARKS]
            for face in result.multi_face_landmarks or []
        ]

    return lambda image, time_s: mesh.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), extract_eyes


def create_yunet(request):
    """Return the function to time, and one that extracts the eye pairs from its result."""
    detector = cv2.FaceDetectorYN.create(request["yunet"], "", (320, 320), YUNET_THRESHOLD)

    def detect_faces(image, time_s):
        detector.setInputSize(image.shape[1::-1])
        return detector.detect(image)[1]

    return detect_faces, lambda faces, image: [] if faces is None else faces[:, 4:8].reshape(-1, 2, 2).tolist()


def create_retina(request):
    """Return the function to time, and one that extracts the eye pairs from its result."""
    import activevision

    tracker, is_still = activevision.Tracker(**request["options"]), request["is_still"]

    def extract_eyes(result, image):
        targets = result if is_still else result.targets
        return [[target.points["right_eye"], target.points["left_eye"]] for target in targets]

    return (lambda image, time_s: tracker.method.detect(image)) if is_still else tracker.update, extract_eyes


def main():
    """Answer each JSON request on standard input with the eyes and the CPU time of each frame."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    create_contender = {"face-mesh": create_face_mesh, "yunet": create_yunet}.get(sys.argv[1], create_retina)
    for line in sys.stdin:
        request = json.loads(line)
        process_frame, extract_eyes = create_contender(request)
        eyes, cpu_s = [], []
        with np.load(request["frames"]) as frames:
            for index in range(len(frames)):
                image = frames[f"arr_{index}"]  # read just before its use, as a decoder would deliver it
                start_s = time.process_time()
                result = process_frame(image, index / FRAMES_PER_S)
                cpu_s.append(time.process_time() - start_s)
                eyes.append(extract_eyes(result, image))
        print(json.dumps({"eyes": eyes, "cpu_s": cpu_s}), flush=True)


if __name__ == "__main__":
    main()
