"""Headless Chromium, driven over a pipe by the DevTools protocol, with real clicks and keys."""

import base64
import itertools
import json
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
_FLAGS = "--headless --no-sandbox --mute-audio --disable-background-networking --no-first-run"
_HELPERS = """
    const all = (selector) => [...document.querySelectorAll(selector)];
    const one = (selector) => document.querySelector(selector);
    const frame = () => new Promise(requestAnimationFrame);"""


class Browser:
    """One tab. `requests` holds the addresses that the page has asked for."""

    def __init__(self, profile):
        # Chromium reads commands from descriptor 3, and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM]
        flags = [*_FLAGS.split(), "--remote-debugging-pipe", f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(
            [*shell, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._ids, self._unread, self._session, self._events = itertools.count(1), b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.communicate(timeout=30)  # It quits when its pipe closes.

    def call(self, method, **params):
        command = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != command["id"]:
            pass
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium has quit"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        self._events.append(message := json.loads(text))
        assert message.get("method") != "Runtime.exceptionThrown", message
        return message

    def _heard(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    @property
    def requests(self):
        return {event["request"]["url"] for event in self._heard("Network.requestWillBeSent")}

    def open(self, where, width=1200, dark=False):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        theme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[theme])
        self._events.clear()
        self.call("Page.navigate", url=where if isinstance(where, str) else where.as_uri())
        while not self._heard("Page.loadEventFired"):
            self._receive()
        self.ask("await frame(); await frame();")

    def ask(self, script):
        """Run the body of an asynchronous function, which may use `all`, `one` and `frame`."""
        expression = f"(async () => {{ {_HELPERS} {script} }})()"
        answer = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait(self, condition):
        self.ask(f"""
            for (const end = Date.now() + 30000; !({condition}); await frame())
              if (Date.now() > end) throw Error("waited in vain");""")

    def click(self, selector, across=None):
        """At the element's middle, after scrolling to it, or else at a share of its width."""
        x, y = self.ask(f"""
            const element = one({json.dumps(selector)}), across = {json.dumps(across)};
            if (across === null) element.scrollIntoView({{ block: "center" }});
            await frame();
            const box = element.getBoundingClientRect();
            return [box.left + (across ?? 0.5) * box.width, box.top + box.height / 2];""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key, kind in itertools.product(keys, ("keyDown", "keyUp")):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def screenshot(self):
        """The whole page, as PNG."""
        clip = self.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(shot["data"])
