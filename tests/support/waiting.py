import time


def eventually(condition, within=30.0, every=0.02):
    """Polls until the condition gives something true, and returns that. The limit only ends a test that hangs."""
    give_up = time.monotonic() + within
    while not (result := condition()):
        assert time.monotonic() < give_up, f"not within {within} s"
        time.sleep(every)
    return result
