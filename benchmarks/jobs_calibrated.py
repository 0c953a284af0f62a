"""The method "calibrated", beside release 0.1.0. Each job is kept to one process, so that its clock sees all of it."""

from harness import beside_release

SETUP = """import os, time
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
import numpy as np, rootstar as rs
rng, c = np.random.default_rng(0), np.repeat(range(6), [3, 5, 8, 4, 10, 6])
studies = rs.fit("y ~ 1", {"y": [0.1, 0.9, 0.4]}, variances=[0.05, 0.1, 0.2]).infer("Intercept")
trial = rs.fit("y ~ arm + (1 | c)", {"y": rng.normal(size=36) + rng.normal(size=6)[c], "c": c, "arm": c % 2})
studies.interval(), trial.infer("arm").interval()
before = time.process_time()
"""
JOBS = [
    ("Calibrated limits, three studies", 'studies.interval(method="calibrated")', 20),
    ("A calibrated test, six unequal clusters", 'trial.infer("arm").test(0, method="calibrated")', 5),
]


def jobs():
    for name, call, target in JOBS:
        yield beside_release(name, f"{SETUP}{call}\nprint(time.process_time() - before)", target)
