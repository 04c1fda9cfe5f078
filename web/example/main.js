// A three.js player of a mono 360° video, steered on the device. It needs only static files.

import Hls from "hls.js";
import * as THREE from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import { VRButton } from "three/addons/webxr/VRButton.js";
import { Encode, poseFromThreeCamera, Recorder, Tracker } from "viewcast";
import { steerHls } from "viewcast/hls";

const MANIFEST = "master.m3u8";
const status = /** @type {HTMLOutputElement} */ (document.querySelector("output"));
const video = Object.assign(document.createElement("video"), { playsInline: true });

const tracker = new Tracker();
if (Hls.isSupported()) {
  const hls = new Hls();
  steerHls(hls, tracker, {
    onsegment({ index, version }) {
      status.value = `Segment ${index}: ${version ? `version ${version}` : "the audience's version"}`;
    },
  });
  hls.loadSource(MANIFEST);
  hls.attachMedia(video);
} else {
  // A native player gets the audience's version.
  video.src = MANIFEST;
}

const texture = Object.assign(new THREE.VideoTexture(video), { colorSpace: THREE.SRGBColorSpace });
const sphere = new THREE.Mesh(
  new THREE.SphereGeometry(500, 64, 32).scale(-1, 1, 1),
  new THREE.MeshBasicMaterial({ map: texture }),
);
// Turn the frame's centre to the front.
sphere.rotation.y = -Math.PI / 2;
const scene = new THREE.Scene().add(sphere);
const camera = new THREE.PerspectiveCamera(75);
camera.position.z = 0.01;

const renderer = new THREE.WebGLRenderer();
renderer.xr.enabled = true;
document.body.append(renderer.domElement, VRButton.createButton(renderer));
const controls = new OrbitControls(camera, renderer.domElement);
Object.assign(controls, { enablePan: false, enableZoom: false, rotateSpeed: -0.3 });

function fitWindow() {
  camera.aspect = innerWidth / innerHeight;
  camera.updateProjectionMatrix();
  renderer.setSize(innerWidth, innerHeight);
}
addEventListener("resize", fitWindow);
fitWindow();

const recorder = new Recorder({ video: (await Encode.open(MANIFEST)).info.video });
renderer.setAnimationLoop(() => {
  renderer.render(scene, camera);
  const pose = { time: video.currentTime, ...poseFromThreeCamera(camera, sphere) };
  tracker.observe(pose);
  recorder.observe(pose);
});

document.querySelector("#play")?.addEventListener("click", () => {
  if (video.paused) video.play();
  else video.pause();
});
document.querySelector("#save")?.addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([recorder.take()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "views.csv" }).click();
});
