import assert from "node:assert/strict";
import { it } from "node:test";
import * as THREE from "three";
import { poseFromQuaternion, poseFromThreeCamera, poseFromXRFrame } from "viewcast";
import { angleBetween, seededRandom } from "./support/numbers.js";
import { reference } from "./support/python.js";

function randomQuaternions(count, seed) {
  const random = seededRandom(seed);
  const one = () => new THREE.Quaternion(...[0, 0, 0, 0].map(() => random() - 0.5)).normalize();
  return Array.from({ length: count }, one);
}

it("reads a quaternion as `viewcast import --axes webxr` does", async () => {
  const quaternions = randomQuaternions(200, 1);
  const expected = await reference("read_quaternions", { quaternions });
  for (const [index, quaternion] of quaternions.entries()) {
    const pose = poseFromQuaternion(quaternion);
    assert.ok(angleBetween(pose, expected[index]) < 0.01);
    assert.ok(Math.cos(((pose.roll - expected[index].roll) * Math.PI) / 180) > 0.999_999);
  }
});

it("adds an offset to the yaw, and wraps it", () => {
  const right = new THREE.Quaternion().setFromEuler(new THREE.Euler(0, -Math.PI / 2, 0));
  assert.equal(Math.round(poseFromQuaternion(right).yaw), 90);
  assert.equal(Math.round(poseFromQuaternion(right, { yawOffset: 120 }).yaw), -150);
});

it("reads a WebXR frame in the given space, and gives null while tracking is lost", () => {
  const [orientation] = randomQuaternions(1, 2);
  const frame = {
    getViewerPose: (space) => (space === "local" ? { transform: { orientation } } : null),
  };
  assert.deepEqual(poseFromXRFrame(frame, "local"), poseFromQuaternion(orientation));
  assert.equal(poseFromXRFrame(frame, "untracked"), null);
});

for (const mirrored of ["geometry", "mesh"]) {
  it(`finds the point of the video at the centre of a three.js view, on a mirrored ${mirrored}`, () => {
    const geometry = new THREE.SphereGeometry(5, 128, 64);
    const sphere = new THREE.Mesh(
      geometry,
      new THREE.MeshBasicMaterial({ side: THREE.DoubleSide }),
    );
    if (mirrored === "geometry") geometry.scale(-1, 1, 1);
    else sphere.scale.set(-3, 3, 3);
    const camera = new THREE.PerspectiveCamera();
    const rig = new THREE.Group().add(camera);
    const scene = new THREE.Scene().add(sphere, rig);
    const turns = randomQuaternions(90, 3);
    while (turns.length) {
      for (const object of [sphere, rig, camera]) object.quaternion.copy(turns.pop());
      scene.updateMatrixWorld();
      const ray = new THREE.Raycaster();
      ray.setFromCamera(new THREE.Vector2(), camera);
      const { uv } = ray.intersectObject(sphere)[0];
      const seen = { yaw: 360 * (uv.x - 0.5), pitch: 180 * (uv.y - 0.5) };
      assert.ok(angleBetween(poseFromThreeCamera(camera, sphere), seen) < 0.3);
    }
  });
}
