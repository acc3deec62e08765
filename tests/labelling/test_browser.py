"""A quick hand on the labelling page, with a slow server."""

import functools
import os

import pytest
from labelling import tabs
from labelling.desk import Sheet, write_folder
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def opened():
    with tabs.launched() as browser:
        yield functools.partial(tabs.opened, browser)


@pytest.fixture
def begun(start, table, tmp_path):
    """80 images, of which two have a label."""
    write_folder(tmp_path / "in", 80)
    table.write_text("file,label\n000.png,dent\n001.png,no defect\n")
    return start


def added(table):
    """Each label beyond the first two, with how it was picked."""
    rows = list(Sheet(table).rows.values())[2:]
    return [(row["label"], row["picked"]) for row in rows if row["label"]]


def test_a_name_that_is_typed_during_a_save_gives_no_other_label(opened, begun, table):
    with opened(begun()) as tab:
        with tab.server.holding():
            tab.hurry("1", "1", "2", "s", "n", ["12 su"], "Enter")
        tab.wait()
        tab.hurry(["s21"])
        assert (added(table), tab.page.input_value("#name")) == ([("dent", "model")], "12 sus21")
        tab.hurry("Enter", "Enter")
        tab.wait()
        assert [label for label, _ in added(table)] == ["dent", "12 sus21"]


def test_enter_twice_or_a_double_click_accepts_one_screen(opened, begun, table):
    with opened(begun()) as tab:
        tab.press("Enter", "g")
        assert added(table) == [("dent", "guess")]
        tab.hurry("Enter", "Enter")
        # This one comes the moment that the next guesses appear, before anyone has seen them.
        tab.page.evaluate(
            """new MutationObserver((_, observer) => {
                observer.disconnect();
                const enter = new KeyboardEvent("keydown", { key: "Enter", bubbles: true });
                setTimeout(() => document.body.dispatchEvent(enter), 300);
            }).observe(document.getElementById("view"), { childList: true })"""
        )
        tab.wait()
        assert len(added(table)) == 25
        box = tab.page.locator("#view .primary").bounding_box()
        for count in (1, 2):  # Even the slowest double click counts once.
            tab.page.mouse.move(box["x"] + 9, box["y"] + 9)
            if count == 1 or "DGDN_FIREFOX" not in os.environ:
                tab.page.mouse.down(click_count=count)
                tab.page.mouse.up(click_count=count)
            else:  # Firefox counts the clicks itself.
                tab.page.locator("#view .primary").dispatch_event("click", {"detail": 2})
            tab.wait()
        assert added(table) == [("dent", "guess")] * 49


def test_corrections_in_the_grid_are_saved_at_once(opened, begun, table):
    with opened(desk := begun()) as tab:
        tab.press("g")
        cards = tab.cards()
        with tab.server.holding():
            tab.hurry("2", "ArrowRight", "1", "2", "ArrowRight", "s", "q")
        tab.wait()
        assert added(table) == [("no defect", "model")] * 2
        assert list(desk.labels())[2:] == cards[:2]
    with opened(begun()) as tab:
        tab.press("k")
        assert tab.cards() == cards[2:3]
        tab.press("u", "u")
        assert (desk.labels()[cards[1]], tab.cards()[0]) == ("dent", cards[2])


def test_part_of_a_name_gives_the_class_that_it_fits(opened, begun, table):
    with opened(begun()) as tab:
        tab.press("n", ["DEN"], "Enter", "n", ["defe"], "Enter", "n", ["defect"], "Enter")
        assert [label for label, _ in added(table)] == ["dent", "no defect"]
        tab.press("Shift+Enter", "n", ["de"], "Enter", "ArrowDown", "ArrowDown", "Enter")
        assert [label for label, _ in added(table)][2:] == ["defect", "no defect"]


def test_keys_stay_through_a_merge_a_rename_and_their_undoing(opened, begun, table):
    with opened(begun()) as tab:
        tab.press("n", ["oil"], "Enter", "r", "Tab", ["no defect"], "Enter", "1", "3")
        assert [label for label, _ in added(table)] == ["oil", "oil"]
        tab.press("u", "u", "r", "Tab", ["bump"], "Enter", "u")
        assert " ".join(tab.text("#classes").split()) == "1 dent 1 2 no defect 1 3 oil 1"


def test_a_refused_undo_says_so_until_it_is_passed_over(opened, begun, table):
    with opened(desk := begun()) as tab:
        tab.press("1")
        name = tab.text("#file")
        tab.press("1")
        Sheet(table).type(name, "oil").save()
        tab.press("u", "u")
        assert ("Nothing was undone" in tab.text("#message"), len(desk.labels())) == (True, 4)
        tab.page.click("#message button")
        tab.wait()
        tab.press("u")
        assert added(table) == [("oil", "model")]


def test_a_conflict_a_cut_table_and_a_stopped_program_are_shown(opened, begun, table):
    with opened(begun()) as tab:
        sheet, name = Sheet(table), tab.text("#file")
        tab.press("1", "2")
        sheet.type(name, "<b>oil</b>").save()
        tab.page.click("text=Choose between them")
        tab.wait()
        assert "Keep <b>oil</b>" in tab.text(".conflict")
        tab.page.click("text=Change to dent")
        tab.wait()
        assert added(table) == [("dent", "model"), ("no defect", "model")]
        table.write_text("file,label\n000.png,dent\n001.png,no de")
        tab.page.click("text=Put the rows back")
        tab.wait()
        assert list(Sheet(table).column().values()) == ["dent", "no defect"] * 2
        tab.server.stop()
        expect(tab.page.locator("#message")).to_contain_text("The program has stopped")


def test_labeled_images_are_found_and_cleared(opened, begun, table):
    table.write_text("file,label\n" + "".join(f"{n:03}.png,{'ab'[n % 2]}\n" for n in range(30)))
    with opened(desk := begun()) as tab:
        tab.press("l", "PageDown")
        assert len(tab.cards()) == 6
        tab.press("c", "/", ["01"], "Enter")
        assert tab.cards() == ["018.png", "016.png", "014.png", "012.png", "010.png"]
        tab.press("Delete", "r")
        assert ("018.png" in desk.labels(), len(desk.labels())) == (False, 29)
        tab.page.click("text=Remove the class")
        tab.wait()
        assert desk.ledger.classes() == {"b": 15}


def test_an_unreadable_image_is_passed_over(opened, begun, table, tmp_path):
    desk = begun()
    first, second, third = [n for n in sorted(desk.session.names) if n not in desk.session.drawn][
        2:5
    ]
    (tmp_path / "in" / first).write_bytes(b"")
    (tmp_path / "in" / third).unlink()
    with opened(desk) as tab:
        assert (tab.text("#file"), tab.page.is_visible("[data-action=heat]")) == (second, False)
        tab.press("g", "Enter", "k")
        assert (tab.cards(), len(added(table))) == ([first, third], 23)


def test_several_labels_and_a_second_tab(opened, start, table):
    with opened(start(multi_label=True)) as tab:
        tab.press("n", ["a"], "Enter", "n", ["b c"], "Enter", "n", ["d"], "Enter", "3")
        other = tabs.Tab(tab.page.context.browser, tab.page.url)
        assert (other.text("#file"), Sheet(table).column()) == (tab.text("#file"), {})
        tab.press("Enter")
        other.press("Enter")
        assert "meanwhile labeled 'a;b c'" in other.text("#message")
        other.close()
        tab.press("1", "Enter")
        assert list(Sheet(table).column().values()) == ["a;b c", "(none)"]


def test_forty_classes_fit_and_a_picture_can_be_moved(opened, begun, table, tmp_path):
    write_folder(tmp_path / "in", 80, (300, 100))
    table.write_text("file,label\n" + "".join(f"{n:03}.png,class {n}\n" for n in range(40)))
    with opened(begun()) as tab:
        expect(tab.page.locator("#classes button").nth(39)).to_be_in_viewport(ratio=1)
        tab.press("z", "z", "+")
        image = tab.page.locator("#large img")
        before = image.bounding_box()
        tab.page.mouse.move(600, 300)
        tab.page.mouse.down()
        tab.page.mouse.move(500, 250)
        tab.page.mouse.up()
        after = image.bounding_box()
        assert before["width"] > 3000
        assert (before["x"] - after["x"], before["y"] - after["y"]) == pytest.approx((100, 50))
        tab.press("Escape")
        tab.page.set_viewport_size({"width": 390, "height": 700})
        for view in "qglp":
            tab.press(view)
            assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390
            expect(tab.page.locator("#classes button").first).to_be_in_viewport()
