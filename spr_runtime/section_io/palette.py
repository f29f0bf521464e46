"""Colour quantization of a label image: find its few flat colours, and assign each pixel to one of them.

A pixel on an anti-aliased edge is a blend of two colours. It is assigned to an adjacent colour, never to a third one.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Float32s, Indices
from spr_runtime.errors import SectionError
from spr_runtime.section.outlines import Mask
from spr_runtime.section_io.decoding import Codes, Colours, Raster, compute_colour_distances, sample_grid

# Distances between colours, in levels of 255.
MERGE_DISTANCE = 20.0  # closer shades are one colour, unless they are ids
MATCH_DISTANCE = 32.0
MAX_ID_CONTRAST = 4.0
# If the colours are as far apart as pure red, green and blue, one part may consist of several drifted shades.
HIGH_CONTRAST = 200.0
HIGH_CONTRAST_MERGE_DISTANCE = 50.0
# Noise hides smaller differences than this, so a noisy image without larger ones is a photograph.
MIN_NOISY_CONTRAST = 100.0

MIN_COLOURS = 4  # the background, the rivet and two sheets
MAX_COLOURS = 24
MIN_SAMPLES_PER_COLOUR = 8
# Fractions of the samples that do not have the most frequent colour.
MIN_UNIFORM_FRACTION = 0.2
MIN_MATCHED_FRACTION = 0.6
# Fractions of all samples.
MAX_NOISY_FRACTION = 0.35
LARGE_AREA_FRACTION = 0.01
NEIGHBOUR_OFFSETS = ((-2, 0), (2, 0), (0, -2), (0, 2))

BLEND = 254
"""Temporary index of a value that lies between two palette colours."""
UNMATCHED = 255
"""Temporary index of a value that is neither a palette colour nor a blend."""

CHUNK_PIXELS = 1 << 19
BLEND_STEPS = 17
# Compression moves a blend off the line between its two colours by up to this multiple of `Palette.match_distance`.
MAX_BLEND_ERROR = 3.0
# Edges are anti-aliased if the number of blend pixels exceeds this fraction of the image's longer side.
MIN_BLEND_FRACTION = 0.1
MIN_EDGE_FRACTION = 0.04  # of all edge pixels: edges between a rarer pair of ids are not tested
MIN_INTERPOLATED_FRACTION = 0.03  # of the edge pixels between one pair of ids
MAX_OVERSHOOT_FRACTION = 0.01  # of all edge pixels: above this, the edge positions cannot be recovered
SCAN_STEP = 4
SEARCH_RADII = (1, 2, 3, 5, 8, 13, 21)  # pixels
SEARCH_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))


class Palette(NamedTuple):
    colours: Colours
    """Shape (k, 3), the most frequent first."""
    match_distance: float
    """A value closer than this to a palette colour is that colour."""

    @property
    def has_class_ids(self) -> bool:
        """Whether the colours differ by single levels, as class ids do."""
        return _compute_contrast(self.colours) < MAX_ID_CONTRAST


def find_palette(raster: Raster, is_lossy: bool) -> Palette:
    """Return the colours that cover areas. `is_lossy` means that compression may have changed the values."""
    codes = sample_grid(raster.codes)
    samples = raster.get_colours(codes)
    variation = compute_local_variation(raster, codes, samples)

    merge_distance = MERGE_DISTANCE
    if not is_lossy:
        uniform_colours, _ = _count_colours(raster, codes[variation == 0])
        merge_distance = min(MERGE_DISTANCE, _compute_contrast(uniform_colours[:MIN_COLOURS]) / 2)
    values, counts = _count_colours(raster, codes[variation < merge_distance])
    colours = _cluster_colours(values, counts, HIGH_CONTRAST_MERGE_DISTANCE)
    if len(colours) < MIN_COLOURS or _compute_contrast(colours[:MIN_COLOURS]) < HIGH_CONTRAST:
        colours = _cluster_colours(values, counts, merge_distance)
    if not len(colours):
        raise _build_photograph_error()
    if is_lossy and len(colours) < MIN_COLOURS and np.ptp(samples, axis=1).max() < MERGE_DISTANCE:
        raise SectionError(
            f"JPEG compression corrupts class ids: the image has {len(colours)} distinct grey levels; expected at "
            f"least {MIN_COLOURS}. Export the mask as PNG",
            "lossy_class_ids",
            level_count=len(colours),
            min_levels=MIN_COLOURS,
        )
    palette = Palette(colours, min(MATCH_DISTANCE, _compute_contrast(colours) / 2, 2 * merge_distance))
    _check_flat_colours(samples, variation, palette, is_lossy)
    return palette


def quantize_image(raster: Raster, palette: Palette) -> Mask:
    """Return each pixel's palette index, shape (height, width). An unmatched pixel gets `len(palette.colours)`."""
    colour_count = len(palette.colours)
    height, width = raster.codes.shape
    indices = np.empty((height, width), np.uint8)
    chunk_height = max(CHUNK_PIXELS // width, 1)
    for row in range(0, height, chunk_height):
        rows = np.s_[row : row + chunk_height]
        indices[rows] = _classify_rows(raster, rows, palette)
    equals_blend, nearest_to_blend = _find_ambiguous_colours(palette)
    if equals_blend.any() and _has_antialiased_edges(indices, palette):
        for index in equals_blend.nonzero()[0]:
            _mark_boundary_as_blend(indices, index)
    if indices.max() >= colour_count:
        _resolve_blends(indices, raster, palette.colours, nearest_to_blend)
        np.minimum(indices, colour_count, out=indices)
    return indices


def compute_local_variation(raster: Raster, codes: Codes, samples: Colours) -> Float32s:
    """Return the largest colour distance from each sample to its neighbours, shape (n,)."""
    variation = np.zeros(len(samples), np.float32)
    for offset in NEIGHBOUR_OFFSETS:
        neighbours = sample_grid(raster.codes, *offset)
        differing = (neighbours != codes).nonzero()[0]
        distances = np.linalg.norm(raster.get_colours(neighbours[differing]) - samples[differing], axis=1)
        variation[differing] = np.maximum(variation[differing], distances)
    return variation


def _count_colours(raster: Raster, codes: Codes) -> tuple[Colours, Indices]:
    """Return the colours of the distinct codes, shape (k, 3), and their counts, the most frequent first."""
    values, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return raster.get_colours(values[order]), counts[order]


def _compute_contrast(colours: Colours) -> float:
    """Return the smallest distance between two distinct colours."""
    distances = compute_colour_distances(colours, colours)
    return float(distances[distances > 0].min(initial=np.inf))


def _cluster_colours(values: Colours, counts: Indices, merge_distance: float) -> Colours:
    """Cluster greedily: the most frequent remaining value absorbs the shades within `merge_distance`."""
    colours = []
    for _ in range(MAX_COLOURS):
        if not len(values):
            break
        distances = compute_colour_distances(values, values[:1])[:, 0]
        in_cluster = distances < merge_distance
        if counts[in_cluster].sum() >= MIN_SAMPLES_PER_COLOUR:
            colours.append(values[0])
        # A shade just outside the cluster starts another one only if it is comparably frequent.
        is_frequent = counts > counts[0] / 10
        remaining = ~in_cluster & (is_frequent | (distances >= 1.6 * merge_distance))
        values = values[remaining]
        counts = counts[remaining]
    return np.array(colours, np.float32).reshape(-1, 3)


def _check_flat_colours(samples: Colours, variation: Float32s, palette: Palette, is_lossy: bool) -> None:
    """Raise `SectionError` if the image is a photograph or has a single colour."""
    matches = compute_colour_distances(samples, palette.colours) < palette.match_distance
    foreground = ~matches[:, 0]
    uniform_count = np.count_nonzero(variation[foreground] == 0)
    is_noisy = variation.all() or uniform_count < MIN_UNIFORM_FRACTION * foreground.sum()
    if not is_lossy:
        is_noisy |= np.mean((variation > 0) & (variation < MERGE_DISTANCE)) > MAX_NOISY_FRACTION
    main_colours = palette.colours[matches.mean(axis=0) > LARGE_AREA_FRACTION]
    if is_noisy and (len(main_colours) < 2 or _compute_contrast(main_colours) < MIN_NOISY_CONTRAST):
        raise _build_photograph_error()
    if foreground.mean() > LARGE_AREA_FRACTION and matches[foreground].any(axis=1).mean() < MIN_MATCHED_FRACTION:
        raise _build_photograph_error()
    if len(palette.colours) == 1:
        raise SectionError("the mask is empty: it has only background", "empty_mask")


def _build_photograph_error() -> SectionError:
    text = "it looks like a photograph, not a label image: first paint each part in one flat colour"
    return SectionError(text, "not_a_label_image")


def _classify_rows(raster: Raster, rows: slice, palette: Palette) -> Mask:
    """Classify each distinct code once: a label image consists of long runs of few codes."""
    codes = raster.codes[rows].ravel()
    run_starts = np.concatenate(([0], np.flatnonzero(codes[1:] != codes[:-1]) + 1))
    distinct_codes, inverse = np.unique(codes[run_starts], return_inverse=True)
    indices = _classify_colours(raster.get_colours(distinct_codes), palette)
    run_lengths = np.diff(run_starts, append=len(codes))
    return np.repeat(indices[inverse], run_lengths).reshape(-1, raster.codes.shape[1])


def _classify_colours(values: Colours, palette: Palette) -> Mask:
    """Return the palette index, BLEND or UNMATCHED for each of `values`, shape (n,)."""
    distances = compute_colour_distances(values, palette.colours)
    indices: Mask = distances.argmin(axis=1).astype(np.uint8)
    unmatched = (distances.min(axis=1) >= palette.match_distance).nonzero()[0]
    if len(unmatched):
        errors = _compute_blend_errors(values[unmatched], palette.colours)
        indices[unmatched] = np.where(errors < MAX_BLEND_ERROR * palette.match_distance, BLEND, UNMATCHED)
    return indices


def _compute_blend_errors(values: Colours, colours: Colours) -> Float32s:
    """Return the distance from each value to the nearest segment between two of `colours`, shape (n,)."""
    errors = np.full(len(values), np.inf, np.float32)
    for first, second in combinations(colours, 2):
        segment = second - first
        fraction = ((values - first) @ segment / (segment @ segment)).clip(0, 1)
        np.minimum(errors, np.linalg.norm(values - first - fraction[:, None] * segment, axis=1), out=errors)
    return errors


def _find_ambiguous_colours(palette: Palette) -> tuple[Bools, Bools]:
    """Return, for each colour, whether a blend of two others can equal it, and whether one can be nearest to it."""
    colours = palette.colours
    # Rounding and overshoot can turn the edge between two ids into any other id.
    equals_blend = np.full(len(colours), palette.has_class_ids)
    nearest_to_blend = equals_blend.copy()
    for first, second in combinations(range(len(colours)), 2):
        blends = np.linspace(colours[first], colours[second], BLEND_STEPS, dtype=np.float32)
        distances = compute_colour_distances(blends, colours)
        min_distances = distances.min(axis=1, keepdims=True)
        distances[:, [first, second]] = np.inf
        equals_blend |= (distances < 1.5 * palette.match_distance).any(axis=0)
        nearest_to_blend |= (distances < 1.2 * min_distances + palette.match_distance).any(axis=0)
    return equals_blend, nearest_to_blend


def _has_antialiased_edges(indices: Mask, palette: Palette) -> bool:
    if palette.has_class_ids and _has_interpolated_ids(indices, palette):
        return True
    blend_count = SCAN_STEP * np.count_nonzero(indices[::SCAN_STEP] == BLEND)
    return bool(blend_count > MIN_BLEND_FRACTION * max(indices.shape))


def _has_interpolated_ids(indices: Mask, palette: Palette) -> bool:
    """Return whether class ids were interpolated. Raise `SectionError` if the interpolation overshoots.

    Consecutive ids have no values between them, so interpolation shows as other ids along the edges.
    """
    levels = palette.colours.sum(axis=1)
    scans = [_sample_edge_levels(lines, levels) for lines in (indices[::SCAN_STEP], indices[:, ::SCAN_STEP].T)]
    # An axis-aligned edge may stay sharp, so evidence in either the rows or the columns is sufficient.
    is_interpolated = any(_has_intermediate_ids(edge_levels, levels) for edge_levels in scans)
    low, centre, high = np.hstack(scans)
    if is_interpolated and np.mean((centre < low) | (centre > high)) > MAX_OVERSHOOT_FRACTION:
        raise SectionError(
            "its class ids were smoothed, which puts other ids along the edges: "
            "rotate or resize the mask with nearest-neighbour interpolation",
            "interpolated_class_ids",
        )
    return is_interpolated


def _sample_edge_levels(lines: Mask, levels: Float32s) -> Float32s:
    """Return, for each pixel near an edge, the lower side's level, its own and the higher side's. Shape (3, n)."""
    before = lines[:, :-4]
    after = lines[:, 4:]
    near_edge = ((before != after) & (np.maximum(before, after) < len(levels))).nonzero()
    low, high = np.sort([levels[before[near_edge]], levels[after[near_edge]]], axis=0)
    # An index outside the palette belongs to a mark and is no evidence of interpolation, so it maps to NaN.
    centre = np.append(levels, np.float32("nan")).take(lines[:, 2:-2][near_edge], mode="clip")
    return np.stack((low, centre, high))


def _has_intermediate_ids(edge_levels: Float32s, levels: Float32s) -> bool:
    """Return whether the edges of every non-consecutive pair of ids contain an id between the two.

    All pairs must, because a thin ligament of sheet has the same effect on one pair.
    """
    low, centre, high = edge_levels
    is_intermediate = (low < centre) & (centre < high)
    fractions = []
    for (first, lower), (second, higher) in combinations(enumerate(np.sort(levels)), 2):
        on_edge = (low == lower) & (high == higher)
        if second - first > 1 and on_edge.sum() > MIN_EDGE_FRACTION * len(centre):
            fractions.append(is_intermediate[on_edge].mean())
    return bool(min(fractions, default=0) > MIN_INTERPOLATED_FRACTION)


def _mark_boundary_as_blend(indices: Mask, index: np.intp) -> None:
    """Erode the areas of colour `index` with a 3 x 3 square in place, and set the removed pixels to BLEND."""
    area_mask = indices == index
    padded = np.pad(area_mask, 1, mode="edge")
    eroded_rows = padded[:, :-2] & padded[:, 1:-1] & padded[:, 2:]
    interior = eroded_rows[:-2] & eroded_rows[1:-1] & eroded_rows[2:]
    indices[area_mask & ~interior] = BLEND


def _resolve_blends(indices: Mask, raster: Raster, colours: Colours, is_ambiguous: Bools) -> None:
    """Assign each BLEND pixel to the nearest colour in place. An ambiguous colour must also occur near the pixel."""
    rows, columns = np.divmod(np.flatnonzero(indices == BLEND), indices.shape[1])
    distances = compute_colour_distances(raster.get_colours(raster.codes[rows, columns]), colours)
    nearest = distances.argmin(axis=1)
    ambiguous = is_ambiguous[nearest].nonzero()[0]
    allowed = _find_adjacent_colours(indices, rows[ambiguous], columns[ambiguous], len(colours)) | ~is_ambiguous
    nearest[ambiguous] = np.where(allowed, distances[ambiguous], np.inf).argmin(axis=1)
    indices[rows, columns] = nearest


def _find_adjacent_colours(indices: Mask, rows: Indices, columns: Indices, colour_count: int) -> Bools:
    """Return which colours surround each of n pixels, shape (n, colour_count). The radius grows until two do."""
    is_adjacent = np.zeros((len(rows), colour_count + 1), np.bool_)
    pending = np.arange(len(rows))
    for radius in SEARCH_RADII:
        for row_step, column_step in SEARCH_DIRECTIONS:
            y = (rows[pending] + radius * row_step).clip(0, indices.shape[0] - 1)
            x = (columns[pending] + radius * column_step).clip(0, indices.shape[1] - 1)
            is_adjacent[pending, np.minimum(indices[y, x], colour_count)] = True
        pending = pending[is_adjacent[pending, :colour_count].sum(axis=1) < 2]
    return is_adjacent[:, :colour_count]
