"""Run as a script in a network namespace: storescu sends a study to `fbw serve`, Chromium corrects and sends it, and
Orthanc receives the report. It prints what the page showed, and saves what Orthanc holds of the study.

Debian 12's Orthanc cannot be bound to one address, so it is given a network that has only loopback.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
from playwright.sync_api import expect, sync_playwright

ip, orthanc, storescu, chromium, directory, *files = sys.argv[1:]
subprocess.run([ip, "link", "set", "lo", "up"], check=True)
links = json.loads(subprocess.check_output([ip, "-json", "link", "show", "up"]))
assert [link["ifname"] for link in links] == ["lo"], "this must run in a network namespace of its own"


@contextmanager
def start_process(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


config_path = Path(directory, "orthanc.json")
config_path.write_text(
    json.dumps({"StorageDirectory": f"{directory}/orthanc", "IndexDirectory": f"{directory}/orthanc"})
)
serve_options = ["--send-to", "ORTHANC@127.0.0.1:4242", "--study-timeout", "0.5", "--allow-ae", "SCANNER"]
serve_command = [sys.executable, "-m", "monai_fbw", "serve", f"{directory}/data", *serve_options]
expect.set_options(timeout=60_000)

with start_process(*serve_command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1400, "height": 1400})
    worklist_url = server.stdout.readline().split()[-1]
    subprocess.run([storescu, "-aet", "SCANNER", "-aec", "FBW", "127.0.0.1", "11112", *files], check=True)
    page.goto(worklist_url)
    page.get_by_role("link", name="Müller, Zoë").click()
    handle = page.get_by_role("button", name="FL, end 2")
    handle.hover()
    automatic_weight = page.inner_text("#weight")
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 - 15, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    expect(page.locator("#weight")).not_to_have_text(automatic_weight)
    page.get_by_role("button", name="Send to PACS").click()
    expect(page.locator("#state")).to_contain_text("Waiting for PACS")

    with start_process(orthanc, config_path, stdout=sys.stderr):
        expect(page.locator("#state")).to_contain_text("Sent")
        subprocess.run([storescu, "127.0.0.1", "4242", *files], check=True)
        client = httpx2.Client(base_url="http://127.0.0.1:8042", trust_env=False)
        (study_id,) = client.get("/studies").json()
        for instance in client.get(f"/studies/{study_id}/instances").json():
            Path(directory, f"stored-{instance['ID']}.dcm").write_bytes(
                client.get(f"/instances/{instance['ID']}/file").content
            )
    print(json.dumps({"automatic": automatic_weight, "corrected": page.inner_text("#weight")}))
