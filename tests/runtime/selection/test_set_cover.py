from itertools import combinations

import numpy as np
import pytest

from spr_runtime.selection.set_cover import CoverSearch


def search_cover(merits, seconds=60, free=()):
    return CoverSearch(merits, seconds, lambda stack, pairs: None, free).find_best_cover()


def get_worst_level(merits, pairs):
    return np.floor(merits[:, list(pairs)].max(axis=1, initial=-np.inf).min())


def solve_by_brute_force(merits, free=()):
    for size in range(merits.shape[1] + 1):
        best = max(get_worst_level(merits, [*free, *pairs]) for pairs in combinations(range(merits.shape[1]), size))
        if np.isfinite(best):
            return size, best


def generate_merits(seed, density):
    random = np.random.default_rng(seed)
    merits = np.where(random.random((14, 10)) < density, 20 * random.random((14, 10)), -np.inf)
    return merits[np.isfinite(merits).any(axis=1)]


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("density", [0.15, 0.3, 0.6])
def test_cover_search_matches_brute_force(density, free):
    for seed in range(30):
        merits = generate_merits(seed, density)
        pairs, proven = search_cover(merits, free=free)
        assert proven and not set(pairs) & set(free)
        assert (len(pairs), get_worst_level(merits, [*free, *pairs])) == solve_by_brute_force(merits, free)


def test_cover_search_settles_optimistic_merits():
    for seed in range(40):
        settled = generate_merits(seed, 0.4)
        optimistic = np.maximum(settled, np.resize(generate_merits(100 + seed, 0.4), settled.shape))
        optimistic = np.minimum(optimistic, settled.max(axis=1, keepdims=True))

        def settle(stack, pairs, optimistic=optimistic, settled=settled):
            optimistic[stack, pairs] = settled[stack, pairs]

        pairs, proven = CoverSearch(optimistic, 60, settle).find_best_cover()
        assert proven and (len(pairs), get_worst_level(settled, pairs)) == solve_by_brute_force(settled)


def test_cover_search_returns_unproven_cover_on_timeout():
    # A greedy search takes the last three sets, but the first two suffice.
    sets = [range(7), range(7, 14), [0, 1, 2, 3, 7, 8, 9, 10], [4, 5, 11, 12], [6, 13]]
    merits = np.array([[5.0 if stack in covered else -np.inf for covered in sets] for stack in range(14)])
    timed_out = search_cover(merits, 0)
    assert not timed_out.proven_smallest and get_worst_level(merits, timed_out.pairs) == 5
    assert search_cover(merits) == ([0, 1], True)


def test_cover_search_caps_level_per_stack():
    merits = np.array([[1, -np.inf, -np.inf], [-np.inf, 2, 15]])
    assert search_cover(merits).pairs == [0, 2]
