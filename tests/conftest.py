import signal

import pytest
from hypothesis import HealthCheck, Phase, settings

from helpers.overrides import KERNELS, use_kernel

# The default profile is deterministic. `--hypothesis-profile=search` generates new examples.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("search", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.register_profile("unshrunk", settings.get_profile("seeded"), phases=[Phase.generate])
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, but the KeyboardInterrupt tests need the default handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=KERNELS)
def kernel(request):
    """Parametrize a test over the SIMD kernels that this CPU supports."""
    with use_kernel(request.param) as module:
        yield module
