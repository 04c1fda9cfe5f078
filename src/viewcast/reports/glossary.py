"""What each model and policy is, for a reader who has seen neither the manual nor the code."""

BASELINE_MODELS = {
    "last-pose": "A baseline that expects the viewer to keep looking the same way.",
    "linear": "A baseline that carries on the head's present turn at the same rate.",
    "audience": "A baseline that expects the viewer to look where the earlier viewers did.",
}
_BUNDLED_MODELS = {
    "crowd": "viewcast's own model. It learns from the viewer's motion and from earlier viewers.",
    "diffvp": "A diffusion model, built after the DiffVP paper.",
}
_POLICIES = {
    "untiled": "An ordinary encode: the whole picture as one stream, with no tiles.",
    "uniform": "The tiles, all at one quality level. It pays for tiling and gains nothing by it.",
    "plan": "Tiles chosen beforehand from earlier viewers. It needs no server and no poses.",
    "pyramid": "The best tiles around the present direction, and lower ones further away.",
    "oracle": "As a model, but knowing where the viewer will look. No player can do this.",
    "single": "The same encode with no steering: every viewer gets the audience's version.",
    "ordinary": "An ordinary encode, which spends its bits without regard to where people look.",
}
_WITH_AUDIENCE = " + audience"


def describe_model(name: str, parameters: int | None = None) -> str:
    """One or two sentences on a model, given by its name or path."""
    if name.endswith(_WITH_AUDIENCE):
        return "The same, but looking where earlier viewers did for more than 5 s ahead."
    if known := BASELINE_MODELS.get(name) or _BUNDLED_MODELS.get(name):
        return known
    if parameters:
        return f"A trained run of your own, with {parameters:,} parameters."
    return "A run or a table of forecasts of your own."


def describe_policy(name: str) -> str:
    """One or two sentences on a simulation's policy, which may be a model's."""
    return _POLICIES.get(name) or describe_model(name)
