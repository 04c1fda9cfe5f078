export { Recorder } from "./recorder.js";
export { Encode } from "./shared/encode.js";
export { poseFromQuaternion, poseFromThreeCamera, poseFromXRFrame } from "./shared/poses.js";
export { Steerer } from "./shared/steerer.js";
export { BUFFER_POLICY, bufferGoal, chooseVersion, serviceForecaster } from "./shared/steering.js";
export { Tracker } from "./tracker.js";
export { Viewcast, ViewcastError } from "./viewcast.js";

/** @typedef {import("./pose.js").Pose} Pose */
/** @typedef {import("./tracker.js").Forecast} Forecast */
/** @typedef {import("./shared/steering.js").Forecaster} Forecaster */
/** @typedef {import("./shared/steerer.js").PlayerAdapter} PlayerAdapter */
/** @typedef {import("./shared/steerer.js").SegmentRequest} SegmentRequest */
/** @typedef {import("./shared/steerer.js").SteeringOptions} SteeringOptions */
