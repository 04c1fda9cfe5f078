"""The commands, signatures, routes and JSON keys that programs of the first release rely on.

As with readings.py, the same code lists them for the release and for today's code. Each listing is
a set of short facts, and today's must hold all that the release's did.
"""

import inspect
import json
import pkgutil
from enum import EnumType
from pathlib import Path
from typing import get_args, get_type_hints

from released.readings import VIDEO, WRITE_TOKEN, command, post_viewing, samples, service

INTERFACE = Path(__file__).resolve().with_name("interface.json")

# Every function and class that the manual tells a program to call.
DOCUMENTED = {
    "viewcast": """
        ViewcastError allocate analyze choose_rungs evaluate load load_manifest package read_traces
        simulate train
        Audience.add Audience.from_traces Audience.load Audience.merge Audience.save
        Audience.without Catalogue Catalogue.for_viewer Catalogue.get Catalogue.write
        Content Content.load Content.save Traces.select Traces.viewings
        Forecast.candidates Forecast.sample Forecast.segment Forecast.segment_shares
        Forecast.tile_probabilities Forecast.tile_shares
        Forecasts.segment Forecasts.segment_shares Forecasts.tile_probabilities
        Forecasts.tile_shares Predictor.forecast_many Predictor.track
        Tracker.forecast Tracker.observe Tracker.reset Tracker.state
    """,
    "viewcast.media.analysis": "AnalysisError",
    "viewcast.models.layers.attention": "Attention Block Encoder",
    "viewcast.models.layers.paths": "squared_error walk",
    "viewcast.models.layers.recurrent": "Recurrent unroll",
    "viewcast.models.layers.spherical": "SphereConv SphereEncoder",
    "viewcast.models.network": "Network.encode Network.loss Preset",
    "viewcast.models.signature": "MapWindow Signature",
    "viewcast.serving.app": "create_app",
    "viewcast.serving.settings": "Settings",
    "viewcast.synthetic.scene": "Scene Target generate_scenes",
    "viewcast.synthetic.viewers": "generate_traces",
    "viewcast.synthetic.writing": "write_scene",
    "viewcast.training.distillation": "distill save_with_sampler with_sampler",
}
ALL = {}
_POSITIONS_KEPT = 10
"""Only `Settings` has more parameters, and a program names those."""
_GATHERING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def listing(function):
    ALL[function.__name__] = lambda: sorted(set(function()))
    return function


def recorded(name):
    return set(json.loads(INTERFACE.read_text(encoding="utf-8"))[name])


def describe_parameters(function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in _GATHERING:
            continue
        default = parameter.default
        is_plain = isinstance(default, str | int | float | tuple | None)
        shown = "" if default is parameter.empty else f"={default!r}" if is_plain else "=..."
        yield f"{parameter.name}{shown}"
        if parameter.kind is not parameter.KEYWORD_ONLY and position < _POSITIONS_KEPT:
            yield f"{position}: {parameter.name}"


def needed_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and p.kind not in _GATHERING]


@listing
def python_names():
    for module, names in DOCUMENTED.items():
        for name in names.split():
            place = f"{module}:{name}"
            function = pkgutil.resolve_name(place)
            if inspect.isclass(function) and issubclass(function, Exception):
                yield f"{place} is a ValueError: {issubclass(function, ValueError)}"
                continue
            yield f"{place} needs {needed_parameters(function)}"
            yield from (f"{place} {fact}" for fact in describe_parameters(function))


def choices_of(annotation):
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    return [choice for inner in get_args(annotation) for choice in choices_of(inner)]


def describe_command(name, parser):
    arguments = [p for p in parser.params if p.param_type_name == "argument"]
    options = [p for p in parser.params if p.param_type_name == "option"]
    yield f"{name} needs {sum(p.required for p in arguments)} arguments"
    yield f"{name} needs {[p.opts[0] for p in options if p.required]}"
    for position, argument in enumerate(arguments):
        yield f"{name} argument {position} takes {'many' if argument.nargs < 0 else 'one'}"
    for option in options:
        takes = "nothing" if option.is_flag else "many" if option.multiple else "one"
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{name} {flag} takes {takes}"
        if option.default not in (None, False):
            yield f"{name} {option.opts[0]} is {option.default} by default"
        annotation = get_type_hints(parser.callback).get(option.name)
        yield from (f"{name} {option.opts[0]} {choice}" for choice in choices_of(annotation))
    for child, subparser in getattr(parser, "commands", {}).items():
        yield from describe_command(f"{name} {child}", subparser)


@listing
def commands():
    from typer.main import get_command

    from viewcast.cli import build_app

    yield from describe_command("viewcast", get_command(build_app()))


@listing
def model_names_and_settings():
    from viewcast.models.registry import NETWORKS, network_class

    for model in NETWORKS:
        network = network_class(model)
        yield from (f"{model} --preset {preset}" for preset in network.presets)
        yield from (f"{model} --set {name}" for name in inspect.signature(network).parameters)


def json_keys(value, place):
    """Every key's path, with the type of its value."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from json_keys(inner, f"{place}.{key}")
    elif isinstance(value, list) and value:
        yield from json_keys(value[0], f"{place}[]")
    else:
        kinds = {int: "number", float: "number", type(None): "null"}
        yield f"{place}: {kinds.get(type(value), type(value).__name__)}"


def csv_columns(path):
    header = Path(path).read_text(encoding="utf-8").partition("\n")[0]
    return (f"{path} column {position}: {name}" for position, name in enumerate(header.split(",")))


@listing
def outputs_of_commands():
    Path("link.txt").write_text("0 3\n5 2\n10 3\n")
    lines = {
        "inspect": "inspect traces.parquet",
        "evaluate": "evaluate traces.parquet --model last-pose --model crowd-run --best-of 5 "
        "--errors errors.csv",
        "simulate": "simulate traces.parquet --model crowd-run --manifest 1000,4000 --tiles 2x4 "
        "--network link.txt --replays replays.csv",
    }
    for name, line in lines.items():
        yield from json_keys(json.loads(command(f"{line} --json")), name)
    command("predict traces.parquet -o forecasts.csv")
    Path("faulty.csv").write_text("time,yaw,pitch\n0,30,5\n0.2,32,131\n0.4,35,6\n0.6,39,6\n")
    command("import faulty.csv --drop-invalid --dropped dropped.csv -o imported.csv")
    for path in ("errors.csv", "replays.csv", "forecasts.csv", "dropped.csv", "imported.csv"):
        yield from csv_columns(path)


@listing
def results_in_python():
    import viewcast as vc

    traces = vc.read_traces("traces.parquet")
    Path("link.txt").write_text("0 3\n5 2\n10 3\n")
    evaluation = vc.evaluate(traces, ["last-pose"], split="split.json")
    simulation = vc.simulate(traces, "package", "link.txt", ["linear"], buffer_s=20, segment_s=4)
    yield from json_keys(evaluation.summary(), "evaluate")
    yield from json_keys(simulation.summary()["linear"], "simulate")
    yield from (f"errors(): {column}" for column in evaluation.errors().columns)
    yield from (f"replays(): {column}" for column in simulation.replays().columns)


@listing
def routes_and_answers():
    settings = {"audience": "audiences", "manifests": "2000,6000,18000", "tiles": (2, 4)}
    network = {"throughput_bps": 9e6, "recent_bps": 7e6, "buffer_s": 2.4, "max_buffer_s": 4}
    question = {
        "samples": samples(),
        "tiles": {"rows": 2, "cols": 4, "start": 3.0, "duration": 1.0},
        "segment": {"index": 3, "budget_bits": 8_000_000},
        "fov": [110, 90],
    }
    later_sample = {"time": 2, "yaw": 27, "pitch": -7, "roll": 1, "gaze_yaw": 30, "gaze_pitch": 0}
    with service(**settings, store=Path("store.db"), write_token=WRITE_TOKEN) as client:
        first = client.post("/v1/forecast", json=question | {"video": VIDEO})
        following = {
            "video": VIDEO,
            "state": first.json()["state"],
            "samples": [later_sample],
            "segment": {"index": 3, "network": network},
        }
        bad = {"video": VIDEO, "samples": [{"time": 0, "yaw": 0, "pitch": 131}]}
        answers = {
            "forecast": first,
            "forecast from a state": client.post("/v1/forecast", json=following),
            "bad forecast": client.post("/v1/forecast", json=bad),
            "video": client.get("/v1/video", params={"video": VIDEO}),
            "post": post_viewing(client, yaw_deg=140),
            "health": client.get("/healthz"),
        }
        for name, answer in answers.items():
            yield from json_keys(answer.json(), f"{name} {answer.status_code}")
        with client.websocket_connect(
            f"ws://127.0.0.1/v1/stream?video={VIDEO}&convention=viewcast", ["viewcast.v1"]
        ) as socket:
            socket.send_json(question | {"id": 1, "reset": True})
            yield from json_keys(socket.receive_json(), "socket")
            socket.send_json({"id": 2, "samples": bad["samples"]})
            yield from json_keys(socket.receive_json(), "bad socket message")
        for route in ("/", "/static/viewcast.js", "/openapi.json", "/metrics"):
            answer = client.get(route)
            yield f"GET {route} {answer.status_code} {answer.headers['content-type'].split(';')[0]}"
        metrics = client.get("/metrics").text.splitlines()
        yield from (line for line in metrics if line.startswith("# TYPE viewcast_"))
        schemas = client.get("/openapi.json").json()
        yield from (f"{verb} {path}" for path, verbs in schemas["paths"].items() for verb in verbs)
