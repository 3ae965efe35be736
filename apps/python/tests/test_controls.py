import queue
import threading

import pytest
from support import TIMEOUT, eventually

import madake


def test_each_kind_of_control_calls_back_when_a_guest_uses_it(host, join):
    calls = queue.Queue()
    host.add_button("go", lambda: calls.put("pressed"))
    host.add_switch("light", on_change=calls.put)
    host.add_slider("height", 0, 10, step=0.5, on_change=calls.put)
    host.add_choice("style", ["flat", "round"], on_change=calls.put)
    host.add_text("title", on_change=calls.put)
    status = host.add_readout("status")
    guest = join(host.link)
    controls = eventually(lambda: guest["controls"].controls)
    for name, value, heard in [
        ("go", None, "pressed"),
        ("go", None, "pressed"),
        ("light", True, True),
        ("height", 2.4, 2.5),
        ("style", "round", "round"),
        ("title", "Zoë", "Zoë"),
    ]:
        controls[name].value = value
        assert calls.get(timeout=TIMEOUT) == heard
    status.value = 42
    eventually(lambda: controls["status"].value == "42")
    host.add_button("later")
    assert host["controls"].controls["height"].value == 2.5
    assert calls.empty()


def test_a_value_that_does_not_fit_and_a_viewer_are_refused(host, join):
    slider = host.add_slider("height", 0, 10)
    with pytest.raises(madake.MadakeError, match="from 0 to 10"):
        slider.value = 11
    with pytest.raises(madake.MadakeError, match="min below its max"):
        host.add_slider("upside down", 1, 0)
    viewer = join(host.share("viewer"))
    controls = eventually(lambda: viewer["controls"].controls)
    assert list(controls) == ["height"]
    with pytest.raises(madake.MadakeError, match="you are a viewer"):
        controls["height"].value = 1


def test_a_slow_callback_gets_the_newest_value_and_a_failing_one_stops_nothing(host, caplog):
    values = queue.Queue()
    may_go_on = threading.Event()
    slider = host.add_slider("height", 0, 100)

    @slider.on_change
    def react(value):
        values.put(value)
        may_go_on.wait(TIMEOUT)
        raise RuntimeError("oops")

    slider.value = 1
    assert values.get(timeout=TIMEOUT) == 1
    for value in range(2, 101):
        slider.value = value
    next(event for event in host.events(TIMEOUT) if event.get("value") == 100)
    may_go_on.set()
    assert values.get(timeout=TIMEOUT) == 100
    assert "oops" in caplog.text


def test_a_scripts_controls_go_when_it_leaves(host, join):
    guest = join(host.link)
    guest.add_button("go")
    eventually(lambda: "controls" in host)
    guest.close()
    eventually(lambda: "controls" not in host)
