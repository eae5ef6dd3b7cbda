"""Which candidates are distinct faces."""

import numpy as np

from activevision.methods.retina.detection import Detection
from activevision.methods.retina.search import CONFIDENT_SCORE
from activevision.methods.suppression import suppress_non_maxima

_MIN_FACE_DISTANCE = 0.9  # between the centres of two distinct faces, in scales of the larger
_MIN_WEAK_FACE_DISTANCE = 1.3  # for one that is not confident, which can be a smaller head taken for a profile


def select_faces(candidates: list[Detection], min_score: float) -> list[Detection]:
    """Return the candidates of at least `min_score` after non-maximum suppression, best first."""
    faces = [candidate for candidate in candidates if candidate.score >= min_score]
    if len(faces) < 2:
        return faces
    centres = np.array([complex(face.x, face.y) for face in faces])
    radii = np.array([_get_exclusion_radius(face) for face in faces])
    indices = suppress_non_maxima(
        [face.score for face in faces],
        lambda index, others: abs(centres[others] - centres[index]) < np.maximum(radii[others], radii[index]),
    )
    return [faces[index] for index in indices]


def exclude_known_faces(faces: list[Detection], known_faces: list[Detection]) -> list[Detection]:
    """Return those of `faces` that duplicate none of `known_faces`."""
    centres = np.array([complex(face.x, face.y) for face in known_faces])
    radii = _MIN_FACE_DISTANCE * np.array([face.scale for face in known_faces])
    return [
        face
        for face in faces
        if (abs(centres - complex(face.x, face.y)) >= np.maximum(radii, _get_exclusion_radius(face))).all()
    ]


def _get_exclusion_radius(face: Detection) -> float:
    """The distance in pixels within which no other face's centre can be."""
    return face.scale * (_MIN_FACE_DISTANCE if face.score >= CONFIDENT_SCORE else _MIN_WEAK_FACE_DISTANCE)
