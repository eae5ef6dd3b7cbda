"""Diagnostic figures of the `signature` method: signatures, information diagrams, filters and cascade stages."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from activevision.inspection.figures import create_figure, show_image
from activevision.methods.signature.filters import (
    SIGMAS,
    VALID_FILTER_MASK,
    WAVELENGTHS,
    compute_information_diagrams,
    list_orientations_rad,
)
from activevision.methods.signature.model import unpack_signature
from activevision.methods.signature.published import PublishedDetector, centre_gamma_signatures
from activevision.methods.signature.pyramid import ComplexArray, FloatArray, make_poses
from activevision.methods.signature.saliency import (
    GAMMA_SAMPLE_COUNT,
    MIN_TARGET_SIZE,
    MIN_WAVELENGTH,
    SAMPLES_PER_OCTAVE,
    compute_frequency_response,
    find_intrinsic_scale_indices,
)
from activevision.methods.signature.size_hypotheses import normalise_signatures
from activevision.methods.signature.stages import KeypointSet, LandmarkDetector, Matches, detect_keypoints
from activevision.methods.store import Model
from activevision.values import Image, Point
from activevision.vision.gabor import make_gabor_kernel

_KERNEL_RADIUS_PX, _KERNEL_PX_PER_SIZE = 32, 40.0
_DIAGRAM_ORIENTATION_COUNT = 4
_POINT_COLOURS = ("lime", "cyan", "red", "yellow", "magenta", "orange")


def create_figures(image: Image, model: Model, cue: Point | None = None) -> dict[str, Figure]:
    """Return figures by file stem, for the landmark that best fits `cue` or else the first landmark's best match."""
    shape, detectors = unpack_signature(model)
    keypoints = detect_keypoints(shape.build_pyramid(image))
    candidates = [detector.select_candidates(keypoints) for detector in detectors]
    matches = [
        detector.match_candidates(keypoints.pyramid, rows) for detector, rows in zip(detectors, candidates, strict=True)
    ]
    if cue is None and len(matches[0].scores):
        index, (position, scale_rotation) = 0, matches[0].select_best(1).poses[0]
    else:
        position = complex(*(cue or ((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)))
        index, scale_rotation = _classify_position(keypoints, detectors, position, shape.size_px)
    detector, name = detectors[index], shape.point_names[index]
    caption = f"{name} at ({position.real:.0f}, {position.imag:.0f})"
    positions = np.array([position])
    patch = keypoints.pyramid.sample_patches(make_poses(positions, scale_rotation))
    passed_positions = keypoints.positions[np.unique(candidates[index].keypoint_indices)]
    stage_positions = {"Difference of Gaussians": keypoints.positions, f"γ filter, {name}": passed_positions}
    return {
        "signatures": _plot_signatures(keypoints.sample_at(positions), detector, abs(scale_rotation), caption),
        "information-diagrams": _plot_information_diagrams(patch, detector, caption),
        "filters": _plot_filters(detector, name),
        "stages": _plot_stages(image, stage_positions, dict(zip(shape.point_names, matches, strict=True))),
    }


def _classify_position(
    keypoints: KeypointSet, detectors: list[LandmarkDetector], position: complex, default_size_px: float
) -> tuple[int, complex]:
    """Return the detector index and the scale_rotation with the highest score at `position`."""
    keypoint = keypoints.sample_at(np.array([position]))
    results = [(-np.inf, 0, complex(default_size_px))]
    for index, detector in enumerate(detectors):
        matches = detector.classify_poses(keypoints.pyramid, detector.select_candidates(keypoint, keep_all=True).poses)
        results += [(score, index, pose[1]) for pose, score in zip(*matches, strict=True)]
    return max(results, key=lambda result: result[0])[1:]


def _plot_signatures(keypoint: KeypointSet, detector: LandmarkDetector, size_px: float, caption: str) -> Figure:
    """Plot the saliency kernel, and the f-signature and γ-signature of a single `keypoint`."""
    figure, ((kernel_axes, frequency_axes, gamma_axes),) = create_figure(f"Signatures: {caption}", 1, 3, 4)
    ratios = np.linspace(0, 3, 400)
    kernel_axes.plot(ratios, compute_frequency_response(ratios))
    kernel_axes.set(title="Saliency kernel", xlabel="radial frequency / f", ylabel="gain")

    saliency, signatures = keypoint.saliency, keypoint.signatures
    scale_indices = find_intrinsic_scale_indices(signatures)
    frequency_axes.semilogx(1 / saliency.index_to_wavelength_px(np.arange(signatures.shape[1])), signatures[0], ".-")
    frequency_axes.axhline(0, color="grey", linewidth=0.5)
    frequency_axes.set(title="Normalised f-signature", xlabel="f (cycles per pixel)", ylabel="grey levels")
    if np.isfinite(scale_indices[0]):
        scale_px = saliency.index_to_wavelength_px(scale_indices[0])
        frequency_axes.axvline(1 / scale_px, color="C3", label=f"zero crossing: {scale_px:.0f} px")
        frequency_axes.legend()

    relative_wavelengths = 2 ** (np.arange(GAMMA_SAMPLE_COUNT) / SAMPLES_PER_OCTAVE)
    if isinstance(detector, PublishedDetector):
        gamma_signatures = centre_gamma_signatures(signatures, scale_indices)
        gammas, unit = relative_wavelengths / relative_wavelengths[GAMMA_SAMPLE_COUNT // 2], "intrinsic scale"
    else:
        gamma_signatures = normalise_signatures(saliency.extract_gamma_signatures(signatures, np.array([size_px])))
        gammas, unit = relative_wavelengths * MIN_WAVELENGTH / MIN_TARGET_SIZE, f"size ({size_px:.0f} px)"
    gamma_axes.semilogx(gammas, gamma_signatures[0], ".-", label="this point", base=2)
    gamma_axes.semilogx(gammas, detector.signature, "--", label="the model's mean", base=2)
    gamma_axes.xaxis.set_major_formatter(ScalarFormatter())
    gamma_axes.set(title="γ-signature", xlabel=f"γ = wavelength / {unit}")
    gamma_axes.legend()
    return figure


def _plot_information_diagrams(patch: FloatArray, detector: LandmarkDetector, caption: str) -> Figure:
    """Plot the response magnitudes of `patch` by σ and frequency, with the detector's filters circled."""
    title = f"Information diagrams: {caption}. Rings mark the model's filters"
    figure, (panels,) = create_figure(title, 1, _DIAGRAM_ORIENTATION_COUNT, 3.3)
    diagrams = compute_information_diagrams(patch, _DIAGRAM_ORIENTATION_COUNT)
    for axes, theta, diagram in zip(panels, list_orientations_rad(len(diagrams)), diagrams, strict=True):
        magnitudes = np.where(VALID_FILTER_MASK, diagram, np.nan)
        mesh = axes.pcolormesh(-np.log2(WAVELENGTHS), np.log2(SIGMAS), magnitudes, vmax=diagrams.max() + 1e-6, vmin=0)
        _, sigmas, wavelengths = detector.filters[np.isclose(detector.filters[:, 0], theta, atol=1e-3)].T
        axes.plot(-np.log2(wavelengths), np.log2(sigmas), "o", color="red", fillstyle="none")
        axes.set(title=f"θ = {np.degrees(theta):.0f}°", xlabel="log₂ f (cycles per size)", ylabel="log₂ σ (sizes)")
    figure.colorbar(mesh, label="magnitude (grey levels)")
    return figure


def _plot_filters(detector: LandmarkDetector, point_name: str) -> Figure:
    """Plot the real parts of the detector's filters as one mosaic."""
    figure, ((axes,),) = create_figure(f"The filters chosen for {point_name}, real parts", panel_in=7)
    kernels = np.array(
        [
            make_gabor_kernel(
                _KERNEL_RADIUS_PX, sigma * _KERNEL_PX_PER_SIZE, wavelength * _KERNEL_PX_PER_SIZE, theta
            ).real
            for theta, sigma, wavelength in detector.filters
        ]
    )
    kernels /= np.abs(kernels).max(axis=(1, 2), keepdims=True)
    column_count = np.gcd(len(kernels), 12)
    rows = kernels.reshape(-1, column_count, *kernels.shape[1:])
    axes.imshow(np.vstack([np.hstack(list(row)) for row in rows]), cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_axis_off()
    figure.set_figheight(0.5 + 7 * len(rows) / column_count)
    return figure


def _plot_stages(image: Image, stage_positions: dict[str, ComplexArray], matches_by_name: dict[str, Matches]) -> Figure:
    """Plot the positions that remain after each early stage, and then every landmark's detections."""
    figure, (panels,) = create_figure("The points left after each stage", 1, len(stage_positions) + 1)
    for axes in panels:
        show_image(axes, image)
    *stage_panels, match_axes = panels
    for axes, (title, positions) in zip(stage_panels, stage_positions.items(), strict=True):
        axes.plot(positions.real, positions.imag, ".", color="yellow", markersize=1, markeredgewidth=0)
        axes.set_title(f"{title}: {len(positions)}", parse_math=False)
    for (name, matches), colour in zip(matches_by_name.items(), cycle(_POINT_COLOURS), strict=False):
        positions = matches.poses[matches.scores >= 0, 0]
        label = f"{name}: {len(positions)}"
        match_axes.plot(positions.real, positions.imag, "o", color=colour, markeredgecolor="black", label=label)
    match_axes.set_title("Accepted, before grouping")
    match_axes.legend(loc="lower right", fontsize="small")
    return figure
