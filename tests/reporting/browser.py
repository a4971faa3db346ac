"""Opens a report in Chromium."""

import os
import re
import shutil
import subprocess


def seen_in_browser(report, scratch, missing):
    """The page's title, its scripts, a held-out cell's colour, and the figures that it draws."""
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        missing("Install Chromium.")
    (probe := scratch / "probe.html").write_text(
        f"""<iframe src="{report.as_uri()}" onload="
        const page = this.contentDocument, drawn = [...page.images].filter(i => i.naturalWidth);
        const held = getComputedStyle(page.querySelector('.held')).backgroundColor;
        const names = drawn.map(i => i.parentElement.id);
        document.title = [page.title, page.scripts.length, held, ...names].join('/')">"""
    )
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={scratch / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    title, scripts, held, *drawn = re.search("<title>(.*)</title>", dom)[1].split("/")
    return title, int(scripts), held, set(drawn)
