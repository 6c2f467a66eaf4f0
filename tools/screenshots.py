"""Writes docs/images/ from the console on a temporary sandbox. Run it as `python -m tools.screenshots`."""

import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from hwprofiles.console.server import LocalConsole
from hwprofiles.kube.client import Client
from hwprofiles.model.api import POD
from hwprofiles.operations.settings import change_settings
from hwprofiles.sandbox import demo
from hwprofiles.sandbox.recognition import SAMPLE_ADMIN, SAMPLE_DATA_SCIENTIST, sample_accounts
from tools.browser import set_viewport, start_browser

IMAGES = Path(__file__).parent.parent / "docs/images"
WIDTH = 1280
LEAST_HEIGHT = 680
IMAGE = "--image example.com/train --detach"
# Enough work to fill the L40S nodes and one quota, so that the pictures show free, busy and waiting.
COMMANDS = (
    "update a100 --hourly-price 2.50",
    "update l40s --hourly-price 1.10",
    "quota set vision --profile a100 --gpus 10 --per-person 6",
    "quota set language --profile a100 --gpus 6",
    "quota set language --profile l40s --gpus 8",
    f"run evaluate -n language --profile l40s --array 8 {IMAGE}",
    f"run pretrain -n language --profile a100 --gpus 4 {IMAGE}",
    f"run distil -n language --profile a100 --gpus 4 {IMAGE}",
    f"run segment -n vision --profile a100 --array 5 {IMAGE} --as {SAMPLE_DATA_SCIENTIST}",
)
RUNNING_PODS = 14


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    with demo.sandbox(None, print) as folder, start_browser() as browser:
        client = Client.connect(folder.kubeconfig)
        _put_to_work(client, folder.kubeconfig, browser)
        console = LocalConsole(
            client, is_sandbox=True, sample_accounts=sample_accounts(client), first_user=SAMPLE_ADMIN
        )
        threading.Thread(target=console.serve, daemon=True).start()
        set_viewport(browser, WIDTH, LEAST_HEIGHT)
        browser.get(console.url)
        _save(browser, "profiles.png")
        browser.find_element(By.LINK_TEXT, "Quotas").click()
        _wait(browser, lambda: browser.current_url.endswith("/quotas"))
        _save(browser, "quotas.png")

        browser.find_element(By.CSS_SELECTOR, ".account summary").click()
        browser.find_element(By.CSS_SELECTOR, f'[value="{SAMPLE_DATA_SCIENTIST}"]').click()
        _wait(browser, lambda: browser.current_url.endswith("/projects"))
        browser.get(f"{browser.current_url}/vision/new/workbench")
        browser.find_element(By.ID, "name").send_keys("fine-tuning")
        Select(browser.find_element(By.ID, "runtime")).select_by_index(1)
        browser.find_element(By.CSS_SELECTOR, '[value="kube-public/a100"]').click()
        _wait(browser, lambda: "<h2>NVIDIA A100</h2>" in browser.page_source)
        _save(browser, "picker.png")
        console.stop()


def _put_to_work(client: Client, kubeconfig: Path, browser: WebDriver) -> None:
    change_settings(client, lambda: {"profileOrder": ["cpu-small", "cpu-large", "mig-small", "a100", "l40s", "l4-dra"]})
    for command in COMMANDS:
        hwp = Path(sys.executable).with_name("hwp")
        subprocess.run([hwp, *command.split(), "--kubeconfig", kubeconfig], check=True)
    _wait(browser, lambda: len(client.items(POD, fields="status.phase=Running")) == RUNNING_PODS)


def _wait(browser: WebDriver, condition: Callable[[], bool]) -> None:
    WebDriverWait(browser, 60).until(lambda _: condition())


def _save(browser: WebDriver, name: str) -> None:
    _wait(browser, lambda: browser.execute_script("return document.fonts.status") == "loaded")
    set_viewport(browser, WIDTH, browser.execute_script("return document.documentElement.scrollHeight"))
    browser.save_screenshot(IMAGES / name)
    set_viewport(browser, WIDTH, LEAST_HEIGHT)
    print(f"Wrote {IMAGES / name}")


if __name__ == "__main__":
    main()
