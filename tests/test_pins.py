"""What the user has pinned with `mirofish-contracts pin`: one test for each file."""


def test_pin(explore, pin):
    explore.replay(pin.plays())
