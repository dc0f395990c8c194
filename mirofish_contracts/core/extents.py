"""Describes a violation's extent. Baselines store the names of its cases, so those stay."""

import re

# A case's name, and its phrase. `{}` stands for the size.
_PHRASES = (
    (r"(above|below) the range by", r"{} \1 the range"),
    (r"off by, (.*)", r"off by {}, \1"),
    (r"agents lost of (\d+)", r"{} of \1 agents lost"),
    (r"rounds beyond (\d+)", r"{} more than the cap of \1 rounds"),
    (r"(hours|tokens a turn)", r"{} \1"),
    (r"with (\d+) residents", r"{} of \1 agents affected"),
    (r"(`.*`)", r"for the field \1"),
    (r"([A-Z]+ /.*)", r"in the answer to \1"),
    (r"((?:while|in) .*)", r"\1"),
)
# A case such as "refused (1) or crashed (2)", whose size selects one of its grades.
_GRADE = re.compile(r"(?:^|(?<= or ))(.+?) \((\d)\)(?: or |$)")


def describe_extent(case: str, size: float) -> str:
    """Returns a phrase that can follow "now", "also" or "was", such as "3 above the range"."""
    for grade, number in _GRADE.findall(case):
        if int(number) == size:
            return f"shown {grade}" if grade.startswith("as ") else str(grade)
    for name, phrase in _PHRASES:
        if found := re.fullmatch(name, case):
            return found.expand(phrase.replace("{}", f"{size:g}"))
    return f"{case}: {size:g}"
