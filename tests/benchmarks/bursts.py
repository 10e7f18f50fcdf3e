"""The most replicas ordered during and after one burst, over those that the burst needed."""

from itertools import product

from shorttail.forecast import DAY
from tests.support.bursts import SHAPES, Traffic, overshoots

BURSTS = list(product((2, 3, 4), (5, 15, 30)))
# The odd minutes put the burst at different points between the forecast's hourly refits.
HISTORIES = (100, DAY + 55, 14 * DAY + 10)
# Requests a second, and minutes of cold start.
FLEETS = ((40, 5), (14, 15))


def main():
    print("Traffic: worst ratio when smooth, when noisy; bursts above 1.5")
    for shape in SHAPES:
        smooth, noisy = (
            [
                ratio
                for history, fleet in product(HISTORIES, FLEETS)
                for ratio in overshoots(Traffic(shape, is_noisy, history, *fleet), BURSTS)
            ]
            for is_noisy in (False, True)
        )
        ratios = smooth + noisy
        above = sum(ratio > 1.5 for ratio in ratios)
        print(f"{shape}: {max(smooth):.2f}, {max(noisy):.2f}; {above} of {len(ratios)}", flush=True)


if __name__ == "__main__":
    main()
