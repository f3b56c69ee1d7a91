"""BLAS on one thread, for code whose matrices are too small to share."""

import functools
from collections.abc import Callable

from threadpoolctl import ThreadpoolController

_get_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


def run_on_one_thread[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with _get_controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return call
