import functools
from fnmatch import fnmatchcase

import pytest

import layerkit
from layerkit._common.advice import LACKING_ATTRIBUTES
from layerkit.legacy.lookup import keras_names
from tests.keras_api import absent, record, signatures
from tests.keras_api.differences import DIFFERENCES
from tests.keras_api.signatures import find, parameters
from tests.support import require


def test_the_list_of_names_is_keras_own():
    assert record.NAMES_FILE.read_text() == record.names_text(), "run python -m tests.keras_api.record"


def test_the_page_is_up_to_date():
    assert absent.FILE.read_text("utf-8") == absent.page_text(), "run python -m tests.keras_api.absent"


def test_signatures_differ_only_as_listed():
    keras = require("keras")
    found = {
        (path, difference)
        for path in signatures.shared_paths() + signatures.shared_methods(keras)
        for difference in signatures.differences(parameters(find(layerkit, path)), parameters(find(keras, path)))
    }
    listed, stale = set(), []
    for patterns, names, _ in DIFFERENCES:
        paths = {path for path, _ in found if any(fnmatchcase(path, pattern) for pattern in patterns.split())}
        for name in names.split():
            listed |= (matches := {(path, name) for path in paths} & found)
            stale += [] if matches else [(patterns, name)]
    unlisted = sorted(found - listed)
    assert not unlisted + stale, f"bring tests/keras_api/differences.py up to date: add {unlisted}, drop {stale}"


def test_the_comparison_sees_each_kind_of_difference():
    ours, theirs = parameters(lambda b, a=1, c=(2, 2), e=0: None), parameters(lambda a=3, b=0, c=2, d=0: None)
    assert set(signatures.differences(ours, theirs)) == {"-d", "+e", "a=", "b=", "a@", "b@"}


@pytest.mark.parametrize("module", list(keras_names()))
def test_each_name_is_there_or_says_that_it_is_not(module):
    for name in keras_names()[module]:
        path = f"{module}.{name}".lstrip(".")
        if not signatures.is_there(module, name) and path != "legacy":  # layerkit.legacy is another thing than Keras's
            with pytest.raises(AttributeError, match=r"coming-from-keras\.md|from an old Keras"):
                functools.reduce(getattr, path.split("."), layerkit)


def test_the_methods_said_to_be_lacking_are_keras_own():
    assert all(find(require("keras"), path) is not None for path in LACKING_ATTRIBUTES)


def test_the_methods_said_to_be_lacking_are_not_there():
    assert [path for path in LACKING_ATTRIBUTES if find(layerkit, path) is not None] == []
