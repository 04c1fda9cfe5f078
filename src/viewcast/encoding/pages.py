"""The files that describe a few segments each: maps, measurements and what steering needs."""

import numpy as np
from pydantic import BaseModel

from viewcast.adaptation.encodes import (
    PAGE_SEGMENTS,
    MapsPage,
    MeasuresPage,
    SegmentCosts,
    SegmentMaps,
    SegmentMeasures,
    SteeringPage,
    audience_path,
    maps_path,
    measures_path,
    pack_costs,
    pack_map,
    steering_path,
    unpack_errors,
)
from viewcast.adaptation.steering import version_costs
from viewcast.encoding.output_folder import OutputFolder
from viewcast.encoding.planning import EncodePlan
from viewcast.encoding.tasks import Files
from viewcast.forecasting.audience_pages import audience_page


def page_files(
    plan: EncodePlan, output: OutputFolder, page: int, measures: list[dict[str, SegmentMeasures]]
) -> Files:
    """One page's files, from the measures of each of its segments."""
    first = page * PAGE_SEGMENTS
    numbers = range(first, first + len(measures))
    maps = [
        SegmentMaps(viewers=plan.viewers[n], maps=list(map(pack_map, plan.maps[n])))
        for n in numbers
    ]
    pages: dict[str, BaseModel] = {
        maps_path(page): MapsPage(first_segment=first, segments=maps),
        measures_path(page): MeasuresPage(first_segment=first, segments=measures),
    }
    if plan.versions:
        costs = [_costs(list(rungs.values())) for rungs in measures]
        pages[steering_path(page)] = SteeringPage(first_segment=first, segments=costs)
    files = {path: contents.model_dump_json().encode() for path, contents in pages.items()}

    if plan.has_audience_pages:
        path = audience_path(page)
        earlier = output.read(f"{plan.earlier.folder}/{path}") if plan.earlier else None
        start_s, end_s = (float(n * plan.ladder.segment_s) for n in (numbers.start, numbers.stop))
        files[path] = audience_page(plan.audience, start_s, end_s, earlier)
    return files


def _costs(rungs: list[SegmentMeasures]) -> SegmentCosts:
    errors = np.array([[unpack_errors(text) for text in rung.errors] for rung in rungs])
    sizes = np.array([rung.bytes for rung in rungs])
    return SegmentCosts(costs=list(map(pack_costs, version_costs(errors, sizes))))
