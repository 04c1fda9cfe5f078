// Draws the two maps of the whole sphere, and the forecast's path over the viewer's picture.

import { toFrame } from "./camera.js";
import { element } from "./dom.js";
import { eyeRectangle } from "./renderer.js";

const PATH_COLOUR = "#ffc845";
const STEPS_A_SECOND = 5;
/** The quantiser offset at each end of the legend. Six steps halve or double the precision. */
const LEGEND_END_OFFSET = 12;
const OUTLINE_POINTS = 160;

/** @typedef {import("./camera.js").Camera} Camera */
/** @typedef {import("./camera.js").Point} Point */
/** @typedef {{yaw: number[], pitch: number[]}} Path */
/** @typedef {[number, number, number, number]} Colour Red, green, blue and opacity, to 255. */

/** @type {(chance: number) => Colour} */
const chanceColour = (chance) => [40, 200, 190, 190 * chance];

/** @type {(offset: number) => Colour} */
function offsetColour(offset) {
  const opacity = 230 * Math.min(Math.abs(offset) / LEGEND_END_OFFSET, 1) ** 0.6;
  return offset < 0 ? [255, 140, 30, opacity] : [70, 70, 220, opacity];
}

/** @param {number[][]} chances Rows of chances, from the top left. */
export function chanceLayer(chances) {
  return layer(chances.flat().map(chanceColour), chances[0].length);
}

/**
 * @param {Int8Array} offsets Quantiser offsets, row by row.
 * @param {number} cols
 */
export function qualityLayer(offsets, cols) {
  return layer(Array.from(offsets, offsetColour), cols);
}

/** Paint the legends from the same functions as the maps. */
export function paintLegends() {
  const fractions = Array.from({ length: 25 }, (_, step) => step / 24);
  const offsets = fractions.map((fraction) => LEGEND_END_OFFSET * (1 - 2 * fraction));
  const ramps = { forecast: fractions.map(chanceColour), quality: offsets.map(offsetColour) };
  for (const [name, colours] of Object.entries(ramps)) {
    const stops = colours.map(([r, g, b, opacity]) => `rgb(${r} ${g} ${b} / ${opacity / 255})`);
    const { style } = element(`${name}-ramp`, HTMLElement);
    style.background = `linear-gradient(to right, ${stops.join()}) #3c4048`;
  }
}

/** One map: the left eye's frame, dimmed, under a layer of colours and the view's outline. */
export class SphereMap {
  #pen;
  #video;
  #geometry;
  #layerPen = penOf(document.createElement("canvas"));

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {HTMLVideoElement} video
   * @param {import("./programme.js").Geometry} geometry
   */
  constructor(canvas, video, geometry) {
    this.#pen = penOf(canvas);
    this.#video = video;
    this.#geometry = geometry;
  }

  /**
   * @param {ImageData | null} colours
   * @param {Camera} camera
   * @param {Path | null} [path]
   */
  draw(colours, camera, path) {
    const pen = this.#pen;
    const { width, height } = pen.canvas;
    pen.fillStyle = "#000";
    pen.fillRect(0, 0, width, height);
    this.#drawFrame();
    if (colours) {
      Object.assign(this.#layerPen.canvas, { width: colours.width, height: colours.height });
      this.#layerPen.putImageData(colours, 0, 0);
      pen.imageSmoothingEnabled = false;
      pen.drawImage(this.#layerPen.canvas, 0, 0, width, height);
      pen.imageSmoothingEnabled = true;
    }
    stroke(pen, outline(camera), "#fff", 3);
    if (!path) return;
    const points = path.yaw.map((yaw, step) => toFrame(yaw, path.pitch[step]));
    drawPath(pen, points);
  }

  #drawFrame() {
    const [pen, video] = [this.#pen, this.#video];
    const { width, height } = pen.canvas;
    const { corner, size } = eyeRectangle(this.#geometry, false);
    const [x, across] = [corner[0], size[0]].map((share) => share * video.videoWidth);
    const [y, down] = [corner[1], size[1]].map((share) => share * video.videoHeight);
    const covered = this.#geometry.half_sphere ? width / 2 : width;
    pen.drawImage(video, x, y, across, down, (width - covered) / 2, 0, covered, height);
    // Nearly grey, so that the colours on it are the legend's alone.
    pen.fillStyle = "#282c34b4";
    pen.fillRect(0, 0, width, height);
  }
}

/**
 * @param {HTMLCanvasElement} canvas The one that lies over the picture.
 * @param {Camera} camera
 * @param {Path | null} path
 */
export function drawPathInView(canvas, camera, path) {
  const pen = penOf(canvas);
  pen.clearRect(0, 0, canvas.width, canvas.height);
  if (!path) return;
  const points = path.yaw.map((yaw, step) => camera.project(yaw, path.pitch[step]));
  drawPath(pen, points);
}

/**
 * @param {Colour[]} colours
 * @param {number} cols
 */
function layer(colours, cols) {
  return new ImageData(new Uint8ClampedArray(colours.flat()), cols);
}

/** @param {HTMLCanvasElement} canvas */
function penOf(canvas) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}

/** @param {Camera} camera */
function outline(camera) {
  return Array.from({ length: OUTLINE_POINTS + 1 }, (_, point) => {
    const angle = (2 * Math.PI * point) / OUTLINE_POINTS;
    const [x, y] = [Math.cos(angle), Math.sin(angle)];
    const toEdge = 1 / Math.max(Math.abs(x), Math.abs(y));
    return camera.placeAt(x * toEdge, y * toEdge);
  });
}

/**
 * A line with a dot for each second, and the last one larger.
 * @param {CanvasRenderingContext2D} pen
 * @param {(Point | null)[]} points
 */
function drawPath(pen, points) {
  stroke(pen, points, PATH_COLOUR, 3);
  Object.assign(pen, { fillStyle: PATH_COLOUR, strokeStyle: "#10151f", lineWidth: 2 });
  for (const [step, point] of points.entries()) {
    if (!point || (step + 1) % STEPS_A_SECOND !== 0) continue;
    const radius = step === points.length - 1 ? 9 : 6;
    pen.beginPath();
    pen.arc(point[0] * pen.canvas.width, point[1] * pen.canvas.height, radius, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }
}

/**
 * The line breaks at a missing point, and at the frame's seam.
 * @param {CanvasRenderingContext2D} pen
 * @param {(Point | null)[]} points
 * @param {string} strokeStyle
 * @param {number} lineWidth
 */
function stroke(pen, points, strokeStyle, lineWidth) {
  Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round", lineCap: "round" });
  pen.beginPath();
  for (const [step, point] of points.entries()) {
    if (!point) continue;
    const before = points[step - 1];
    const [x, y] = [point[0] * pen.canvas.width, point[1] * pen.canvas.height];
    if (before && Math.abs(point[0] - before[0]) < 0.5) pen.lineTo(x, y);
    else pen.moveTo(x, y);
  }
  pen.stroke();
}
