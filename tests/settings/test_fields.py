from typing import get_args

import pytest

from mi_dask import InputError, SrSettings
from mi_dask.metric.solve import SCALINGS
from mi_dask.settings.common import Scaling


@pytest.mark.parametrize(
    "typed", ["5e6", "5000000", "5M", "5m", "5,000,000", "5_000_000", " 5000k", 5e6]
)
def test_counts(typed):
    assert SrSettings(patches=typed).patches == 5_000_000


@pytest.mark.parametrize(
    "typed", ["", "many", "1.5", "5,00", "nan", "inf", "1e999999999", "-5", True]
)
def test_other_text_is_no_count(typed):
    with pytest.raises(InputError, match="--patches"):
        SrSettings(patches=typed)


def test_lists_of_methods():
    assert SrSettings(method=["JOR, bicubic,", "jor"]).method == ("jor", "bicubic")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"method": "jor_mi"}, "Did you mean 'jor-mi'"),
        ({"method": ","}, "--method"),
        ({"pathces": 5}, "Did you mean 'patches'"),
        ({"scale": 5}, "--scale: it must be less than or equal to 4, not 5"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "only one of"),
        ({"out": ""}, "empty"),
    ],
)
def test_mistakes_are_named(values, message):
    with pytest.raises(InputError, match=message):
        SrSettings(**values)


def test_the_options_offer_what_the_methods_have():
    assert set(get_args(Scaling)) == {*SCALINGS, "auto"}
