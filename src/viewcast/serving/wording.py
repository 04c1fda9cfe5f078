"""How the service names its options to a client, who cannot see how it was started."""


def serve_option(name: str, value: object = None) -> str:
    """Spell an option of the service, for `errors.worded_by`.

    >>> serve_option("time_unit", "ms")
    '`viewcast serve --time-unit ms`'
    """
    flag = "--" + name.replace("_", "-")
    words = flag if value is None or value is True else f"{flag} {value}"
    return f"`viewcast serve {words}`"
