"""The documented JavaScript client, at its documented address, in headless Chromium."""

import numpy as np

import viewcast as vc

TOKEN = "read+token/0123456789="


def test_the_client_works_from_another_origin_and_across_a_restart(page, service, serve, world):
    options = {"audience": world.audience, "token": TOKEN, "allow_origins": [service.url]}
    served, samples = serve(**options), world.samples["scene-000"][0][:60]
    page.goto(f"{service.url}/healthz")
    first, viewers, refusal = page.evaluate(
        """async ([url, token, samples]) => {
          const { Viewcast } = await import(`${url}/static/viewcast.js`);
          window.client = new Viewcast({ url, token, video: "scene-000", timeoutMs: 60000 });
          for (const sample of samples) client.observe({ ...sample, clock: null });
          client.observe({ ...samples.at(-1), yaw: NaN, clock: null });
          return Promise.all([
            client.forecast(),
            client.describe().then((facts) => facts.audience_viewers),
            client.forecast({ segment: { index: 0, budget_bits: 1 } }).catch((e) => e.status),
          ]);
        }""",
        [served.url, TOKEN, samples],
    )
    tracker = vc.load().track(vc.Catalogue(world.audience)["scene-000"])
    for sample in samples:
        tracker.observe(**sample)
    np.testing.assert_allclose(first["yaw"], tracker.forecast().yaw, atol=0.02)
    assert (viewers, refusal) == (5, 404)

    served.close()
    assert page.evaluate("client.forecast().catch((error) => error.status)") == 0
    serve(port=served.port, **options)
    again = page.evaluate("""async () => {
      for (let tries = 0; tries < 600; tries++) {
        try { return await client.forecast(); }
        catch { await new Promise((resolve) => setTimeout(resolve, 50)); }
      }
    }""")
    assert again["yaw"] == first["yaw"]
