"""Units of quantities, and lengths of time."""

import re
from fractions import Fraction

from msgspec import Struct


class Unit(Struct, frozen=True):
    """`size` is in the quantity's base unit. Money in `cents` leaves its currency open."""

    quantity: str
    size: Fraction
    currency: str = ""

    def factor_to(self, other: "Unit") -> Fraction | None:
        """What to multiply by, or None where no constant does it."""
        if self.quantity != other.quantity:
            return None
        if self.currency and other.currency and self.currency != other.currency:
            return None
        # Bare `cents` fit only a currency that has a hundred of them.
        named = self.currency or other.currency
        if self.currency != other.currency and _MINOR_DIGITS[named] != 2:
            return None
        return self.size / other.size


_SCALES = {
    "time": {
        "ns nanosecond nano": "1e-9",
        "us µs microsecond micro": "1e-6",
        "ms millisecond milli": "1e-3",
        "s sec second": "1",
        "min minute": "60",
        "h hr hour": "3600",
        "d day": "86400",
        "w wk week": "604800",
    },
    "data": {
        "bit": "1/8",
        "B byte": "1",
        "kB KB kilobyte": "1e3",
        "MB megabyte": "1e6",
        "GB gigabyte": "1e9",
        "TB terabyte": "1e12",
        "kib kibibyte": str(2**10),
        "mib mebibyte": str(2**20),
        "gib gibibyte": str(2**30),
        "tib tebibyte": str(2**40),
    },
    "share": {
        "ratio fraction proportion 0-1": "1",
        "percent percentage pct % 0-100": "1e-2",
        "permille": "1e-3",
        "bp basis-point": "1e-4",
    },
    "mass": {
        "mg milligram": "1e-3",
        "g gram": "1",
        "kg kilogram": "1e3",
        "tonne": "1e6",
        "lb": "453.59237",
        "oz ounce": "28.349523125",
    },
    "length": {
        "mm millimeter millimetre": "1e-3",
        "cm centimeter centimetre": "1e-2",
        "m meter metre": "1",
        "km kilometer kilometre": "1e3",
        "in inch inches": "0.0254",
        "ft foot feet": "0.3048",
        "mi mile": "1609.344",
    },
    "volume": {"ml milliliter millilitre": "1e-3", "l liter litre": "1"},
}
_UNITS = {
    name: Unit(quantity, Fraction(size))
    for quantity, sizes in _SCALES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_MINOR_DIGITS = {
    code: digits
    for codes, digits in {
        "jpy krw vnd clp isk xaf xof pyg ugx": 0,
        "usd eur gbp chf cad aud nzd sgd hkd cny inr brl mxn zar sek nok dkk pln czk huf ron "
        "rub try ils aed sar thb myr idr php twd uah kzt ars cop pen egp ngn kes": 2,
        "bhd kwd omr jod tnd iqd lyd": 3,
    }.items()
    for code in codes.split()
}
_CURRENCY_WORDS = {"euro": "eur", "yen": "jpy", "pence": "gbp", "sterling": "gbp", "us": "usd"}
_DOLLARS = ("", "usd", "cad", "aud", "nzd", "sgd", "hkd", "twd")
_MONEY_SIZES = {"dollar": "1", "major": "1", "cent": "1e-2", "pence": "1e-2", "micro": "1e-6"}


def read_unit(value: object) -> Unit | None:
    """Read `ms`, `USD cents`, `eur_minor` or `{currency: USD, scale: major}`. None if unknown."""
    text = unit_text(value)
    joined = "-".join(re.split(r"[\s_]+", text))
    if unit := _UNITS.get(joined) or _UNITS.get(joined.lower()):
        return unit
    if len(joined) > 2 and (unit := _UNITS.get(joined.lower().removesuffix("s"))):
        return unit
    if share := re.fullmatch(
        r"(?i)(?:percent(?:age)?|ratio|fraction)[\W_]*0[\W_to]+(100|1)\W*", text
    ):
        return Unit("share", Fraction(1, int(share[1])))
    return _money(re.findall(r"[^\W_]+|[^\w\s(),:.\-]", text.lower()))


def unit_text(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(str(value[key]) for key in sorted(value, key=str))
    return " ".join(str(value).split())


def same_unit(one: object, other: object) -> bool:
    first, second = read_unit(one), read_unit(other)
    if first or second:
        return first == second
    spellings = {re.sub(r"[\s_-]+", " ", unit_text(unit)) for unit in (one, other)}
    # In a symbol, case is meaning: mW and MW.
    return len({s.casefold() if len(s) > 4 else s for s in spellings}) == 1


def _money(words: list[str]) -> Unit | None:
    words = [w if w in ("us", "ils", "ars", "kes") else w.removesuffix("s") for w in words]
    words = [word for word in words if word not in ("unit", "in", "of", "currency")]
    if not words or any(
        word not in (*_MINOR_DIGITS, *_CURRENCY_WORDS, *_MONEY_SIZES, "minor") for word in words
    ):
        return None
    currencies = {_CURRENCY_WORDS.get(word, word) for word in words} & _MINOR_DIGITS.keys()
    currency = min(currencies, default="")
    sizes = {Fraction(_MONEY_SIZES[word]) for word in words if word in _MONEY_SIZES}
    if "minor" in words:
        sizes.add(Fraction(1, 10 ** _MINOR_DIGITS.get(currency, 2)))
    if len(currencies) > 1 or len(sizes) > 1 or ("dollar" in words and currency not in _DOLLARS):
        return None
    if "dollar" in words and not currency:
        currency = "usd"
    return Unit("money", min(sizes, default=Fraction(1)), currency)
