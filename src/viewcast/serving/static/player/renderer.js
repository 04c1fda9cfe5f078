// Draws one eye's view of the video's sphere with WebGL, on the page or in a headset.

const VERTEX_SHADER = `#version 300 es
out vec2 point;
void main() {
  // One triangle that covers the whole viewport.
  point = vec2(gl_VertexID == 1 ? 3. : -1., gl_VertexID == 2 ? 3. : -1.);
  gl_Position = vec4(point, 0, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
const float PI = 3.14159265;
uniform sampler2D picture, tint;
uniform mat3 axes;
uniform vec2 reach, shift, eyeCorner, eyeSize;
uniform float coveredTurns, tintStrength;
in vec2 point;
out vec4 colour;
void main() {
  vec3 ray = axes * vec3((point + shift) * reach, -1);
  vec2 onSphere = .5 + vec2(atan(ray.x, -ray.z) / 2., -atan(ray.y, length(ray.xz))) / PI;
  vec2 inEye = vec2(.5 + (onSphere.x - .5) / coveredTurns, onSphere.y);
  // Half a pixel inside, or the other eye would bleed in along the edge.
  vec2 margin = .5 / vec2(textureSize(picture, 0));
  vec2 inFrame = eyeCorner + clamp(inEye * eyeSize, margin, eyeSize - margin);
  vec3 seen = textureLod(picture, inFrame, 0.).rgb;
  vec4 layer = textureLod(tint, onSphere, 0.);
  bool isCovered = abs(inEye.x - .5) <= .5001;
  colour = vec4(isCovered ? mix(seen, layer.rgb, layer.a * tintStrength) : vec3(0), 1);
}`;

/** One eye's share of the frame's width and height. */
const EYE_SIZES = { mono: [1, 1], "top-bottom": [1, 0.5], "side-by-side": [0.5, 1] };
const [PICTURE_UNIT, TINT_UNIT] = [0, 1];

/**
 * @typedef {object} EyeView
 * @property {number[][]} axes The eye's right, up and back.
 * @property {number[]} reach Half the picture's width and height, at a distance of 1.
 * @property {number[]} [shift] The picture's centre, in halves of it, where a lens is off centre.
 * @property {boolean} [isRight] A flat screen shows the left eye.
 */

/**
 * Where an eye's picture lies in the frame, as fractions.
 * @param {import("./programme.js").Geometry} geometry
 * @param {boolean} isRight
 */
export function eyeRectangle({ layout, right_eye_first: rightEyeFirst = false }, isRight) {
  const size = EYE_SIZES[layout];
  const isSecond = isRight !== rightEyeFirst;
  return { corner: size.map((share) => (isSecond ? 1 - share : 0)), size };
}

export class Renderer {
  #video;
  #geometry;
  /** @type {Record<string, WebGLUniformLocation | null>} */
  #uniforms = {};
  /** @type {ImageData | null} */
  #tint = null;
  /** The media time of the picture in the texture. NaN is unlike any. */
  #pictureTime = Number.NaN;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {HTMLVideoElement} video
   * @param {import("./programme.js").Geometry} geometry
   */
  constructor(canvas, video, geometry) {
    const gl = canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
    if (!gl) throw new Error("This page needs WebGL 2, which the browser has turned off.");
    this.gl = gl;
    this.#video = video;
    this.#geometry = geometry;
    // Entering VR may move the context to another graphics card, which empties it.
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", () => this.#prepare());
    for (const newPicture of ["seeked", "loadeddata", "canplay"]) {
      video.addEventListener(newPicture, () => this.invalidate());
    }
    this.#prepare();
  }

  /** The most pixels across or down that a frame may have. */
  get largestFrame() {
    return Number(this.gl.getParameter(this.gl.MAX_TEXTURE_SIZE));
  }

  /** Make the next `takePicture` read the video, even though its time has not moved. */
  invalidate() {
    this.#pictureTime = Number.NaN;
  }

  /** Read the video's present frame. Returns whether anything may have changed. */
  takePicture() {
    const { gl } = this;
    const video = this.#video;
    const hasPicture = video.readyState >= video.HAVE_CURRENT_DATA && video.videoWidth > 0;
    if (!hasPicture || video.currentTime === this.#pictureTime) return false;
    this.#pictureTime = video.currentTime;
    gl.activeTexture(gl.TEXTURE0 + PICTURE_UNIT);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, video);
    return true;
  }

  /** @param {ImageData | null} tint Colours over the whole sphere, to lay on the picture. */
  setTint(tint) {
    if (tint === this.#tint) return;
    this.#tint = tint;
    this.#loadTint();
    this.invalidate();
  }

  /**
   * Draw into the bound framebuffer.
   * @param {EyeView} view
   * @param {{x: number, y: number, width: number, height: number}} viewport
   */
  draw({ axes, reach, shift = [0, 0], isRight = false }, { x, y, width, height }) {
    const { gl } = this;
    const { corner, size } = eyeRectangle(this.#geometry, isRight);
    gl.viewport(x, y, width, height);
    gl.uniformMatrix3fv(this.#uniforms.axes, false, axes.flat());
    gl.uniform2fv(this.#uniforms.reach, reach);
    gl.uniform2fv(this.#uniforms.shift, shift);
    gl.uniform2fv(this.#uniforms.eyeCorner, corner);
    gl.uniform2fv(this.#uniforms.eyeSize, size);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  #prepare() {
    const { gl } = this;
    const program = gl.createProgram();
    this.#attach(program, gl.VERTEX_SHADER, VERTEX_SHADER);
    this.#attach(program, gl.FRAGMENT_SHADER, FRAGMENT_SHADER);
    gl.linkProgram(program);
    gl.useProgram(program);
    for (const name of ["axes", "reach", "shift", "eyeCorner", "eyeSize", "tintStrength"]) {
      this.#uniforms[name] = gl.getUniformLocation(program, name);
    }
    const coveredTurns = this.#geometry.half_sphere ? 0.5 : 1;
    gl.uniform1f(gl.getUniformLocation(program, "coveredTurns"), coveredTurns);
    for (const [name, unit] of Object.entries({ picture: PICTURE_UNIT, tint: TINT_UNIT })) {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
      gl.uniform1i(gl.getUniformLocation(program, name), unit);
    }
    this.#loadTint();
    this.invalidate();
  }

  /**
   * @param {WebGLProgram} program
   * @param {number} kind
   * @param {string} source
   */
  #attach(program, kind, source) {
    const shader = this.gl.createShader(kind);
    if (!shader) return; // The context is lost, and all is prepared again once it is back.
    this.gl.shaderSource(shader, source);
    this.gl.compileShader(shader);
    this.gl.attachShader(program, shader);
  }

  #loadTint() {
    const { gl } = this;
    gl.uniform1f(this.#uniforms.tintStrength, this.#tint ? 0.6 : 0);
    gl.activeTexture(gl.TEXTURE0 + TINT_UNIT);
    const tint = this.#tint ?? new ImageData(1, 1);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, tint);
  }
}
