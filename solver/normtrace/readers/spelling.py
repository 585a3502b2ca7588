"""How people spell numbers, dates and names. The patterns suit both `re` and Arrow's RE2."""

import re
import unicodedata
from collections.abc import Sequence


def _number(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"[+-]?(?:{digits}(?:e[+-]?[0-9]+)?|inf|infinity)"


NUMBER = {"point": _number(".", ","), "comma": _number(",", ".")}
_UNDECODED = "\ufffd"
CURRENCY = "[$€£¥₹]"
ACCOUNTING_ZERO = rf"^ *(?:{CURRENCY} *[-–]|[-–] *{CURRENCY}) *$"

# Wider than what can be read: a column of "5 ms" must be reported, not passed over for another.
NUMBER_LIKE = (
    rf"\(?[-+−–]?(?:[a-z]{{0,2}}{CURRENCY}|usd|eur|gbp|chf|jpy|[<>~≈'{_UNDECODED}])? ?\(?"
    rf"(?:{_number('.', ',' + _UNDECODED)}|{_number(',', '.' + _UNDECODED)}|∞)"
    rf"(?: ?(?:[%{_UNDECODED}]|{CURRENCY}|[a-z]{{1,3}}))?[)-]?"
    rf"|{ACCOUNTING_ZERO}|nan|true|false"
)
MISSING = (
    r"[-–—?.]+|n/?a|n\.a\.|nat|null|none|nil|<na>|#[a-z/0]+[!?]|#n/a|##+"
    "|missing|undefined|unknown|failed|diverged|timeout"
)
DATE = r"[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[a-z]{3})[-/. ][0-9]{1,4}(?:[t ].*)?|[0-9]{4}-[0-9]{2}"
COMMENT = r"#+ .*|#|```\w*"
NOTE = r"(?:sources?|notes?|quelle|generated|exported|created)(?: [a-z]+)?:.*|(?:copyright|©) .*"

MEASURE = "loss|losses|returns?|rewards?|costs?|values?|scores?|nll|pnl"
_INDEX = (
    r"#|i|idx|index|row|rowid|no\.?|nr\.?|unnamed:0|level0|indexlevel[0-9]+|name|label|ticker"
    "|symbol|date|datum|datetime|timestamp|t|year|month|week|day|period|step|epoch|iter|iteration"
    "|sample|example|trial|run|draw|model|obs|observation|scenario|seed"
)
_WEIGHT = "weights?|wt|wgt|probs?|proba|probability|probabilities|gewicht|poids|peso"
_LOG_WEIGHT = "(?:log|ln)(?:importance|sample|prior)?(?:weights?|w)|lw"
_REFERENCE_WEIGHT = (
    "weights|(?:sample|sampling|importance|prior|reference|survey|[afp])weights?"
    "|norm(?:ali[sz]ed)?weights?|weights?(?:norm(?:ali[sz]ed)?|raw)"
)
_LONGEST_CELL = 400
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?")


def fold(text: str) -> str:
    """Text without the differences that a reader would not notice."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def fold_name(name: str) -> str:
    """`Test Loss`, `test_loss` and `testLoss` are one name."""
    return re.sub(r"[\s_-]+", "", fold(name))


def fits(pattern: str, cell: str) -> bool:
    return len(cell.strip()) <= _LONGEST_CELL and bool(re.fullmatch(pattern, fold(cell)))


def looks_numeric(cell: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    # "info" is a word and "2,b" is two fields: neither is a number with a unit.
    return fits(NUMBER_LIKE, cell) and not re.search("inf(?!inity)[a-z]|, ?[a-z]", cell.lower())


def looks_missing(cell: str) -> bool:
    return not cell.strip() or fits(MISSING, cell)


def ends_in(words: str, name: str) -> bool:
    """Whether the name's last word is one of these, not counting a unit in brackets."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_|\s\(.*\)$", " ", name[-_LONGEST_CELL:])
    return bool(re.search(rf"(?:^|\W)(?:{words})\W*$", fold(spaced)))


def names_index(name: str) -> bool:
    return fits(_INDEX, fold_name(name)) or ends_in("id|date|step", name)


def names_weight(name: str) -> bool:
    """Whether it could be a weight or a probability."""
    alone = f"(?:log|ln)?(?:{_WEIGHT}|w|p|q|prior|importance|mass)|logratios?"
    return ends_in(_WEIGHT, name) or fits(alone, fold_name(name)) or names_reference_weight(name)


def names_reference_weight(name: str) -> bool:
    """Whether it can be nothing else. A bare `weight` could be that of a parcel."""
    return fits(f"{_REFERENCE_WEIGHT}|{_LOG_WEIGHT}", fold_name(name))


def names_logarithm(name: str) -> bool:
    return fits("(?:log|ln).*|lw", name)


def names_loss(name: str) -> bool:
    return fits("loss|losses", name)


def positions_of(wanted: str, names: Sequence[str]) -> list[int]:
    """Those that go by this name; or else by it in any case and spacing; or at this position."""
    for folded in (str.strip, fold_name):
        if found := [i for i, name in enumerate(names) if folded(name) == folded(wanted)]:
            return found
    return [i for i in range(len(names)) if str(i + 1) == wanted.strip()]
