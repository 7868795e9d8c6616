"""Which files belong to different patients or visits, judging by their names."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath

from monai_fbw.data.file_name_words import (
    BIOMETRY_WORDS,
    COUNTER_WORDS,
    DESCRIPTIVE_WORDS,
    NAME_LIKE_WORDS,
    PLANE_WORDS,
)
from monai_fbw.io.study import parse_fetus_label

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_SEPARATOR = r"[-_. ]"
#: A date with a four-digit year, and the time of day that may follow it.
_DATE = re.compile(
    rf"(?<!\d)(?P<date>{_YEAR}{_MONTH}{_DAY}|{_DAY}{_DAY}{_YEAR}(?!\d)"
    rf"|{_YEAR}(?P<first>{_SEPARATOR})\d\d?(?P=first)\d\d?(?!\d)"
    rf"|\d\d?(?P<second>{_SEPARATOR})\d\d?(?P=second){_YEAR}(?!\d)"
    rf"|\d\d?{_SEPARATOR}?{_MONTH_NAME}{_SEPARATOR}?{_YEAR}|{_MONTH_NAME}{_SEPARATOR}?\d\d?,?{_SEPARATOR}{_YEAR})"
    rf"(?P<time>(?:t|{_SEPARATOR})?(?:[01]\d|2[0-3])[0-5]\d(?:[0-5]\d(?:\d{{3}})?)?(?!\d))?"
)
_CLOCK_TIME = re.compile(r"(?<![^\W_])\d\d?([-_.])\d\d\1\d\d(?: ?[ap]m)?(?: ?\(\d+\))?$")
_WEEKS = re.compile(
    r"(?<![^\W_])(?:(?:week|wk|ga)[\W_]?(?=[1-4]\d)|(?=[1-4]\d(?:w|\+\d)))(\d\d)(?:w|wks?|weeks)?(?:\+?\dd?)?(?![^\W_])"
)
#: A number or letter after a word such as `patient`. After the shorter words it may count images, unless more follows.
_LABEL = re.compile(
    r"(?<![a-z])(?:(?:patient(?:in|e)?|paciente|participant|mother|subject|sub|case|mrn)"
    r"[\W_]{0,2}(\d+|(?<![a-z])[a-z](?![a-z]))"
    r"|(?:p|pt|pat|id|exam|study|visit)[\W_]{0,2}(\d+)(?=[\W_]+[^\W_]))"
)
#: A patient's number or a date with a two-digit year, if several files share it. Otherwise it counts images.
_NUMBER = re.compile(r"(?<![\d.])\d\d([-.])\d\d\1\d\d(?![\d.])|^\d{3,}|\d{5,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
#: A hash or a scanner's serial code: letters and digits that alternate repeatedly.
_GENERATED_CODE = re.compile(r"(?<![^\W_])(?:(?=[a-z]*\d)[0-9a-f]{8,}|[a-z]*(?:\d+[a-z]{1,2}){3,}\d*)(?![^\W_])")
_WORD = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")
#: Before a counter, these letters are a sweep's direction or a file's version.
_DIRECTION_LETTERS = frozenset("lrmcvh")
_LABEL_WORDS = frozenset({"p", "pt", "id", "exam", "study", "visit"})


@dataclass(frozen=True)
class _NameParts:
    words: frozenset[str]
    labels: tuple[str, ...]
    dates: tuple[str, ...]
    number: str | None


def split_by_file_names(paths: Sequence[PurePath]) -> list[list[int]]:
    """Group files whose names agree in every patient name, patient number and date. No file is read.

    A name is any word that does not describe an image. One part of the names splits the files only if it takes two or
    more values; the files that lack it are then a group of their own. Twins' labels do not split. The name of a
    directory counts if it holds several of the files. Sets of names that repeat the same planes or counters are split
    by whatever else differs, as in `01_head`, `01_femur`, `02_head`, `02_femur`.

    Returns:
        The indices in `paths` of each group, in order of first appearance.
    """
    file_counts = Counter(path.parent for path in paths)
    shared_parents = {parent for parent, count in file_counts.items() if count > 1}
    parts = [_parse_name(path) for path in paths]
    common_words = frozenset.intersection(*(part.words for part in parts)) if parts else frozenset()
    columns: list[Sequence[Hashable]] = [
        [part.words - common_words for part in parts],
        [part.labels for part in parts],
        [part.dates for part in parts],
        _select_shared_numbers(paths, parts),
        [_parse_directory_name(path.parent) if path.parent in shared_parents else None for path in paths],
    ]
    columns = [column for column in columns if len(set(filter(None, column))) > 1]
    columns.append(_select_set_keys(paths))
    groups = defaultdict(list)
    for index in range(len(paths)):
        groups[tuple(column[index] or None for column in columns)].append(index)
    return list(groups.values())


def remove_fetus_label(name: str) -> str:
    """Return the tokens of `name` in lower case, without the letter or number of a label such as `Twin A`."""
    tokens = re.findall(r"[^\W_]+", name.lower())
    return " ".join(
        token[:-1] if parse_fetus_label(token) else token
        for previous, token in pairwise(["", *tokens])
        if len(token) > 2 or parse_fetus_label(previous) or not parse_fetus_label(f"{previous} {token}")
    )


def _parse_name(path: PurePath) -> _NameParts:
    text = _normalize_text(path.stem)
    # ACOUSLIC-AI stores each exam as one MHA file, named by a UUID.
    uuids = _UUID.findall(text) if path.suffix.lower() == ".mha" else []
    text = _UUID.sub(" ", text)
    dates = (*(re.sub(r"[\W_]", "", match["date"]) for match in _DATE.finditer(text)), *_WEEKS.findall(text))
    text = _WEEKS.sub(" ", _DATE.sub(" ", text))
    text = _CLOCK_TIME.sub(" ", text) if dates else text  # without a date, it may be one with a two-digit year
    labels = tuple("".join(groups).lstrip("0") or "0" for groups in _LABEL.findall(text))
    number = _NUMBER.search(text)
    words = _WORD.findall(remove_fetus_label(_GENERATED_CODE.sub(" ", text)))
    names = frozenset(word for word in words if not _is_descriptive(word) and (len(word) > 1 or not word.isascii()))
    return _NameParts(names, (*uuids, *labels), dates, number[0] if number else None)


def _is_descriptive(word: str) -> bool:
    return word in DESCRIPTIVE_WORDS or (
        len(word) > 7
        and any(word[:index] in BIOMETRY_WORDS and word[index:] in BIOMETRY_WORDS for index in range(3, len(word) - 2))
    )


def _parse_set_member(path: PurePath) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the tokens that identify a file's set, and those that identify it in that set: its plane and counter."""
    text = _DATE.sub(r" 0 \g<time> ", _CLOCK_TIME.sub(" ", _UUID.sub(" ", _normalize_text(path.stem))))
    tokens = _TOKEN.findall(remove_fetus_label(re.sub(r"(?<=\d)[\W_]?of[\W_]?\d+", "", text)))
    member = [token for token in tokens if token in PLANE_WORDS]
    *_, previous, last = "", "", *tokens
    is_code = member and previous.isalpha() and not (_is_descriptive(previous) or previous in _DIRECTION_LETTERS)
    if last.isdecimal() and not (is_code or previous in _LABEL_WORDS):  # unlike in `head_S01` or `visit2`, it counts
        member.append(tokens.pop().lstrip("0"))
        if previous in _DIRECTION_LETTERS:
            tokens.pop()
    key = [
        token
        for previous, token in pairwise(["", *tokens])
        if (
            previous not in COUNTER_WORDS
            if token.isdecimal()
            else token in NAME_LIKE_WORDS or not _is_descriptive(token)
        )
    ]
    return tuple(key), tuple(member)


def _select_set_keys(paths: Sequence[PurePath]) -> list[Hashable]:
    """Return each file's set if most files are in a set of several and have a counterpart in another, else Nones."""
    pairs = [_parse_set_member(path) for path in paths]
    distinct_pairs = {(key, member) for key, member in pairs if member}
    key_counts, member_counts = (Counter(pair[index] for pair in distinct_pairs) for index in (0, 1))
    repeated_count = sum(key_counts[key] > 1 and member_counts[member] > 1 for key, member in pairs)
    return [key if repeated_count > len(paths) / 2 else None for key, _ in pairs]


def _parse_directory_name(directory: PurePath) -> Hashable:
    """Return the directory without a twin's label, or its parent if it is named for a plane or the like."""
    text = remove_fetus_label(_normalize_text(directory.name))
    return directory.parent if set(text.split()) <= DESCRIPTIVE_WORDS else directory.parent / text


def _normalize_text(text: str) -> str:
    """Return `text` in lower case without accents, and with a space at each step from lower to upper case."""
    decomposed = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    composed = unicodedata.normalize("NFC", decomposed).replace("WhatsApp", "whatsapp")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", composed).casefold()


def _select_shared_numbers(paths: Sequence[PurePath], parts: Sequence[_NameParts]) -> list[str | None]:
    """Return each file's number if most of the numbered files share theirs with another name, else Nones."""
    numbers = [part.number for part in parts]
    numbers_by_stem = {path.stem: number for path, number in zip(paths, numbers, strict=True) if number}
    shared_count = sum(count for count in Counter(numbers_by_stem.values()).values() if count > 1)
    return numbers if shared_count > len(numbers_by_stem) / 2 else [None] * len(paths)
