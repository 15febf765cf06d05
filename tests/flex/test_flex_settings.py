from dataclasses import asdict

import pytest

from gravibert.errors import InputError
from gravibert.flex.settings import Settings, updated
from gravibert.storage.folder import flatten

CHECKED = {name: value for name, value in flatten(asdict(Settings())).items() if not isinstance(value, bool)}


@pytest.mark.parametrize("name", CHECKED)
def test_every_bad_value_is_refused_by_name(name):
    changes = "unheard-of" if isinstance(CHECKED[name], str) else -1
    for key in reversed(name.split(".")):
        changes = {key: changes}
    with pytest.raises(InputError, match=f"flex.{name} must be"):
        updated(Settings(), changes)


def test_the_guard_the_refinement_and_the_penalty_can_be_turned_off():
    settings = updated(Settings(), {"scouts": 0, "refine_stages": 0, "training": {"l1": 0}})
    assert settings.scouts == settings.refine_stages == settings.training.l1 == 0
