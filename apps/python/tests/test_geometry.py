import numpy as np
import pytest
import trimesh
from support import eventually, height_of, next_event, sheet

import madake

TRIANGLES = madake.grid_triangles(100, 100)


def await_height(session, height):
    eventually(lambda: height_of(session, "wave") == pytest.approx(height, abs=1e-3))


def test_a_mesh_changes_in_place_for_a_guest_and_a_latecomer_with_no_question(host, join):
    wave = host.add_mesh("wave", sheet(1), TRIANGLES)
    guest = join(host.link)
    await_height(guest, 1)
    for height in range(2, 60):
        wave.update(sheet(height))
    for session in [guest, join(host.link)]:
        await_height(session, 59)
        assert session["wave"].id == wave.id
        assert np.allclose(session["wave"].vertices, sheet(59).reshape(-1, 3), atol=1e-3)
    wave.update(sheet(7, side=3), madake.grid_triangles(3, 3))
    await_height(guest, 7)
    assert len(guest["wave"].vertices) == 9
    assert not [it for it in guest.events(0) if it.get("state") == "refused"]


def test_a_slow_guest_gets_the_newest_mesh_and_not_a_backlog(join):
    with madake.host(headless=True, options=["--impair", "rate=4Mbit"]) as host:
        wave = host.add_mesh("wave", sheet(0), TRIANGLES)
        guest = join(host.link)
        await_height(guest, 0)
        before = guest.do("stats")["bytes_received"]
        for height in range(1, 301):
            wave.update(sheet(height))
        await_height(guest, 300)
        assert guest.do("stats")["bytes_received"] - before < 300 * 60_000 / 4


def test_the_mesh_goes_on_changing_while_a_guest_holds_it_and_undo_keeps_it(host, join):
    wave = host.add_mesh("wave", sheet(1), TRIANGLES)
    guest = join(host.link)
    await_height(guest, 1)
    guest["wave"].do("grab")
    eventually(lambda: wave.info()["held"])
    guest["wave"].position = (0, 2, 0)
    wave.update(sheet(5))
    await_height(guest, 5)
    guest["wave"].do("release")
    moved = next_event(host, event="moved", position=[0, 2, 0])
    assert (moved["name"], moved["by"]) == ("wave", guest.do("peers")["me"]["peer"])
    eventually(lambda: not wave.info()["held"])
    wave.update(sheet(6))
    await_height(guest, 6)
    eventually(lambda: guest["wave"].info()["owner"] == host.do("peers")["me"]["peer"])
    guest.do("undo")
    eventually(lambda: wave.position == (0, 0, 0))
    assert [height_of(it, "wave") for it in [host, guest]] == pytest.approx([6, 6], abs=1e-3)


def test_a_guests_last_change_outlasts_it_and_a_save(host, join):
    guest = join(host.link)
    guest.add_mesh("wave", sheet(1), TRIANGLES).update(sheet(3))
    guest.close()
    await_height(host, 3)
    host.do("save", path="waves.bar")
    with madake.host("waves.bar", headless=True) as later:
        await_height(later, 3)


def test_points_may_change_in_number_and_lines_join_their_vertices(host):
    cloud = host.add_points("cloud", np.eye(3), colours=[(1, 0, 0), (0, 1, 0), (0, 0, 1)])
    assert cloud.do("arrays")["colours"] == "/wAAAP8AAAD/"
    cloud.update(np.ones((5, 3)))
    assert cloud.vertices.shape == (5, 3)
    path = host.add_lines("path", np.eye(3), colour=(1, 0, 0))
    assert path.do("arrays")["lines"] == "AAAAAAEAAAABAAAAAgAAAA=="


def test_adding_under_ones_own_name_again_replaces_but_anothers_is_refused(host, join):
    for height in [1, 2]:
        host.add_mesh("wave", sheet(height), TRIANGLES)
    with pytest.raises(madake.MadakeError, match="not finite"):
        host.add_mesh("wave", sheet(np.nan), TRIANGLES)
    guest = join(host.link)
    await_height(guest, 2)
    with pytest.raises(madake.MadakeError, match="already"):
        guest.add_points("wave", np.eye(3))


def test_a_mesh_too_large_to_change_is_a_model_in_the_same_place(host):
    large = host.add_mesh("large", sheet(2, 300), madake.grid_triangles(300, 300), colour=(1, 0, 0))
    assert (large.position, large.rotation) == ((0, 0, 0), (0, 0, 0, 1))
    with pytest.raises(madake.MadakeError, match="too large to change"):
        large.update(sheet(1, 300))
    assert len(large.do("split", position=[0.9, 0, 0], normal=[1, 0, 0])["pieces"]) == 2


def test_bad_arrays_are_refused_and_change_nothing(host):
    wave = host.add_mesh("wave", sheet(1), TRIANGLES)
    for change, error, words in [
        ({"vertices": sheet(np.nan)}, madake.MadakeError, "not finite"),
        ({"vertices": sheet(2, side=5)}, madake.MadakeError, "none has the index"),
        ({"vertices": np.zeros((3, 10))}, ValueError, r"shape \(n, 3\)"),
        ({"triangles": [[0, 1, -1]]}, ValueError, "whole numbers"),
        ({"colours": np.ones((2, 3))}, madake.MadakeError, "a colour for each"),
    ]:
        with pytest.raises(error, match=words):
            wave.update(**change)
    with pytest.raises(madake.MadakeError, match="none has the index"):
        host.add_mesh("torn", np.eye(3), [[0, 1, 3]])
    assert height_of(host, "wave") == pytest.approx(1) and "torn" not in host


def test_marks_are_given_in_the_world_and_move_with_their_object(host):
    wave = host.add_mesh("wave", sheet(0), TRIANGLES)
    wave.do("move", degrees=90, axis=[0, 1, 0], by=[1, 0, 0])
    host.add_pin("pin", (1, 0, -0.5), "here", on=wave)
    host.add_ruler("ruler", (0, 0, 0), (0, 3, 4))
    host.add_angle("angle", (1, 0, 0), (0, 0, 0), (0, 1, 0))
    wave.position = (1, 2, 0)
    marks = {mark["name"]: mark for mark in host.measurements()}
    assert marks["pin"]["points"][0] == pytest.approx([1, 2, -0.5])
    assert (marks["ruler"]["metres"], marks["angle"]["degrees"]) == pytest.approx((5, 90))


def test_moving_a_mesh_does_not_send_it_each_time(host, join):
    wave = host.add_mesh("wave", sheet(1), TRIANGLES)
    guest = join(host.link)
    await_height(guest, 1)
    before = guest.do("stats")["bytes_received"]
    for step in range(1, 201):
        wave.position = (step, 0, 0)
    eventually(lambda: guest["wave"].position == pytest.approx((200, 0, 0)))
    assert guest.do("stats")["bytes_received"] - before < 200 * 180_000 / 10


def test_a_mesh_is_exported_as_it_now_is(host, tmp_path):
    wave = host.add_mesh("wave", sheet(1), TRIANGLES)
    wave.update(sheet(2))
    host.do("place", object="wave", position=[0, 10, 0])
    host.do("export", path=str(tmp_path / "wave.stl"), object="wave")
    host.do("export", path=str(tmp_path / "scene.glb"))
    vertices = sheet(2).reshape(-1, 3) + [0, 10, 0]
    for name in ["wave.stl", "scene.glb"]:
        mesh = trimesh.load_mesh(tmp_path / name)
        assert len(mesh.faces) == len(TRIANGLES)
        assert np.allclose(mesh.bounds, [vertices.min(0), vertices.max(0)], atol=1e-3)
