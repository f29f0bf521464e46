"""Removal of noise around the colours of a label map, as in a mask that a generative network wrote."""

from dataclasses import replace

import numpy as np

from spr_runtime.section_io.decoding import Colours, Raster, compute_colour_distances, sample_grid
from spr_runtime.section_io.palette import CHUNK_PIXELS, MIN_SAMPLES_PER_COLOUR, compute_local_variation

MAX_LABEL_COLOUR_DISTANCE = 90.0  # in levels of 255
MIN_NOISY_FRACTION = 0.3  # of the samples near a colour; in a clean mask only those on edges vary
MIN_LISTED_FRACTION = 0.6  # of all samples; an image with fewer near a listed colour is not a mask of this label map
NOISE_RADIUS_FACTOR = 3.0  # times the upper quartile of the samples' distances from their colour
MIN_NOISE_RADIUS = 4.0


def remove_colour_noise(raster: Raster, colours: Colours) -> Raster:
    """Return `raster` with each noisy pixel set to the nearest of the listed `colours`, shape (k, 3).

    Only pixels within a colour's noise are changed, so that blends on edges and unlisted colours remain.
    """
    colours = np.unique(colours, axis=0)
    if len(colours) < 2:
        return raster
    separations = compute_colour_distances(colours, colours)
    max_radii = np.minimum(np.sort(separations, axis=1)[:, 1] / 2, MAX_LABEL_COLOUR_DISTANCE)
    codes = sample_grid(raster.codes)
    samples = raster.get_colours(codes)
    distances = compute_colour_distances(samples, colours)
    is_near = distances < max_radii
    if is_near.any(axis=1).mean() < MIN_LISTED_FRACTION:
        return raster

    variation = compute_local_variation(raster, codes, samples)
    noise_counts = (is_near & (variation[:, None] > 0) & (variation[:, None] < max_radii)).sum(axis=0)
    noisy_indices = np.flatnonzero(noise_counts > MIN_NOISY_FRACTION * is_near.sum(axis=0) + MIN_SAMPLES_PER_COLOUR)
    if not len(noisy_indices):
        return raster
    quartiles = np.array([np.quantile(distances[is_near[:, index], index], 0.75) for index in noisy_indices])
    radii = np.minimum(max_radii[noisy_indices], np.maximum(NOISE_RADIUS_FACTOR * quartiles, MIN_NOISE_RADIUS))
    nearest_codes = codes[distances[:, noisy_indices].argmin(axis=0)]

    cleaned = raster.codes.flatten()
    for start in range(0, len(cleaned), CHUNK_PIXELS):
        chunk = cleaned[start : start + CHUNK_PIXELS]
        is_noise = compute_colour_distances(raster.get_colours(chunk), colours[noisy_indices]) < radii
        for code, mask in zip(nearest_codes, is_noise.T, strict=True):
            chunk[mask] = code
    return replace(raster, codes=cleaned.reshape(raster.codes.shape))
