import pytest

from streamqa.runtime.admission import CapacityError, ConcurrencyLimiter


def test_limiter_rejects_at_limit_and_releases_slot_on_error():
    limiter = ConcurrencyLimiter("streams", 1)
    with (
        pytest.raises(CapacityError, match="limit of 1 streams"),
        limiter.acquire_slot(),
        limiter.acquire_slot(),
    ):
        pass
    with limiter.acquire_slot():  # raises if a slot has leaked
        pass
