"""How people spell numbers, dates and column names. The patterns suit both `re` and Arrow's RE2."""

import re
import unicodedata

DECIMALS = ("point", "comma")


def _number(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"[+-]?(?:{digits}(?:e[+-]?[0-9]+)?|inf|infinity)"


NUMBER = {"point": _number(".", ","), "comma": _number(",", ".")}
CURRENCY = "[$€£¥₹]"
ACCOUNTING_ZERO = rf"^ *(?:{CURRENCY} *[-–]|[-–] *{CURRENCY}) *$"

# Wider than what can be read: a column of "5 ms" must be reported, not passed over for another.
_NUMBER_LIKE = re.compile(
    rf"\(?[+-]?(?:[a-z]{{0,2}}{CURRENCY}|usd|eur|gbp|chf|jpy|[<>~≈])? ?\(?"
    rf"(?:{NUMBER['point']}|{NUMBER['comma']}|nan|∞)"
    rf"(?: ?(?:%|{CURRENCY})| ?[a-z]{{1,3}})?[)-]?"
    rf"|{ACCOUNTING_ZERO}"
)
_MISSING = re.compile(r"|[-–—?.]+|n/?a|n\.a\.|null|none|nil|missing|<na>|#[a-z/0]+[!?]?")
_DATE = re.compile(r"[0-9]{1,4}([-/. ])(?:[0-9]{1,2}|[a-z]{3})\1[0-9]{1,4}(?:[t ].*)?")
_DECIMAL = r"[+-]?[0-9]+[.e][0-9e+-]+"
_WRAPPED = re.compile(
    rf"[a-z][\w./]*(?: ?[=:] ?{_DECIMAL},?|\(\[?{_DECIMAL}.*)"
    rf"|\[+{_DECIMAL}[^)]*"
    rf"|\[?\{{.*: ?\[?{_DECIMAL}.*"
)
_LONGEST_NUMBER = 400


def fold(text: str) -> str:
    """Text without the differences that a reader would not notice."""
    return unicodedata.normalize("NFKC", text).strip().casefold().replace("−", "-")


def fold_name(name: str) -> str:
    """`Test Loss`, `test_loss` and `testLoss` are one name."""
    return re.sub(r"[\s_-]+", "", fold(name))


def has_name(names: list[str], folded: set[str]) -> bool:
    return not folded.isdisjoint(map(fold_name, names))


def looks_numeric(cell: str) -> bool:
    if len(cell.strip()) > _LONGEST_NUMBER:
        return False
    text = fold(cell)
    # "info" and "nancy" are words, not an infinity or a NaN with a unit.
    return bool(_NUMBER_LIKE.fullmatch(text)) and not re.search(r"(inf(?!inity)|nan)[a-z]", text)


def wraps_number(cell: str) -> bool:
    return bool(_WRAPPED.fullmatch(fold(cell[:_LONGEST_NUMBER])))


def looks_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(fold(cell)))


def looks_like_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(fold(cell)))


def _last_word_in(words: str, name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)
    return bool(re.search(rf"(?:^|\W)(?:{words})\W*$", fold(spaced)))


def names_identifier(name: str) -> bool:
    """Whether whole numbers under this name only tell the rows apart."""
    labels = r"#|i|idx|index|row|no\.?|nr\.?|unnamed:0|level0|indexlevel[0-9]+|rowid"
    return bool(re.fullmatch(labels, fold_name(name))) or _last_word_in("id", name)


def names_sequence(name: str) -> bool:
    """Whether sorted numbers under this name only say when or in what order the rows came."""
    words = (
        "date|datum|datetime|timestamp|year|month|week|day|period|step|epoch|iter|iteration"
        "|sample|example|trial|run|draw|model|obs|observation|scenario|seed"
    )
    return fold_name(name) in (*words.split("|"), "t", "time") or _last_word_in("date", name)


def names_labels(name: str) -> bool:
    words = ("name", "label", "ticker", "symbol", "country", "region", "stock", "asset")
    return fold_name(name) in words or names_identifier(name) or names_sequence(name)


def names_measure(name: str) -> bool:
    return _last_word_in("(?:loss|losse|return|reward|cost|value|score|weight|nll|pnl)s?", name)


def names_loss(name: str) -> bool:
    return _last_word_in("loss|losses", name)
