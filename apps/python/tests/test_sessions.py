import http.client
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import eventually

import madake
from madake.waiting import wait_in_slices


def test_errors_have_madakes_message(host, join):
    with pytest.raises(madake.MadakeError, match="missing.stl"):
        madake.host("missing.stl", headless=True)
    with pytest.raises(madake.MadakeError, match="trust"):
        join(host.link, untrusted="ask")
    with pytest.raises(madake.MadakeError, match='there is no object "jaw"'):
        host["jaw"]
    with pytest.raises(madake.MadakeError, match="no command"):
        host.do("dance")
    host.close()
    with pytest.raises(madake.MadakeError, match="has ended"):
        host.do("objects")


def test_a_wait_with_no_end_is_made_of_short_ones_so_that_windows_sees_ctrl_c():
    slices = []

    def wait(seconds):
        slices.append(seconds)
        return len(slices) == 3

    wait_in_slices(wait, None)
    assert len(slices) == 3 and max(slices) < 1


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("is_killed", [False, True])
def test_nothing_is_left_running_when_a_script_ends(is_killed):
    source = "import madake; madake.host(headless=True); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as script:
        script.stdout.readline()
        [child] = Path(f"/proc/{script.pid}/task/{script.pid}/children").read_text().split()
        assert is_running(child)
        if is_killed:
            script.kill()
        else:
            script.communicate(b"\n")
    eventually(lambda: not is_running(child))


def test_a_forked_worker_neither_ends_the_session_nor_keeps_it_running():
    source = """
import madake, os, sys
session = madake.host(headless=True)
session.view()
if os.fork() == 0:
    sys.exit()
os.wait()
session.do("objects")
if os.fork() != 0:
    print(flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as script:
        assert script.stdout.readline() == b"\n"
        child, worker = Path(f"/proc/{script.pid}/task/{script.pid}/children").read_text().split()
        script.kill()
        eventually(lambda: not is_running(child))
        assert is_running(worker)


def test_a_notebook_saves_no_key_and_its_view_leads_to_the_link(host):
    markup = host._repr_html_()
    assert "key=" not in markup
    address = urlsplit(re.search('src="(.*?)"', markup)[1])

    def get(path):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", path)
        return connection.getresponse().getheader("Location")

    assert [get(address.path), get("/")] == [host.link, None]
