import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from shiftproof._spelling import option, spelling_as_here, with_flags


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (("drop",), "drop=", "--drop"),
        (("skip_footer", 0), "skip_footer=0", "--skip-footer 0"),
        (("missing", "not known"), "missing='not known'", "--missing 'not known'"),
        (("match_case", True), "match_case=True", "--match-case"),
        (("header", False), "header=False", "--no-header"),
    ],
)
def test_an_option_is_spelled_as_the_caller_would_type_it(arguments, keyword, flag):
    assert with_flags(option, *arguments) == flag
    assert option(*arguments) == keyword


def test_the_spelling_travels_to_workers():
    sent = pickle.loads(pickle.dumps(with_flags(spelling_as_here, option)))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(sent, "drop").result() == "--drop"
        assert pool.submit(spelling_as_here(option), "drop").result() == "drop="
