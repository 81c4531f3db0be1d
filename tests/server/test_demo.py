"""The demo in headless Chromium, whose microphone is a WAV file."""

import json
import shutil
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from streamqa import classify
from streamqa.bundled import AGENT_PROMPT_TEXT

LAPTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1200, "height": 800}, {"width": 360, "height": 740}

COUNT_PIXELS_SCRIPT = """(canvas, colorName) => {
    const color = getComputedStyle(canvas).getPropertyValue(`--${colorName}`);
    const channels = color.match(/\\w\\w/g).map((hex) => parseInt(hex, 16));
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let index = 0; index < data.length; index += 4) {
        count += channels.every((value, offset) => data[index + offset] === value);
    }
    return count;
}"""
DROP_FILES_SCRIPT = """([names, bytes]) => {
    const dataTransfer = new DataTransfer();
    for (const name of names) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
RECORD_TRACKS_SCRIPT = """
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.tracks = [];
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await getUserMedia(constraints);
        tracks.push(...stream.getTracks());
        return stream;
    };
"""
# Without a GPU, 60 frames a second would take most of a core.
LIMIT_FRAME_RATE_SCRIPT = "window.requestAnimationFrame = (callback) => setTimeout(callback, 250)"


@pytest.fixture(scope="module")
def open_demo(speak, tmp_path_factory):
    microphone_path = tmp_path_factory.mktemp("demo") / "microphone.wav"
    soundfile.write(microphone_path, speak(0.7, "Where is the station?", 3.2, rate=48_000), 48_000)
    executable = shutil.which("chromium")
    assert executable, "these tests need chromium"
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_path}",  # played in a loop
        "--disable-gpu",
        "--disable-quic",
    ]
    expect.set_options(timeout=60_000)

    @contextmanager
    def open_page(server, viewport=LAPTOP_VIEWPORT, set_up_page=lambda page: None):
        requests, errors = [], []
        with browser.new_context(viewport=viewport, permissions=["microphone"]) as context:
            page = context.new_page()
            page.on("request", lambda request: requests.append(request.url))
            page.on("websocket", lambda socket: requests.append(socket.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.add_init_script(RECORD_TRACKS_SCRIPT + LIMIT_FRAME_RATE_SCRIPT)
            set_up_page(page)
            with page.expect_response("**/health"):
                page.goto(server.url)
            yield page
        assert not errors
        assert all(
            url.startswith((f"{server.url}/", f"{server.websocket_url}/")) for url in requests
        )

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        yield open_page
        browser.close()


def get_button(page, name):
    return page.get_by_role("button", name=name)


def wait_for_status(page, text):
    expect(page.get_by_role("status")).to_have_text(text)


def get_track_states(page):
    return page.evaluate("tracks.map((track) => track.readyState)")


def record_commands(page):
    """Return a list that receives the JSON commands that the page sends."""
    commands = []

    def record_frame(payload):
        if isinstance(payload, str):
            commands.append(json.loads(payload))

    page.on("websocket", lambda socket: socket.on("framesent", record_frame))
    return commands


def test_microphone_turn_is_plotted_listed_and_kept_after_double_click(open_demo, server):
    with open_demo(server) as page:
        commands = record_commands(page)
        get_button(page, "Start speaking").click()
        turn = page.locator(".turn.question", has_text="station").first
        expect(turn.locator("small").first).to_contain_text("% question")
        expect(turn.locator(".latency")).to_contain_text("s after the last word")
        expect(turn.locator(".time")).to_contain_text("0:0")
        expect(page.locator("#thresholdValue")).to_contain_text("0.")
        settings = page.evaluate("tracks[0].getSettings()")
        assert not any(
            settings[name] for name in ("echoCancellation", "noiseSuppression", "autoGainControl")
        )
        page.get_by_label("Threshold").fill("0.25")

        get_button(page, "Stop").dblclick(delay=150)
        wait_for_status(page, "Ready")
        page.keyboard.press("Enter")
        assert get_track_states(page) == ["ended"]
        expect(turn).to_be_visible()
        expect(page.get_by_role("alert")).to_be_hidden()
        assert commands == [{"type": "configure", "endpoint_threshold": 0.25}, {"type": "end"}]
        page.locator("#scroll").evaluate("slider => { slider.value = 0; slider.oninput(); }")
        for color_name in "pitch", "p-end":
            assert page.locator("canvas").evaluate(COUNT_PIXELS_SCRIPT, color_name) > 20
    server.wait_until_active(0)


def test_speech_interrupts_agent_prompt(open_demo, server):
    with open_demo(server) as page:
        commands = record_commands(page)
        get_button(page, "Talk to an agent").click()
        expect(page.locator("#agentState")).to_have_text("You interrupted the agent.")
        assert page.evaluate("tracks[0].getSettings().echoCancellation")
        get_button(page, "Play again").click()
        get_button(page, "Stop").click()
        expect(page.locator(".turn").first).to_contain_text("interrupted the agent")
        wait_for_status(page, "Ready")
    start_commands = [
        {"type": "agent_text", "text": AGENT_PROMPT_TEXT.read_text()},
        {"type": "agent_speaking", "is_speaking": True},
    ]
    stop_command = {"type": "agent_speaking", "is_speaking": False}
    assert commands[:5] == [*start_commands, stop_command, *start_commands]


def test_revoked_permission_ends_microphone_and_refuses_retry(open_demo, server):
    with open_demo(server) as page:
        get_button(page, "Start speaking").click()
        expect(page.locator("#interim")).to_contain_text("Where")
        page.context.clear_permissions()
        page.context.grant_permissions([])  # denies the others
        expect(page.locator("#error")).to_have_text("The microphone was disconnected.")
        expect(page.locator(".turn")).to_contain_text("Where")
        get_button(page, "Start speaking").click()
        expect(page.locator("#error")).to_contain_text("Permission to use the microphone")
        wait_for_status(page, "Ready")
        expect(page.locator(".turn")).to_have_count(1)


def test_token_capacity_frozen_and_stopped_server_are_told_apart(
    open_demo, start_server, question_wav
):
    def hide_token_requirement(page):
        """As if the server had restarted with a token after the page was loaded."""
        page.route("**/health", lambda route: route.fulfill(json={"needs_token": False}))

    def expect_sample_error(text):
        get_button(page, "Play a sample").click()
        expect(page.locator("#error")).to_contain_text(text)

    with (
        start_server("--max-streams=1", token="a-token-for-the-tests") as server,
        open_demo(server, PHONE_VIEWPORT, hide_token_requirement) as page,
    ):
        expect(page.get_by_label("Token")).to_be_hidden()
        expect_sample_error("needs a token")
        page.get_by_label("Token").fill("a-wrong-token")
        expect_sample_error("The token is wrong")
        page.unroute("**/health")
        page.reload()
        page.get_by_label("Token").fill(server.token)
        with server.connect():
            expect_sample_error("The server is full")
        server.wait_until_active(0)

        long_name = "recording" * 20 + ".wav"
        file = {"name": long_name, "mimeType": "audio/wav", "buffer": question_wav.read_bytes()}
        page.locator("#file").set_input_files(file)
        expect(page.locator(".turn")).to_contain_text("station")
        wait_for_status(page, "Ready")
        expect(page.locator("#sourceName")).to_have_text(long_name)
        expect(page.locator("#position")).to_contain_text(" / 0:0")
        assert page.locator("progress").evaluate("progress => progress.value") > 0.5
        expect(page.get_by_role("alert")).to_be_hidden()

        get_button(page, "Start speaking").click()
        expect(page.locator("#sourceName")).to_have_text("Microphone")
        server.process.send_signal(signal.SIGSTOP)
        page.evaluate(DROP_FILES_SCRIPT, [[long_name], []])
        expect(page.locator("#notice")).to_have_text(
            f"{long_name} was not opened: press Stop first."
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
        get_button(page, "Stop").click()
        assert get_track_states(page) == ["ended"]
        expect(page.locator("#error")).to_contain_text("The server is not responding")

        server.process.kill()
        server.process.wait()
        expect_sample_error("The server is unreachable")
        expect(page.locator(".turn").first).to_contain_text("station")


def test_silent_and_extra_files_are_reported(open_demo, server, tmp_path):
    soundfile.write(path := tmp_path / "silence.wav", [0.0] * 8000, 8000)
    with open_demo(server) as page:
        notice = page.evaluate(
            f"""files => {{
                ({DROP_FILES_SCRIPT})(files);
                return document.querySelector("#notice").textContent;
            }}""",
            [["a.wav", "b.wav"], list(path.read_bytes())],
        )
        assert notice == "Only a.wav was opened: drop one file at a time."
        expect(page.locator("#notice")).to_have_text("a.wav: no speech found.")


def test_every_turn_is_listed_in_order_as_text_and_downloaded(open_demo, server):
    markup = "<img src=x onerror=alert(1)>"
    turn = classify(markup)
    turns = [replace(turn, turn_id=index, start=index, end=index + 0.5) for index in range(205)]
    turns[-1] = replace(turns[-1], is_backchannel=True)
    sockets = []

    def send_turns(socket):
        """A mock server, because no recognizer outputs markup."""
        socket.send(json.dumps({"type": "ready"}))
        for turn in turns:
            socket.send(turn.to_json())
        socket.send(json.dumps({"type": "partial", "turn_id": 205, "at": 1, "text": markup}))
        sockets.append(socket)

    with open_demo(
        server, set_up_page=lambda page: page.route_web_socket("**/v1/*", send_turns)
    ) as page:
        get_button(page, "Play a sample").click()
        expect(page.locator("#interim")).to_have_text(markup)
        sockets[0].close(code=1000)
        wait_for_status(page, "Ready")
        page.evaluate(DROP_FILES_SCRIPT, [[markup], [1, 2, 3]])
        expect(page.get_by_role("alert")).to_contain_text(f"{markup} is not audio")
        expect(page.locator(".units").first).to_contain_text("<img")
        assert page.locator("main img").count() == 0
        expected_times = [f"{index // 60}:{index % 60:02}.0" for index in range(205)]
        assert page.locator(".time").all_text_contents() == expected_times
        expect(page.locator(".classification").last).to_have_text("Backchannel")

        with page.expect_download() as download:
            get_button(page, "Download").click()
        lines = download.value.path().read_text().splitlines()
        assert list(map(json.loads, lines)) == [
            json.loads(turn.to_json(source="Sample")) for turn in turns
        ]
        get_button(page, "Clear").click()
        expect(page.locator(".turn")).to_have_count(0)
