import pytest

from dalas_dsp.ahead import computed_ahead
from dalas_dsp.signals import spans


@pytest.mark.parametrize("threads", [1, 2])
def test_results_come_in_order_and_only_a_few_are_made_early(threads):
    asked = []
    wanted = (asked.append(span) or span for span in spans(0, 20, 2))
    for index, result in enumerate(computed_ahead(range, wanted, threads)):
        assert result == range(2 * index, 2 * index + 2)
        assert len(asked) <= index + 1 + threads
    assert index == 9


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(computed_ahead(divmod, [(1, 1), (1, 0), (1, 1)]))
