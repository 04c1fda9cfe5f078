"""The model that learns from a video's earlier viewers.

Start at `features`, which lists what the network reads and says how to add to it. The data flows:

1. `models.graph.graph_inputs` gathers the raw arrays: the last poses, the gaze, the viewer's
   `models.memory`, and the `audience_slice` around the present.
2. `features` makes the network's inputs `own` and `ring` of them.
3. `model` is the network, `cues` its optional reader of saliency and sound, and `losses` its aims.
4. `models.graph.forecast_graph` joins the features and the network into one ONNX graph.
"""
