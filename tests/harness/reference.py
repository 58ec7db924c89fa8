"""Test data, and the arithmetic that a reduction must follow bit for bit, in plain NumPy."""

import functools
import zlib

import ml_dtypes
import numpy as np

NARROW = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
FLOATS = ("float32", "float64", *NARROW)
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
PARTS = {"complex64": "float32", "complex128": "float64"}
DTYPES = (*FLOATS, *INTEGERS, "bool", *PARTS)
OPS = ("sum", "prod", "min", "max", "avg", "premul_sum", "and", "or", "xor")

# A prime, so that data which lands a whole number of chunks away cannot look right.
PERIOD = 65537

_COMBINE = {
    "prod": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": lambda a, b: np.where((a == a) & ~(a <= b), b, a),
    "max": lambda a, b: np.where((a == a) & ~(a >= b), b, a),
}


def defined_ops(dtype):
    if dtype in FLOATS:
        return ("sum", "prod", "min", "max", "avg", "premul_sum")
    if dtype in PARTS:
        return ("sum", "avg", "premul_sum")
    undefined = ("avg", "premul_sum") if dtype == "bool" else ()
    return tuple(op for op in OPS if op not in undefined)


def scale_of(rank, dtype):
    """Differs by rank. For floats it is exact in no binary type."""
    return (-1) ** rank * (3 + 100 * rank if dtype in INTEGERS else 0.7 + rank / 3)


@functools.cache
def _table(dtype, awkward):
    random = np.random.default_rng(zlib.crc32(dtype.encode()))
    if dtype == "bool":
        return random.random(PERIOD) < 0.5
    if dtype in PARTS:
        parts = _table(PARTS[dtype], awkward)
        return np.stack([parts, random.permutation(parts)], axis=1).view(dtype).ravel()
    bits = np.frombuffer(random.bytes(PERIOD * np.dtype(dtype).itemsize), dtype)
    if dtype in INTEGERS:
        plain, limits = bits, np.iinfo(dtype)
        edges = np.array([0, 1, 2, limits.max, limits.max - 1, limits.min, ~limits.max], object)
        edges = np.array([edge for edge in edges if edge >= limits.min], dtype)
    else:
        plain, limits = random.standard_normal(PERIOD).astype(dtype), ml_dtypes.finfo(dtype)
        edges = [0, 1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
        edges = np.array([sign * float(edge) for edge in edges for sign in (1, -1)]).astype(dtype)
    if not awkward:
        return plain
    choices = np.stack([plain, bits, random.choice(edges, PERIOD)])
    return choices[random.integers(3, size=PERIOD), np.arange(PERIOD)]


def values(dtype, count, seed, awkward=False, first=0):
    """Return the same array in any process: `count` values of a sequence, from its `first`.

    Awkward values include arbitrary bits, ±0, infinities, NaNs, denormals and the type's limits.
    """
    table = _table(dtype, awkward)
    start = (zlib.crc32(repr(seed).encode()) + first) % PERIOD
    if start + count <= PERIOD:
        return table[start : start + count].copy()
    return np.resize(np.roll(table, -start), count)


# The host of each rank of the running test, as a letter, if there are several.
HOSTS = []


def reduce(sources, op="sum", hosts=None):
    """Fold one array per rank: each host's in rank order, and then the hosts' results."""
    hosts = (HOSTS if hosts is None else hosts)[: len(sources)]
    scales = [scale_of(rank, sources[0].dtype.name) for rank in range(len(sources))]
    if len(set(hosts)) < 2 or (op == "avg" and sources[0].dtype.name in INTEGERS):
        return _fold(sources, op, scales)
    members = [[r for r, host in enumerate(hosts) if host == name] for name in dict.fromkeys(hosts)]
    partials = [_fold([sources[r] for r in on], op, [scales[r] for r in on]) for on in members]
    weights = [len(on) / len(sources) for on in members]
    if op == "avg" and len(set(weights)) > 1:
        return _fold(partials, "premul_sum", weights)
    return _fold(partials, "sum" if op == "premul_sum" else op, weights)


def _fold(sources, op, scales):
    dtype = sources[0].dtype.name
    if len(sources) == 1 and op != "premul_sum":
        return sources[0]
    if dtype in PARTS:
        return _fold([source.view(PARTS[dtype]) for source in sources], op, scales).view(dtype)
    with np.errstate(all="ignore"):
        if dtype in NARROW:
            return _narrow(_fold([x.astype(np.float32) for x in sources], op, scales), dtype)
        if op == "premul_sum":
            factors = np.array(scales).astype(dtype)
            sources = [x * factor for x, factor in zip(sources, factors, strict=True)]
        total = functools.reduce(_COMBINE.get(op, np.add), sources)
        return _divide(total, len(sources)) if op == "avg" else total


def _divide(total, count):
    divisor = total.dtype.type(count)
    if total.dtype.kind == "f":
        return total / divisor
    return (total - np.fmod(total, divisor)) // divisor


def _narrow(total, dtype):
    if dtype.startswith("float8"):
        most = float(ml_dtypes.finfo(dtype).max)
        stays = np.isinf(total) & (dtype == "float8_e5m2")
        total = np.where(stays, total, np.clip(total, -most, most))
    return total.astype(dtype)


def differences(got, expected, any_nan=False):
    """Return the indices at which the bits differ. With `any_nan`, all NaNs count as one."""
    if parts := PARTS.get(got.dtype.name):
        return differences(got.view(parts), expected.view(parts), any_nan) // 2
    bits = f"u{got.itemsize}"
    wrong = np.flatnonzero(got.view(bits) != expected.view(bits))
    if any_nan and got.dtype.name in FLOATS:
        with np.errstate(all="ignore"):
            wrong = wrong[~(np.isnan(got[wrong]) & np.isnan(expected[wrong]))]
    return wrong


def assert_same(got, expected, what="the result", any_nan=False):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    wrong = differences(got, expected, any_nan)
    assert not wrong.size, (
        f"{what}: {wrong.size} of {got.size} values are wrong, the last at {wrong[-1]}; "
        f"{wrong[:6]} hold {got[wrong[:6]]} in place of {expected[wrong[:6]]}"
    )
