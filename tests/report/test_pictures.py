"""Curves and images, from what two runs gave to the page."""

import base64
import io
import math
import random
from dataclasses import replace

import pytest
from PIL import Image

from report.examples import CHANGED, GROWS
from report.parsed import Parsed
from torchbisect.compare import curves, images
from torchbisect.model import blobs
from torchbisect.model.records import Run, WrittenFile
from torchbisect.report import load, to_html, to_json
from torchbisect.report.render.charts import curve_text, picture_text


def log(losses, seconds=0.5):
    return "\n".join(
        f"epoch {10 * n} | train loss: {loss} | took {seconds + n}" for n, loss in enumerate(losses)
    )


def curve(old, new, seeds=()):
    (place,) = curves.parting([log(old), log(old, 0.6)], [log(new, 0.7), log(new, 0.8)])
    return curves.curve(place, log(old), log(new), [log(losses) for losses in seeds])


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ([4, 3, 2.01, 1.02], "stay closer together than 2 seeds of 1.4.0"),
        ([4, 3, 2.01, 9.0], "At 1 of 4 points the releases are further apart"),
        ([4, 3, math.nan, math.inf], "At 2 of 4 points the releases are further apart"),
    ],
)
def test_drift_is_told_from_a_regression(new, said):
    text = curve_text(curve([4, 3, 2, 1], new, seeds=[[4.5, 3.5, 2.5, 1.5]]), GROWS)
    assert text.startswith("The curves of `train loss` part at epoch 20.")
    assert said in text


def test_a_seed_that_changes_nothing_is_no_yardstick():
    old = [4, 3, 2, 1]
    assert "seeds" not in curve_text(curve(old, [4, 3, 2, 5], seeds=[old]), GROWS)


def test_a_long_curve_is_thinned_and_keeps_the_step_where_it_parts():
    drawn = curve([1.0] * 5000, [1.0] * 1237 + [2.0] * 3763)
    assert len(drawn.steps) < 210
    assert drawn.steps[drawn.new.index(2.0)] == drawn.parts_at == 12370


@pytest.mark.parametrize("last", [0.5, -1e308, 1e308, math.nan])
def test_any_numbers_can_be_saved_and_drawn(tmp_path, last):
    change = replace(GROWS, curves=[curve([1, 1, 1, 1], [1, 1, 1, last])])
    (tmp_path / "r.json").write_text(to_json(replace(CHANGED, changes=[change])))
    old, new, _ = Parsed(to_html(load(tmp_path / "r.json"))).values("points")
    assert old.split()[:3] == new.split()[:3] and old != new
    assert all(0 <= float(n) <= 100 for point in new.split() for n in point.split(","))


def saving(image, kind="PNG"):
    data = io.BytesIO()
    image.save(data, kind)
    return Run(status="ok", files=[WrittenFile("a.png", blobs.put([data.getvalue()]))])


def test_one_pixel_of_a_large_image_shows_in_the_difference():
    old, new = (Image.new("RGB", (2400, 1200), "white") for _ in range(2))
    new.putpixel((1500, 300), (255, 255, 254))
    (picture,) = images.pictures(saving(old), saving(new), [])
    assert picture_text(picture) == "`a.png` differs in 1 of its 2400 × 1200 pixels."
    difference = Image.open(io.BytesIO(base64.b64decode(picture.difference_png)))
    assert difference.getchannel("G").point(lambda green: green < 100).getbbox() == (
        500,
        100,
        501,
        101,
    )


def test_only_images_that_differ_steadily_are_shown():
    red, blue, wide = (
        Image.new("RGB", *how) for how in [((4, 4), "red"), ((4, 4), "blue"), ((6, 4), "red")]
    )
    assert not list(images.pictures(saving(red), saving(red, "BMP"), []))
    assert not list(images.pictures(saving(red), saving(wide), [saving(blue)]))
    (picture,) = images.pictures(saving(red), saving(wide), [saving(red)])
    assert "went from 4 × 4 to 6 × 4" in picture_text(picture) and picture.differing_pixels == 8


def test_a_page_of_many_noisy_images_stays_within_its_size():
    old, new = (
        Image.frombytes("RGB", (300, 300), random.Random(n).randbytes(270_000)) for n in (1, 2)
    )
    (picture,) = images.pictures(saving(old), saving(new), [])
    page = to_html(replace(CHANGED, changes=[replace(GROWS, pictures=[picture] * 4)] * 12))
    assert len(page.encode()) < 5e6
    assert f"data:image/png;base64,{picture.old_png}" in Parsed(page).values("src")
