"""A person plays on play.html in Chromium, at a phone's width and by the keyboard."""

import json
import shutil

import numpy as np
import pytest

import emjax
from emjax.api.exporting.page import game_for_people
from emjax.api.interpreting import interpret
from emjax.api.measuring import report
from examples.codebook import Codebook
from examples.concepts import Concepts
from examples.dialogue import Dialogue

pytestmark = pytest.mark.manual


@pytest.fixture
def page(missing):
    """A page that may fetch nothing, and fails its test if a script or the policy complains."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        missing("Install Chromium.")
    faults = []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=path, args=offline)
        page = browser.new_page(viewport={"width": 360, "height": 640}, offline=True)
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        yield page
        assert page.title() == "Play with a trained agent"
    assert not faults


def meaning_in(locator, speaker):
    lines = locator.locator(".item span").all_text_contents()
    pairs = zip(speaker.names.values, lines, strict=True)
    return [values.index(line.partition(": ")[2]) for values, line in pairs]


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def saved(page, folder):
    with page.expect_download() as download:
        page.locator("#save").press("Enter")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return json.loads(report(str(path), json=True))


def become_the_speaker(page):
    page.get_by_label("the listener").press("ArrowRight")
    assert page.get_by_label("the speaker").is_checked()


def choose_by_keys(page, values):
    """Goes from the focus through the lists, and presses the button after them."""
    for value in values:
        for key in ("Tab", "Home", *["ArrowDown"] * value):
            page.keyboard.press(key)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def test_a_person_picks_candidates_and_speaks_to_the_trained_listener(page, choosing, tmp_path):
    speaker, listener = emjax.load(choosing, seed=1)
    page.goto((choosing / "export/play.html").as_uri())
    page.get_by_label("the listener").focus()
    buttons, right = page.locator("#candidates button"), 0
    for _ in range(6):
        message = list(map(int, page.locator("#prompt .symbol").all_text_contents()))
        assert buttons.count() == 4
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert speaker([meaning_in(page.locator(".right"), speaker)]).tolist() == [message]
        right += (is_right := buttons.first.get_attribute("class") == "right")
        assert page.locator("#feedback").inner_text().startswith("Right" if is_right else "Wrong")
        assert fits(page)
        page.keyboard.press("Enter")
    assert page.locator("#score").inner_text() == f"Score: {right} of 6"
    assert saved(page, tmp_path)["rows"] == 6

    become_the_speaker(page)
    meanings, messages = [], [[x % 4, x // 2 % 4] for x in range(12)]
    for message in messages:
        meanings.append(meaning_in(page.locator("#prompt"), speaker))
        choose_by_keys(page, message)
        candidates = [meaning_in(button, speaker) for button in buttons.all()]
        marked = page.locator(".wrong" if page.locator(".wrong").count() else ".right")
        assert meaning_in(marked, speaker) == candidates[listener([message], candidates)[0]]
        assert meaning_in(page.locator(".right"), speaker) == meanings[-1]
        assert fits(page)
        page.keyboard.press("Enter")
    expected = emjax.measure(meanings, messages)
    assert saved(page, tmp_path)["topsim"] == pytest.approx(expected["topsim"])


def test_a_person_names_attributes_and_may_end_a_message_early(page, naming, tmp_path):
    speaker, listener = emjax.load(naming)
    page.goto((naming / "export/play.html").as_uri())
    page.get_by_label("the listener").focus()
    choose_by_keys(page, [2, 1])
    target = meaning_in(page.locator("#history td").first, speaker)
    assert page.locator("#score").inner_text() == f"Score: {int(target == [2, 1])} of 1"

    become_the_speaker(page)
    for message in ([0, 3], [1, 0], [3, 2], [2, 1], [2, 2]):
        choose_by_keys(page, message)
        target, said, answer = page.locator("#history tr").first.locator("td").all()
        understood = target if answer.inner_text() == "Right" else answer
        assert meaning_in(understood, speaker) == listener([message])[0].tolist()
        assert said.locator(".symbol").count() == np.cumprod(np.sign(message)).sum()
        assert fits(page)
        page.keyboard.press("Enter")
    assert saved(page, tmp_path)["distinct_messages"] == 5


def tabulated(experiment, **settings):
    import jax

    (job,) = interpret(experiment, None, {"width": 4} | settings).jobs
    data = job.inputs.read()
    return game_for_people(job, jax.jit(job.learner.init)(jax.random.key(0), data), data)


def test_with_too_many_messages_a_person_can_only_listen(page, tmp_path):
    from emjax.api.exporting.exporter import _rendered

    pictures = np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
    small = {"arch": "linear", "attention": "none", "link": "gumbel", "vocab_size": 32}
    game = tabulated(emjax.ReferentialGame, features=pictures, **small)
    (path := tmp_path / "play.html").write_bytes(_rendered("play.html", title="", game=game))
    page.goto(path.as_uri())
    assert page.get_by_label("the speaker").is_disabled()
    assert "32^4 possible messages" in page.locator("#too-large").inner_text()
    widths = page.locator("#candidates img").evaluate_all("all => all.map(x => x.naturalWidth)")
    assert widths == [8] * 10
    assert fits(page)


@pytest.mark.parametrize(
    ("experiment", "reason"),
    [(Codebook, "real vectors"), (Dialogue, "more than one message"), (Concepts, "neither picks")],
)
def test_a_game_that_a_person_cannot_play_says_why(experiment, reason):
    with pytest.raises(emjax.Error, match=reason):
        tabulated(experiment)
