import os

from hypothesis import HealthCheck, Phase, settings

os.environ["MPLBACKEND"] = "Agg"

# No deadline, because the first example may compile a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
