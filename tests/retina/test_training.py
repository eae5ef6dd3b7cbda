"""Training of `retina`: its scenes, labels, checkpoints and results."""

import cmath
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from activevision.errors import InputError
from activevision.methods.registry import load_method
from activevision.methods.store import BUILTIN_MODEL_DIRECTORY, read_model
from activevision.training.label_columns import merge_lid_labels, read_closed_labels
from activevision.training.labels import Example
from activevision.training.retina import fit as fit_module
from activevision.training.retina.faces import FaceLabels, make_similarity_matrix, parse_face_labels, read_training_face
from activevision.training.retina.fit import fit
from activevision.training.retina.occlusion import draw_glasses
from activevision.training.retina.recipe import make_recipes
from activevision.training.retina.scenes import SceneGenerator, crop_at_frame_edge
from activevision.vision.images import to_grey
from tests.face_images import POINTS, PORTRAIT, load_portrait, make_background, make_face_image

EYES = {name: POINTS[name] for name in ("right_eye", "left_eye")}
EYE_EXAMPLES = [Example(PORTRAIT, points=EYES)] * 5


@pytest.fixture(autouse=True)
def small_recipes(monkeypatch):
    """Narrow layers and small batches, which compile and converge in seconds."""

    def make_small_recipes(grid, has_pose):
        periphery, *stages, verifier = make_recipes(grid, has_pose)
        stages = [recipe._replace(hidden_widths=(64, 32), batch_size=128, chunk_size=128) for recipe in stages]
        layout = replace(verifier.layout, convolutions=((4, 5), (4, 1), (1, 1)))
        return [
            periphery._replace(batch_size=128),
            *stages,
            verifier._replace(layout=layout, hidden_widths=(32, 32), batch_size=32, chunk_size=32),
        ]

    monkeypatch.setattr(fit_module, "make_recipes", make_small_recipes)


@pytest.fixture
def backgrounds(tmp_path):
    """Return the paths of two images with no face."""
    cv2.imwrite(tmp_path / "plain.png", make_background())
    cv2.imwrite(tmp_path / "suit.png", load_portrait()[220:])
    return sorted(tmp_path.glob("*.png"))


def test_fit_learns_to_find_face_and_reports_only_labelled_fields(backgrounds, monkeypatch):
    monkeypatch.setattr(fit_module, "MIN_ROUND_COUNT", 24)
    model = fit(EYE_EXAMPLES, backgrounds=backgrounds, grid="log-cartesian", seed=1, effort=0.006)
    image, points = make_face_image((250, 260), 50, 10)
    target = load_method(model=model).detect(image)[0]
    assert (target.points.keys(), target.eyes, target.yaw_deg) == (EYES.keys(), None, None)
    assert all(math.dist(target.points[name], points[name]) < 4 for name in EYES)


def test_fit_resumes_from_checkpoint_to_same_model_as_uninterrupted_run(backgrounds, tmp_path, monkeypatch, caplog):
    options = {"backgrounds": backgrounds, "grid": "log-cartesian", "effort": 1e-4}
    checkpoint, save_checkpoint = tmp_path / "model.checkpoint", fit_module.save_checkpoint

    def save_and_interrupt(state, path):
        save_checkpoint(state, path)
        if state.next_round == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(fit_module, "MIN_ROUND_COUNT", 4)
    expected = fit(EYE_EXAMPLES, seed=3, **options)
    monkeypatch.setattr(fit_module, "CHECKPOINT_PERIOD_S", 0)
    monkeypatch.setattr(fit_module, "save_checkpoint", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(EYE_EXAMPLES, seed=3, checkpoint=checkpoint, **options)
    with pytest.raises(InputError, match="other labels or options"):
        fit(EYE_EXAMPLES, seed=4, checkpoint=checkpoint, **options)
    with caplog.at_level("INFO"):
        resumed = fit(EYE_EXAMPLES, seed=3, checkpoint=checkpoint, **options)
    assert "Resuming from round 2" in caplog.text
    assert all(np.array_equal(resumed.arrays[name], expected.arrays[name]) for name in expected.arrays)
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with pytest.raises(InputError, match="not a training checkpoint"):
        fit(EYE_EXAMPLES, seed=3, checkpoint=checkpoint, **options)


def test_scene_labels_stay_on_eyes():
    face, rng = read_training_face(Example(PORTRAIT, points=POINTS)), np.random.default_rng(0)
    generator, method, errors = SceneGenerator([face], np.ones(1), [to_grey(make_background())]), load_method(), []
    for _ in range(60):
        scene = generator.make_eye_scene(rng)
        for target in method.detect(scene.image)[:1]:
            errors.append(abs(complex(*target.points["right_eye"]) - scene.labels.right_eye) / abs(scene.labels.axis))
    assert len(errors) > 40
    assert np.median(errors) < 0.03


def test_fit_names_cause_when_input_is_invalid(backgrounds):
    cartesian_model = read_model(BUILTIN_MODEL_DIRECTORY / "retina-log-cartesian.npz")
    template_model = read_model(BUILTIN_MODEL_DIRECTORY / "template.npz")
    for examples, options, cause in (
        ([Example(PORTRAIT, points={"nose": (1, 1)})] * 9, {}, "both right_eye and left_eye"),
        ([Example(PORTRAIT, points=dict.fromkeys(EYES, (9, 9)))] * 9, {}, "under 5 px apart"),
        ([Example(PORTRAIT, points=EYES, other={"Yaw (deg)": "left"})] * 9, {}, "yaw_deg: 'left' is not a number"),
        ([Example(PORTRAIT, points=EYES, other={"left_eye_closed": "2"})] * 9, {}, "must be 1, 0 or empty"),
        (EYE_EXAMPLES, {"backgrounds": []}, "--backgrounds"),
        (EYE_EXAMPLES, {"initial_model": cartesian_model}, "not a retina model for the log-polar grid"),
        (EYE_EXAMPLES, {"reused_model": template_model}, "has no periphery and verifier"),
    ):
        with pytest.raises(InputError, match=cause):
            fit(examples, **{"backgrounds": backgrounds, "grid": "log-polar", "seed": 0} | options)


def test_face_labels_give_direction_in_face_axes_and_mirror_it():
    pose = {"yaw_deg": "0", "pitch_deg": "-30,0", "roll_deg": "90", "scale_px": "40"}
    labels = parse_face_labels(Example(PORTRAIT, points=EYES, other=pose))
    assert labels.axis == pytest.approx(40j)
    assert labels.yaw_deg == pytest.approx(30)  # the image's down is the right of a face rolled by 90°
    mirrored = labels.apply_affine(make_similarity_matrix(cmath.rect(2, 1), 5j) @ np.diag([-1.0, 1, 1]))
    assert (mirrored.yaw_deg, abs(mirrored.axis)) == pytest.approx((-30, 80))


def test_merge_lid_labels_matches_images_by_path_suffix(tmp_path):
    (path := tmp_path / "lids.csv").write_text("image;Right eye closed;left_eye_closed\nb/1.jpg;1;0\n")
    examples = [Example(tmp_path / "data" / directory / "1.jpg") for directory in "ab"]
    unmatched, matched = merge_lid_labels(examples, path)
    assert np.isnan(read_closed_labels(unmatched)).all()
    assert read_closed_labels(matched) == (1, 0)
    with pytest.raises(InputError, match="No row of"):
        merge_lid_labels(examples[:1], path)


@given(st.integers(0, 2**32))
def test_crop_at_frame_edge_keeps_both_eyes_under_their_labels(seed):
    image, labels = np.zeros((200, 200), np.uint8), FaceLabels(80 + 95j, 120 + 105j, 100 + 125j, 40 + 10j)
    image[95, 80], image[105, 120] = 1, 2
    crop, crop_labels = crop_at_frame_edge(image, labels, np.random.default_rng(seed))
    assert crop.size < image.size
    assert [crop[round(eye.imag), round(eye.real)] for eye in crop_labels[:2]] == [1, 2]


def test_drawn_glare_does_not_predict_eye_position():
    rng, total = np.random.default_rng(0), np.zeros((120, 200))
    for _ in range(400):
        image = np.zeros(total.shape, np.float32)
        draw_glasses(image, (70 + 60j, 130 + 60j), 60 + 0j, rng)
        total += image
    assert total[58:63, 68:73].mean() < 1.3 * total[58:63, 56:61].mean()
