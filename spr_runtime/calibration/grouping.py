"""Clustering joints into stacks and into repeats of one recipe, although each has its own measured gauges."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats, Indices
from spr_runtime.recipe.joint import Joint

GAUGE_TOLERANCE = 0.06
HEAD_TOLERANCE_MM = 0.12
FORCE_TOLERANCE = 0.05


class JointGroups(NamedTuple):
    """The group labels of each joint, shape (joints,). Labels are consecutive from 0."""

    stacks: Indices
    toolings: Indices
    """One stack with one rivet and die, at any setting. Such joints share the model's error."""
    recipes: Indices


def group_joints(joints: Sequence[Joint]) -> JointGroups:
    materials = [tuple(sheet.material for sheet in joint.sheets) for joint in joints]
    gauges = [[math.log(sheet.thickness_mm) / GAUGE_TOLERANCE for sheet in joint.sheets] for joint in joints]
    stacks = _cluster_points(materials, gauges)
    tooling_keys = [(stack, joint.rivet, joint.die) for stack, joint in zip(stacks.tolist(), joints, strict=True)]
    toolings = _cluster_points(tooling_keys, [[0.0]] * len(joints))
    process_keys = [
        (tooling, round(joint.clamp_kn), joint.adhesive, joint.force_kn is None)
        for tooling, joint in zip(toolings.tolist(), joints, strict=True)
    ]
    recipes = _cluster_points(process_keys, [[_normalize_setting(joint)] for joint in joints])
    return JointGroups(stacks, toolings, recipes)


def list_members(labels: Indices) -> list[Indices]:
    """Return the joint indices of each group."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _normalize_setting(joint: Joint) -> float:
    """Return the target head height or force, in units of its tolerance."""
    if joint.force_kn is None:
        return (joint.head_height_mm or 0.0) / HEAD_TOLERANCE_MM
    return math.log(joint.force_kn) / FORCE_TOLERANCE


def _cluster_points(keys: Sequence[Hashable], points: Sequence[Sequence[float]]) -> Indices:
    """Return a label for each point. A cluster has one key, and each coordinate within 1 of its centre."""
    indices_by_key: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        indices_by_key.setdefault(key, []).append(index)
    labels = np.empty(len(keys), np.intp)
    cluster_count = 0
    for indices in indices_by_key.values():
        remaining = np.array(indices)
        coordinates = np.array([points[index] for index in indices])
        while len(remaining):
            is_member = _select_central_cluster(coordinates)
            labels[remaining[is_member]] = cluster_count
            cluster_count += 1
            remaining = remaining[~is_member]
            coordinates = coordinates[~is_member]
    return labels


def _select_central_cluster(points: Floats) -> Bools:
    """Select those of `points`, shape (points, axes), around the most central one or one mean-shift step from it."""
    centre = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()]
    near_centre = (np.abs(points - centre) <= 1).all(axis=1)
    near_mean = (np.abs(points - points[near_centre].mean(axis=0)) <= 1).all(axis=1)
    return np.asarray(near_centre | near_mean)
