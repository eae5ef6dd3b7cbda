"""Conversion of a detection to a Target."""

from activevision.methods.retina.detection import Detection
from activevision.methods.retina.layout import EYE, FACE, read_layout
from activevision.methods.store import Model
from activevision.values import Eye, Target


class TargetFactory:
    """Builds the targets of one model, with only the fields that the model was trained on."""

    def __init__(self, model: Model) -> None:
        layout = read_layout(model)
        self.has_openness: bool = model.settings["openness"]
        self._has_nose = "nose" in model.point_names
        self._has_pose = "direction_z" in layout[FACE].outputs
        self._has_closed = "closed" in layout[EYE].outputs

    def create_target(self, face: Detection) -> Target:
        """Return `face` as a target with id 0."""
        points, eyes = {"right_eye": (face.right_x, face.right_y), "left_eye": (face.left_x, face.left_y)}, None
        if self._has_nose:
            points["nose"] = (face.nose_x, face.nose_y)
        if self.has_openness:
            right_closed, left_closed = (face.right_closed, face.left_closed) if self._has_closed else (None, None)
            eyes = {
                "right_eye": Eye(face.right_openness, face.right_confidence, right_closed),
                "left_eye": Eye(face.left_openness, face.left_confidence, left_closed),
            }
        aim = (face.right_x + face.left_x) / 2, (face.right_y + face.left_y) / 2
        yaw_deg, pitch_deg = (face.yaw_deg, face.pitch_deg) if self._has_pose else (None, None)
        return Target(0, face.confidence, points, aim, face.scale, face.roll_deg, eyes, yaw_deg, pitch_deg)
