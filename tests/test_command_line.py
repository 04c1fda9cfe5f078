import pytest

from viewcast import ViewcastError
from viewcast.cli.options import parse_settings


def test_a_switch_is_off_however_it_is_written():
    pairs = ["a=False", "b=off", "c=no", "d=True", "visual=none", "rate=1e-3", "sizes=[1,2]"]
    assert list(parse_settings(pairs).values()) == [False, False, False, True, "none", 1e-3, [1, 2]]
    with pytest.raises(ViewcastError, match="NAME=VALUE"):
        parse_settings(["audio"])
