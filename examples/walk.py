#!/usr/bin/env python3
"""Takes random steps in a plane, and prints how far they have led. It needs no GPU."""

import argparse
import cmath
import random

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("steps", type=int)
parser.add_argument("seed", type=int)
options = parser.parse_args()
random.seed(options.seed)
end = sum(cmath.rect(1, random.uniform(0, cmath.tau)) for _ in range(options.steps))
print(f"distance={abs(end):.1f}")
