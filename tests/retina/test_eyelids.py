"""Drawn eyelids, and the labels that train the `closed` output."""

import numpy as np

from activevision.methods.retina.layout import CLOSED, DX, DY
from activevision.training.retina.eyelids import open_closed_eyes
from activevision.training.retina.faces import FaceLabels, TrainingFace
from activevision.training.retina.positives import sample_eye_positives
from activevision.training.retina.scenes import Scene, clear_hidden_closed_labels

CLOSED_LABELS = FaceLabels(50 + 50j, 150 + 50j, 100 + 110j, 100 + 0j, closed=(1.0, 1.0))


def test_open_closed_eyes_draws_iris_on_lash_line_when_label_is_above_it():
    image = np.full((140, 200), 200, np.uint8)
    image[54:57] = 40
    opened = open_closed_eyes(TrainingFace(image, None, CLOSED_LABELS, True, True), np.random.default_rng(0))
    assert (opened.labels.closed, opened.has_iris_labels) == ((0, 0), False)
    for column in (50, 150):
        assert opened.image[56, column] < 60 < opened.image[56, column + 14]
        assert opened.image[46, column] > 190


def test_clear_hidden_closed_labels_clears_only_covered_eye():
    occluder_mask = np.zeros((140, 200), np.uint8)
    occluder_mask[40:60, 120:] = 255
    assert clear_hidden_closed_labels(CLOSED_LABELS, occluder_mask).closed == (1, 0)


def test_sample_eye_positives_trains_closed_only_near_eye():
    scene = Scene(np.zeros((140, 200), np.uint8), CLOSED_LABELS, True, False)
    fixations, mirrors, targets = sample_eye_positives([scene] * 10, np.random.default_rng(0))
    offsets = abs(fixations[..., 0] + 1j * fixations[..., 1] - (100 - 50 * mirrors + 50j)) / fixations[..., 2]
    assert (targets[offsets < 0.05, CLOSED] == 1).all()
    assert np.isnan(targets[offsets > 0.07, CLOSED]).all()
    has_saccade = ~np.isnan(targets[..., DX])
    assert np.allclose(np.hypot(targets[..., DX], targets[..., DY])[has_saccade], offsets[has_saccade], atol=1e-5)
    assert offsets[has_saccade].max() > 0.1
