"""Whatever was released keeps working. Additions are free."""

from pathlib import Path

from tests.released import facts


def test_released_names_arguments_flags_and_keys_remain():
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    assert sorted(set(released) - facts()) == []
