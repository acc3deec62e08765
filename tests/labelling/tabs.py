"""The labelling page in a browser.

It is Chromium, unless DGDN_FIREFOX holds the path of Firefox. Firefox 153 needs Playwright 1.60.
"""

import asyncio
import contextlib
import os
import shutil
import threading

import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from dgdn_runtime import hosting
from keras_dgdn.labelling.routes import routes
from keras_dgdn.labelling.server import create_app


@contextlib.contextmanager
def launched():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    firefox, chromium = os.environ.get("DGDN_FIREFOX"), next(found, None)
    if not (firefox or chromium):
        pytest.skip("Neither Chromium nor Chrome is on the PATH")
    with sync_playwright() as playwright:
        if firefox:
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


class SlowServer:
    """Serves a desk's page. While it is `holding`, no step is answered, as on a very slow disk."""

    def __init__(self, desk, listener):
        self.free = threading.Event()
        self.free.set()
        app = create_app(
            routes(desk.session, lambda: "dgdn train"), "key", listener.getsockname()[1]
        )

        @app.middleware("http")
        async def slowly(request, rest):
            if request.method == "POST":
                await asyncio.sleep(0.1)
                await asyncio.to_thread(self.free.wait, 30)
            return await rest(request)

        self.server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()

    @contextlib.contextmanager
    def holding(self):
        self.free.clear()
        try:
            yield
        finally:
            self.free.set()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()


class Tab:
    def __init__(self, browser, address, width=1280, height=720):
        self.page, self.faults = browser.new_page(viewport={"width": width, "height": height}), []
        for event in ("pageerror", "dialog"):
            self.page.on(event, lambda fault: self.faults.append(fault))
        self.page.on("request", lambda r: r.url.startswith(address) or self.faults.append(r.url))
        self.page.goto(address)
        self.wait()

    def wait(self):
        self.page.wait_for_selector("#view[aria-busy=false]", state="attached")

    def hurry(self, *keys):
        """Press keys without waiting for the page. A list holds text to type."""
        for key in keys:
            keyboard = self.page.keyboard
            keyboard.type(key[0]) if isinstance(key, list) else keyboard.press(key)

    def press(self, *keys):
        for key in keys:
            self.hurry(key)
            self.wait()

    def text(self, selector):
        return self.page.inner_text(selector)

    def cards(self):
        return self.page.locator(".card").evaluate_all("cards => cards.map(card => card.title)")

    def close(self):
        self.page.close()
        assert self.faults == []


@contextlib.contextmanager
def opened(browser, desk, **size):
    with hosting.listening(hosting.THIS_MACHINE, 0) as (listener, address):
        server = SlowServer(desk, listener)
        try:
            tab = Tab(browser, f"{address}/key/", **size)
            tab.server = server
            yield tab
            tab.close()
        finally:
            server.stop()
