"""What the server answers, and whom."""

import io
import shlex

import numpy as np
import pytest
import tifffile
from fastapi.testclient import TestClient
from labelling.desk import Sheet
from PIL import Image

from keras_dgdn.data.images import FAIR
from keras_dgdn.labelling.handing_over import training_command
from keras_dgdn.labelling.routes import routes
from keras_dgdn.labelling.server import create_app


def client_of(desk):
    return TestClient(create_app(routes(desk.session, str), "key", 1234), "http://127.0.0.1:1234")


def shown(client, view, **wanted):
    return client.get("/key/screen", params={"view": view, **wanted}).json()["screen"]


def answer(client, cards, label, accepted=False, **sender):
    answers = [card | {"classes": [label], "accepted": accepted} for card in cards]
    body = {"sender": sender, "answers": answers, "new_class": label}
    return client.post("/key/labels", json=body).raise_for_status()


def test_only_the_holder_of_the_address_gets_in(start):
    client = client_of(desk := start())
    body = {"sender": {}, "answers": [], "new_class": "a"}
    for route, headers in [
        ("/other/labels", {}),
        ("/labels", {}),
        ("/key/labels", {"host": "rebound.invalid:1234"}),
        ("/key/labels", {"origin": "http://127.0.0.1:999"}),
    ]:
        assert client.post(route, json=body, headers=headers).status_code == 403
    assert desk.ledger.classes() == {}
    assert client.post("/key/labels", json=body).status_code == 200
    assert desk.ledger.classes() == {"a": 0}


@pytest.mark.parametrize(
    "route",
    [
        "picture/40",
        "picture/-1",
        "picture/..%2Ft.csv",
        "server.py",
        "..%2Fbook.py",
        "screen",
        "undo",
    ],
)
def test_an_error_is_a_sentence(start, route):
    response = client_of(start()).get(f"/key/{route}")
    assert response.status_code >= 400
    assert (response.text[0].isupper(), response.text[-1]) == (True, ".")


def test_only_images_that_were_drawn_and_shown_without_a_guess_are_random(start, table):
    """Guesses are accepted in bulk early on, and the random draw then runs to its end."""
    client, expected = client_of(desk := start()), {}
    for turn in range(40):
        if turn == 3:
            cards = shown(client, "grid")["cards"][:9]
            answer(client, cards[:1], "b")
            answer(client, cards[1:], "a", accepted=True)
            expected |= {card["name"]: "guess" for card in cards} | {cards[0]["name"]: "model"}
        if not (cards := (screen := shown(client, "queue"))["cards"]):
            break
        drawn, accepted = screen["reason"] == "random", bool(cards[0]["guess"] and turn % 3 == 0)
        assert not (drawn and cards[0]["guess"])
        answer(client, cards, "ab"[turn % 2], accepted)
        expected[cards[0]["name"]] = "random" if drawn else "guess" if accepted else "model"
    assert (Sheet(table).column("picked"), len(expected)) == (expected, 40)
    assert [name for name in expected if expected[name] == "random"] == list(desk.session.drawn)
    catalogue = desk.book.source.catalogue()
    scored = catalogue.db.execute(f"SELECT name FROM images WHERE {FAIR}")
    assert {name for (name,) in scored} == desk.session.drawn.keys()
    for picked, corrected in [("guess", "model"), ("random", "random")]:
        desk.give(name := next(n for n in expected if expected[n] == picked), "c")
        assert Sheet(table).rows[name]["picked"] == corrected


def test_a_tab_does_not_undo_what_another_has_just_done(start):
    client = client_of(desk := start())
    for tab in ("one", "two"):
        answer(client, shown(client, "queue")["cards"], tab, tab=tab)
    codes = [client.post("/key/undo", json={"sender": {"tab": "one"}}).status_code for _ in "12"]
    assert (codes, list(desk.labels().values())) == ([200, 409], ["two"])


def test_no_all_clear_is_given_on_too_few_labels(start):
    client = client_of(desk := start())
    for number, label in enumerate("aaaaabbbbc"):
        desk.give(f"{number:03}.png", label)
    assert not shown(client, "review")["can_check"]
    desk.give("020.png", "b")
    screen = shown(client, "review")
    assert (screen["can_check"], screen["too_few"]) == (True, ["c"])


@pytest.mark.parametrize(
    ("shape", "kind", "side"),
    [
        ((5, 64, 64), "uint16", 500),
        ((16, 16), "uint16", 500),
        ((300, 900), "uint16", 32),
        ((64, 64), "uint8", 500),
    ],
)
def test_a_dim_image_with_a_hot_pixel_can_be_judged(start, tmp_path, shape, kind, side):
    pixels = np.broadcast_to(np.linspace(10, 50, shape[-1]), shape).astype(kind)
    pixels[..., 9, 9] = np.iinfo(kind).max
    axes = {"axes": "CYX"[-len(shape) :]}
    tifffile.imwrite(tmp_path / "in" / "dim.tif", pixels, imagej=True, metadata=axes)
    number = (desk := start()).session.numbers["dim.tif"]
    content = client_of(desk).get(f"/key/picture/{number}?side={side}").content
    picture = Image.open(io.BytesIO(content))
    assert picture.width / picture.height == pytest.approx(shape[-1] / shape[-2], abs=0.1)
    assert np.asarray(picture).std(axis=(0, 1)).min() > 50


def test_the_training_command_spares_earlier_runs(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = start("my labels.csv", multi_label=True).book.source
    for out in ("run", "run-2", "run-3"):
        *words, found, repeatable = shlex.split(training_command(source, None, None))
        assert (found, repeatable) == (out, "--overwrite")
        assert {str(tmp_path / "my labels.csv"), "--multi-label"} <= set(words)
        (tmp_path / out).mkdir()
