"""Elementary functions of float32 arrays, made from those that numpy vectorises everywhere.

Without AVX-512, numpy's own `arcsinh`, `sinh`, `angle` and `power` take one number at a time, and
are three to ten times slower than these. Errors are absolute ones, of about 1e-5 or less.
"""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Complexes, Floats

# arctan(t) / t on [-1, 1], as a polynomial in t² (Abramowitz and Stegun, 4.4.47).
_ARCTAN = (0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660)
_LEAST = np.finfo(np.float32).tiny


def asinh(values: Floats) -> Floats:
    return np.asarray(np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values))


def sinh(values: Floats) -> Floats:
    grown = np.exp(values)
    return np.asarray((grown - 1 / grown) * 0.5)


def raised(values: Floats, exponent: float) -> Floats:
    """Of positive values. A whole exponent from 1 up also takes 0, and is done by squaring."""
    if exponent < 1 or exponent % 1:
        return np.asarray(np.exp(np.log(values) * exponent))
    if exponent == 1:
        return values
    root = raised(np.square(values), exponent // 2)
    return root * values if exponent % 2 else root


def angle(values: Complexes) -> Floats:
    """From -π to π."""
    real, imaginary = values.real.copy(), values.imag.copy()
    across, up = np.abs(real) + _LEAST, np.abs(imaginary)
    tangent = (across - up) / (across + up)  # Of the angle from the quadrant's diagonal.
    square = tangent * tangent
    result = _ARCTAN[0] * square
    for coefficient in _ARCTAN[1:-1]:
        result += coefficient
        result *= square
    result += _ARCTAN[-1]
    result *= tangent
    result += np.pi / 4
    return np.asarray(np.copysign(np.pi / 2 - np.copysign(result, real), imaginary))
