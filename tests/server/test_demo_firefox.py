"""The demo in the system's Firefox, over WebDriver BiDi."""

import json
import re
import shutil
import subprocess

import pytest
from websockets.sync.client import connect

from tests.audio.test_microphone import pulse_server  # noqa: F401 (a fixture)

# A new profile would otherwise contact Mozilla's services, and start several more processes.
PREFERENCES = {
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.startup.page": 0,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
PLAY_SAMPLE_SCRIPT = """(async () => {
    window.requestAnimationFrame = (callback) => setTimeout(callback, 250);  // saves CPU time
    const getText = (selector) => document.querySelector(selector)?.textContent ?? "";
    const waitUntil = async (condition) => {
        while (!condition() && !getText("#error")) await new Promise((r) => setTimeout(r, 50));
    };
    document.querySelector("#sample").click();
    await waitUntil(() => /get for you/.test(getText("main")));
    document.querySelector("#stop").click();
    await waitUntil(() => getText("#status") === "Ready");
    return JSON.stringify({ error: getText("#error"), turn: getText(".turn") });
})()"""


@pytest.fixture
def send_command(tmp_path, pulse_server):  # noqa: F811
    """Return a function that sends a command to a headless Firefox, and returns its result."""

    def send_to_firefox(method, **parameters):
        socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        response = json.loads(socket.recv(120))
        assert response["type"] == "success", response
        return response["result"]

    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    assert executable, "this test needs firefox-esr"
    command = [executable, "--headless", "--profile", tmp_path, "--remote-debugging-port=0"]
    (tmp_path / "user.js").write_text(
        "".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()
        )
    )
    # Firefox runs no audio graph without an output device. The variable allows the settings URL.
    environment = pulse_server.env | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"ws://127\.0\.0\.1:\d+", line) for line in process.stderr)
            with connect(f"{next(filter(None, matches))[0]}/session", proxy=None) as socket:
                send_to_firefox("session.new", capabilities={})
                yield send_to_firefox
        finally:
            process.terminate()


def test_sample_plays_in_firefox(send_command, server):
    context = send_command("browsingContext.getTree")["contexts"][0]["context"]
    send_command("browsingContext.navigate", context=context, url=server.url, wait="complete")
    evaluation = send_command(
        "script.evaluate",
        expression=PLAY_SAMPLE_SCRIPT,
        target={"context": context},
        awaitPromise=True,
        userActivation=True,
    )
    assert evaluation["type"] == "success", evaluation
    page_text = json.loads(evaluation["result"]["value"])
    assert not page_text["error"]
    assert "Good morning" in page_text["turn"]
