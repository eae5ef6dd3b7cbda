"""Synthetic training images: augmented faces on random backgrounds, and backgrounds with no face."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from activevision.methods.retina.layout import CENTRE_BELOW_EYES
from activevision.training.retina import clothing, occlusion
from activevision.training.retina.compositing import blend_tight_crop, get_scene_matrix, warp_head
from activevision.training.retina.distractors import draw_distractors
from activevision.training.retina.eyelids import close_random_eyes, open_closed_eyes
from activevision.training.retina.faces import FaceLabels, TrainingFace, make_similarity_matrix
from activevision.training.retina.photometric import apply_photometric_augmentation
from activevision.values import Float32Array, Float64Array, Image

# The sides of the three kinds of scene, in scales.
_FACE_SCENE_SIDE, _EYE_SCENE_SIDE, _EMPTY_SCENE_SIDE = 6.0, 3.2, 19.0
_MAX_UPSCALING = 1.6  # of a small face in a face scene
_EDGE_CROP_COUNT_PROBABILITIES = (0.8, 0.1, 0.05, 0.05)  # repeated crops leave the face alone, as in a thumbnail
_BASE_HEAD_CANDIDATE_COUNT = 24
_TURNED_YAW_DEG = 35  # beyond this, iris labels are rare, so approximate eye points train the eye stage
_MIN_TURNED_SCALE_PX = 35
# The fractions of eye scenes that show a face with iris labels, with lid labels, and turned with approximate labels.
_EYE_SCENE_FRACTIONS = (0.68, 0.25, 0.07)


# The probability of each augmentation. Where two are given, the first applies under the condition in the comment.
_SMALL_FACE_PROBABILITY, _SMALL_EYE_PROBABILITY = 0.6, 0.35
_FACE_LID_PROBABILITY, _EYE_LID_PROBABILITY = 0.1, 0.3
_REOPENING_PROBABILITY = 0.25  # of a face that is labelled closed
_FACE_MASK_PROBABILITY, _EYE_MASK_PROBABILITY = 0.27, 0.06
_HAT_PROBABILITIES = (0.25, 0.12)  # with a mask
_FACE_GLASSES_PROBABILITY, _FACE_DARK_LENS_PROBABILITIES = 0.12, (0.2, 0.5)  # with a mask
_EYE_GLASSES_PROBABILITIES, _EYE_DARK_LENS_PROBABILITY = (0.4, 0.1), 0.06  # with iris labels, whose faces are clearer
_OFFSET_GLASSES_PROBABILITY = 0.3
_FACE_OCCLUDER_PROBABILITIES, _EYE_OCCLUDER_PROBABILITY = (0.25, 0.08), 0.2  # with iris labels
_EYE_EDGE_CROP_PROBABILITY = 0.1
_NO_PERSON_PROBABILITY, _NO_OVAL_PROBABILITY, _BLANK_WALL_PROBABILITY, _NO_CAMERA_PROBABILITY = 0.5, 0.1, 0.6, 0.3
_ANY_ROLL_PROBABILITY, _PLAIN_WALL_PROBABILITY = 0.15, 0.15
_COMPOSITE_TEXTURE_PROBABILITY, _DISTRACTOR_PROBABILITY, _INVERSION_PROBABILITY = 0.25, 0.1, 0.12
_HALVED_TEXTURE_PROBABILITY, _ROTATED_TEXTURE_PROBABILITY = 0.3, 0.35


class Scene(NamedTuple):
    """A grey image with one face."""

    image: Image
    labels: FaceLabels
    has_eye_positions: bool  # the eye points are exact enough to train the eye stage's saccade
    may_have_other_faces: bool  # so it must not be mined for negatives


class SceneGenerator:
    """Draws random scenes. It keeps no random state, so a seed for `rng` determines each scene."""

    def __init__(self, faces: Sequence[TrainingFace], weights: Float64Array, backgrounds: Sequence[Image]) -> None:
        self._faces, self._backgrounds = faces, backgrounds
        whole_heads = [face for face in faces if not face.is_tight_crop]
        self._base_heads = [face for face in whole_heads if face.matte is not None] or whole_heads
        self._base_head_directions = np.nan_to_num([face.labels.direction[:2] for face in self._base_heads])
        self._face_cdf = np.cumsum(weights) / weights.sum()
        eye_groups = np.array(
            [
                [face.has_iris_labels * (1 + abs(face.labels.yaw_deg) / 15) for face in faces],
                [face.has_lid_labels for face in faces],
                [_is_turned_with_approximate_eyes(face) for face in faces],
            ]
        )
        eye_weights = _EYE_SCENE_FRACTIONS @ (eye_groups / np.maximum(eye_groups.sum(axis=1, keepdims=True), 1))
        eye_weights = eye_weights if eye_weights.any() else weights
        self._eye_cdf = np.cumsum(eye_weights) / eye_weights.sum()

    def make_face_scene(self, rng: Generator) -> Scene:
        """Return a scene for the face stages: a small face in any view, often with a mask, hat or glasses."""
        face = self._faces[_sample_index(self._face_cdf, rng)]
        scale = _sample_log_uniform(7.0, 20.0, rng) if rng.random() < _SMALL_FACE_PROBABILITY else rng.uniform(17, 32)
        scale = min(scale, _MAX_UPSCALING * abs(face.labels.axis))
        if face.has_iris_labels and rng.random() < _FACE_LID_PROBABILITY:
            face = close_random_eyes(face, rng)
        image, labels = self._composite_face(face, scale, _FACE_SCENE_SIDE, rng)
        has_mask = rng.random() < _FACE_MASK_PROBABILITY
        if has_mask:
            clothing.draw_mask(image, labels, self._sample_texture(len(image), rng), rng)
        if rng.random() < _HAT_PROBABILITIES[not has_mask]:
            clothing.draw_hat(image, labels, self._sample_texture(len(image), rng), rng)
        if rng.random() < _FACE_GLASSES_PROBABILITY:
            is_dark = rng.random() < _FACE_DARK_LENS_PROBABILITIES[not has_mask]
            occlusion.draw_glasses(image, (labels.right_eye, labels.left_eye), labels.axis, rng, is_dark=is_dark)
        if not has_mask and rng.random() < _FACE_OCCLUDER_PROBABILITIES[not face.has_iris_labels]:
            self._draw_occluder(image, labels, rng)
        scene_image = apply_photometric_augmentation(image, scale, rng)
        for _ in range(rng.choice(4, p=_EDGE_CROP_COUNT_PROBABILITIES)):
            scene_image, labels = crop_at_frame_edge(scene_image, labels, rng)
        may_have_other_faces = face.matte is None and not face.has_iris_labels
        return Scene(scene_image, labels, False, may_have_other_faces)

    def make_eye_scene(self, rng: Generator) -> Scene:
        """Return a scene for the eye stage: a larger face, often with closed or lowered lids, glasses or a hand."""
        face = self._faces[_sample_index(self._eye_cdf, rng)]
        scale = _sample_log_uniform(10.0, 36.0, rng) if rng.random() < _SMALL_EYE_PROBABILITY else rng.uniform(30, 72)
        if face.has_iris_labels and not face.has_lid_labels and rng.random() < _EYE_LID_PROBABILITY:
            face = close_random_eyes(face, rng)
        elif face.labels.closed == (1, 1) and rng.random() < _REOPENING_PROBABILITY:
            face = open_closed_eyes(face, rng)
        image, labels = self._composite_face(face, scale, _EYE_SCENE_SIDE, rng)
        if rng.random() < _EYE_MASK_PROBABILITY:
            clothing.draw_mask(image, labels, self._sample_texture(len(image), rng), rng)
        if rng.random() < _EYE_GLASSES_PROBABILITIES[not face.has_iris_labels]:
            is_dark = rng.random() < _EYE_DARK_LENS_PROBABILITY
            # Some glasses are off the eyes, so that the frames do not predict the eyes' position.
            glasses_offset = labels.axis * complex(rng.normal(0, 0.1), rng.uniform(-0.9, 1.1))
            glasses_offset *= rng.random() < _OFFSET_GLASSES_PROBABILITY
            lens_centres = (labels.right_eye + glasses_offset, labels.left_eye + glasses_offset)
            occlusion.draw_glasses(image, lens_centres, labels.axis, rng, is_dark=is_dark)
            labels = labels._replace(closed=(0.0, 0.0)) if is_dark and not glasses_offset else labels
        if not face.has_lid_labels and rng.random() < _EYE_OCCLUDER_PROBABILITY:
            labels = clear_hidden_closed_labels(labels, self._draw_occluder(image, labels, rng))
        scene_image = apply_photometric_augmentation(image, scale, rng)
        if rng.random() < _EYE_EDGE_CROP_PROBABILITY:
            scene_image, labels = crop_at_frame_edge(scene_image, labels, rng)
        return Scene(scene_image, labels, face.has_iris_labels or _is_turned_with_approximate_eyes(face), True)

    def make_faceless_scene(self, rng: Generator) -> Scene:
        """Return a negative that resembles a face scene: a head from behind, an oval, or a blank wall."""
        face, scale = self._faces[_sample_index(self._face_cdf, rng)], _sample_log_uniform(7.0, 30.0, rng)
        image, labels = self._composite_face(face, scale, _FACE_SCENE_SIDE, rng)
        kind = rng.random()
        if kind < _NO_PERSON_PROBABILITY:
            image = self._sample_background(len(image), rng)
            if rng.random() < _BLANK_WALL_PROBABILITY:
                image = image * (0.1 * rng.random() ** 2) + rng.uniform(0, 255)
        if kind > _NO_OVAL_PROBABILITY:
            clothing.draw_back_of_head(image, labels, self._sample_texture(len(image), rng), rng)
        scene_image = apply_photometric_augmentation(image, scale, rng)
        if rng.random() < _NO_CAMERA_PROBABILITY:  # as in a rendered or heavily compressed image
            scene_image = image.clip(0, 255).astype(np.uint8)
        return Scene(scene_image, labels, False, True)

    def make_empty_scene(self, scale: float, rng: Generator) -> Image:
        """Return a background to search at `scale`. It has drawn accessories too, so that they do not imply a face."""
        side = round(_EMPTY_SCENE_SIDE * scale)
        image = self._sample_background(side, rng)
        for _ in range(rng.poisson(0.5)):
            centre = complex(*rng.uniform(0.1, 0.9, 2)) * side
            axis = cmath.rect(scale * rng.uniform(0.8, 1.3), rng.normal(0, 0.4))
            labels = FaceLabels(centre - axis / 2, centre + axis / 2, centre + 0.6j * axis, axis)
            kind = rng.random()
            if kind < 0.35:
                self._draw_occluder(image, labels, rng)
            elif kind < 0.55:
                occlusion.draw_glasses(image, (labels.right_eye, labels.left_eye), axis, rng)
            else:
                draw = clothing.draw_mask if kind < 0.85 else clothing.draw_hat
                draw(image, labels, image[::-1].copy(), rng)
        return apply_photometric_augmentation(image, scale, rng)

    def _composite_face(
        self, face: TrainingFace, scale: float, side_in_scales: float, rng: Generator
    ) -> tuple[Float32Array, FaceLabels]:
        side = round(side_in_scales * scale)
        roll_rad = rng.uniform(0, math.tau) if rng.random() < _ANY_ROLL_PROBABILITY else rng.normal(0, 0.15)
        mirror = -1 if rng.random() < 0.5 else 1
        distortion = [
            [mirror, rng.normal(0, 0.04), 0],
            [0, math.exp(rng.normal(0, 0.07)), -CENTRE_BELOW_EYES],
            [0, 0, 1],
        ]
        centre = complex(*(side / 2 + rng.random(2)))
        face_to_scene = make_similarity_matrix(cmath.rect(scale, roll_rad), centre) @ np.array(distortion)
        image = self._sample_background(side, rng)
        if rng.random() < _PLAIN_WALL_PROBABILITY:
            image = image * rng.uniform(0, 0.08) + rng.uniform(10, 235)
        # A tight crop is blended onto the head and shoulders of another person with a similar pose.
        head_source = self._select_base_head(face, rng) if face.is_tight_crop and self._base_heads else face
        head, opacity = warp_head(head_source, face_to_scene, side, rng)
        image += (head - image) * opacity
        if head_source is not face:
            blend_tight_crop(image, face, face_to_scene, scale, rng)
        return image, face.labels.apply_affine(get_scene_matrix(face, face_to_scene))

    def _select_base_head(self, face: TrainingFace, rng: Generator) -> TrainingFace:
        indices = rng.integers(len(self._base_heads), size=_BASE_HEAD_CANDIDATE_COUNT)
        distances = abs(self._base_head_directions[indices] - face.labels.direction[:2]).sum(axis=1)
        return self._base_heads[indices[distances.argmin()]]

    def _draw_occluder(self, image: Float32Array, labels: FaceLabels, rng: Generator) -> Image:
        centre = labels.centre + labels.axis * complex(rng.normal(0, 0.7), rng.normal(0.25, 0.6))
        skin_tone = float(cv2.getRectSubPix(image, (3, 3), (labels.centre.real, labels.centre.imag)).mean())
        texture = self._sample_texture(len(image), rng)
        return occlusion.draw_occluder(image, centre, abs(labels.axis), texture, skin_tone, rng)

    def _sample_background(self, side: int, rng: Generator) -> Float32Array:
        image = self._sample_texture(side, rng)
        if rng.random() < _COMPOSITE_TEXTURE_PROBABILITY:  # a composite of two textures has shapes that neither has
            noise = rng.standard_normal((rng.integers(3, 4 + side // 10),) * 2, np.float32)
            opacity = cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC) * rng.uniform(1, 12)
            image += (self._sample_texture(side, rng) - image) * np.clip(opacity, 0, 1)
        if rng.random() < _DISTRACTOR_PROBABILITY:
            draw_distractors(image, rng)
        return 255 - image if rng.random() < _INVERSION_PROBABILITY else image

    def _sample_texture(self, side: int, rng: Generator) -> Float32Array:
        source: np.ndarray = self._backgrounds[int(rng.integers(len(self._backgrounds)))]
        if side > 150 and rng.random() < _HALVED_TEXTURE_PROBABILITY:  # so large objects are negatives too
            source = cv2.pyrDown(source)
        roll_rad = rng.uniform(0, math.tau) if rng.random() < _ROTATED_TEXTURE_PROBABILITY else rng.normal(0, 0.1)
        matrix = make_similarity_matrix(cmath.rect(_sample_log_uniform(0.4, 1.7, rng), roll_rad), 0j)[:2]
        matrix[:, 0] *= math.copysign(math.exp(rng.normal(0, 0.15)), rng.random() - 0.5)
        matrix[:, 2] = rng.uniform(0.15, 0.85, 2) * source.shape[::-1] - matrix[:, :2] @ (side / 2, side / 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        texture = cv2.warpAffine(source, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
        return texture.astype(np.float32)


def crop_at_frame_edge(image: Image, labels: FaceLabels, rng: Generator) -> tuple[Image, FaceLabels]:
    """Crop one horizontal and one vertical side of `image`, as the frame's edge does. Both eyes stay inside."""
    eyes = np.array(labels[:2])
    ranges = []
    for coordinates in (eyes.real, eyes.imag):
        margin = max(abs(labels.axis) * rng.uniform(0.15, 2.0), 4)
        start, end = max(round(coordinates.min() - margin), 0), round(coordinates.max() + margin)
        ranges.append(slice(start, None) if rng.random() < 0.5 else slice(0, end))
    columns, rows = ranges
    shift = make_similarity_matrix(1, -complex(columns.start, rows.start))
    return np.ascontiguousarray(image[rows, columns]), labels.apply_affine(shift)


def clear_hidden_closed_labels(labels: FaceLabels, occluder_mask: Image) -> FaceLabels:
    """Return `labels` with `closed` set to 0 for each eye whose centre is under `occluder_mask`."""
    right_closed, left_closed = (
        0.0 if occluder_mask[round(eye.imag), round(eye.real)] else closed
        for eye, closed in zip((labels.right_eye, labels.left_eye), labels.closed, strict=True)
    )
    return labels._replace(closed=(right_closed, left_closed))


def _is_turned_with_approximate_eyes(face: TrainingFace) -> bool:
    is_large = abs(face.labels.axis) >= _MIN_TURNED_SCALE_PX
    return not face.has_iris_labels and is_large and abs(face.labels.yaw_deg) > _TURNED_YAW_DEG


def _sample_index(cdf: Float64Array, rng: Generator) -> int:
    return int(np.searchsorted(cdf[:-1], rng.random()))


def _sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    return low * (high / low) ** rng.random()
