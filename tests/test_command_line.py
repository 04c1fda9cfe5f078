import pytest
from typer.main import get_command

from viewcast import ViewcastError
from viewcast.cli import build_app
from viewcast.cli.listing import SECTIONS
from viewcast.cli.options import parse_settings


def test_a_switch_is_off_however_it_is_written():
    pairs = ["a=False", "b=off", "c=no", "d=True", "visual=none", "rate=1e-3", "sizes=[1,2]"]
    assert list(parse_settings(pairs).values()) == [False, False, False, True, "none", 1e-3, [1, 2]]
    with pytest.raises(ViewcastError, match="NAME=VALUE"):
        parse_settings(["audio"])


def leaves(command):
    inner = getattr(command, "commands", None)
    return [leaf for each in inner.values() for leaf in leaves(each)] if inner else [command]


def test_help_lists_every_command_once_with_its_whole_description(cli):
    commands = get_command(build_app()).commands
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(commands)
    shown = cli("--help").out
    for command in commands.values():
        summary = command.help.partition("\n")[0]
        assert summary.endswith(".")
        assert len(summary) <= 70
        assert summary in shown


def test_every_command_shows_an_example():
    commands = leaves(get_command(build_app()))
    assert [c.name for c in commands if "viewcast " not in (c.epilog or "")] == []
