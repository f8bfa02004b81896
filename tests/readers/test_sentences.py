import itertools

import pytest
import reactivex as rx
from hypothesis import given
from hypothesis import strategies as st

import golato_rx as gx


def split(pieces):
    found = []
    rx.from_iterable(pieces).pipe(gx.sentences()).subscribe(found.append)
    return found


@pytest.mark.parametrize(
    "marked",
    [
        "One. |Two! |Three? |Four",
        "hello there. |how are you?  |fine.\n\n",
        "Dr. Berg met Mrs. J. K. Lund at 9 a.m. on Monday. |It was 3.5 km, e.g. Oslo to Ski. |So am I. |Good.",
        "We left at 5 p.m. |Then came tea, cake etc. and No. 7 of the U.S. Army. |No. |Never.",
        'She said "Stop." |He went on. |"Why?" she asked. |(Nobody knew.) |**Really.** |Yes.',
        "Well... maybe. |Wait... |What?! |See example.com/a.b?c=1 now.",
        "# Plan\n|1. Pack a coat.\n|2. Leave\n|- early\n\n|then sleep",
        "A line that was\nwrapped. |It costs 5. |Then 6.",
        "你好。|今天好吗？！|「はい。」|そう「いい。」と言った。",  # noqa: RUF001
        "यह पहला है। |यह दूसरा है। |هل أنت بخير؟ |نعم",
        "  \n\n Leading space. |Next",
    ],
)
def test_sentences_are_found_however_the_text_is_cut(marked):
    text = marked.replace("|", "")
    assert split([text]) == split(text) == marked.split("|")


@given(st.lists(st.text(' \n.!"aD1r。」', max_size=12) | st.sampled_from(["x" * 90, " " * 90])))
def test_they_join_to_the_input_and_do_not_depend_on_the_pieces(pieces):
    found = split(pieces)
    assert "".join(found) == "".join(pieces)
    assert found == split(["".join(pieces)])
    assert all(found)


def test_a_sentence_is_emitted_once_the_next_begins_and_an_error_drops_the_unfinished_one():
    pieces, seen = rx.Subject(), []
    pieces.pipe(gx.sentences()).subscribe(seen.append, seen.append)
    pieces.on_next("One.")
    assert seen == []
    pieces.on_next(" Tw")
    assert seen == ["One. "]
    pieces.on_error(error := KeyError())
    assert seen == ["One. ", error]


def test_each_subscription_starts_afresh_and_disposal_reaches_the_source():
    first_two = rx.from_iterable(itertools.repeat("Go on. ")).pipe(gx.sentences()).take(2).to_list()
    assert first_two.run() == first_two.run() == ["Go on. "] * 2
