import { forecastPoses, misuseTracker, timeForecasts } from "./forecasting.js";
import { replayViewer } from "./replaying.js";
import { switchAndSeek } from "./switching.js";

const SCENARIOS = { forecastPoses, misuseTracker, replayViewer, switchAndSeek, timeForecasts };

// As JSON, because the browsers' own protocols are slow with large values.
window.runScenario = async (name, json) => JSON.stringify(await SCENARIOS[name](JSON.parse(json)));
