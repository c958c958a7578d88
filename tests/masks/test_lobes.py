import numpy as np

from custom.masks.lobes import join_pieces


def test_strays_join_the_lobe_they_touch_and_only_small_islands_leave_the_lung():
    lobes = np.zeros((20, 20, 40), np.uint8)
    lobes[10:, :10, :10], lobes[:10, :10, :10] = 3, 5
    expected = lobes.copy()
    lobes[2:5, 2:5, 2:5] = 3  # inside the lower lobe
    lobes[3, 3, 3] = 4  # the middle lobe's only piece
    lobes[14:18, 2:6, 2:6], lobes[15, 3, 3] = 5, 3  # a stray within a stray
    lobes[0, 15, 20:22] = 5  # a speck
    lobes[5:8, 15:18, 30:33] = expected[5:8, 15:18, 30:33] = 5
    expected[3, 3, 3] = 4
    mask = (lobes > 0).astype(np.uint8)
    join_pieces(lobes, mask, max_island=10)
    expected[2:5, 2:5, 2:5] = np.where(expected[2:5, 2:5, 2:5] == 4, 4, 5)
    assert np.array_equal(lobes, expected)
    assert np.array_equal(mask, expected > 0)
