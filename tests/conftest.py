import logging
import os
import signal

import pytest
from hypothesis import HealthCheck, Phase, settings

os.environ["MPLBACKEND"] = "Agg"
# A shell ignores Ctrl-C in its background jobs, such as `make test &`, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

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


@pytest.fixture
def notices(caplog):
    """A function that returns everything that nearnet has said so far."""
    caplog.set_level(logging.INFO, "nearnet")
    return lambda: "\n".join(caplog.messages)
