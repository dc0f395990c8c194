"""Decides whether a new value in an answer is about the failure that the scenario caused.

A quote of the error, a count of what was lost or a flag shows that in any language. Keywords are a
further hint, in the languages that forks are known to use. A value with neither is undecided.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from mirofish_contracts.core.history import Act, History


def _any_of(*lines: str) -> re.Pattern[str]:
    """Matches any of the space-separated patterns. One in ASCII must begin a word."""
    patterns = (rf"\b{p}" if p.isascii() else p for p in " ".join(lines).split())
    return re.compile("|".join(patterns))


# A result that is worse than it should be.
_DEGRADED = _any_of(
    r"f[ae]ll\w*.?back degrad templat rule.?based placeholder partial incomplet truncat outage",
    "降级 回退 兜底 模板 规则生成 截断 不完整 шаблон резервн деградир неполн обрез",
    "ersatz vorlage unvollst gekürzt dégrad secours tronqu plantilla respaldo",
    "フォールバック テンプレート 폴백 템플릿",
)
# Something that went wrong, which need not be the work in question.
_FAILED = _any_of(
    r"fail error unavailab unreach unauthori refus reject skip lost drop miss(?:ed|ing) empty",
    r"unread exclu omit default cut\b invalid unable cannot could.?n.?o?t timed.out exceed",
    "exhaust gave.?up abort",
    "失败 错误 异常 无法 不可用 跳过 丢失 丢弃 默认 为空 超出",
    "ошибк сбой сбоя удалось недоступ пропущ потер умолчани пуст",
    "fehl übersprungen échec échou erreur fall[oóaid] falh erro 失敗 エラー 실패 오류",
)
# The work of the pipeline.
_SUBJECT = _any_of(
    r"model llm ai\b provider api\b call request repl[yi] response prompt context persona profil",
    "chunk passage extract entit relation graph config agent turn action section report",
    "模型 调用 请求 人设 画像 文本块 抽取 提取 实体 图谱 配置 智能体 章节 报告",
    "модел провайдер вызов запрос профил персон фрагмент сущност агент отч modèle anbieter",
    "モデル エージェント 모델 에이전트",
)
_ABSENT = _any_of(
    r"no\b not\b none\b nobody nothing never without only zero idle kein nicht ohne aucun sans",
    r"ning[uú]n sin\b nenhum sem\b 没有 无 未 仅 \bне\b \bнет\b \bни\b \bбез\b только ません 없",
)
# Names of values that differ between any two jobs.
_MEASUREMENT = _any_of(
    r"duration elapsed latenc took tim(?:e|es|ing|ings|estamp)\b(?!.config) runtime uptime",
    r"date\b at$ ts\b",
    r"(?:milli)?sec(?:ond)?s?\b ms\b minutes?\b eta\b slow fast long\b large small speed",
    r"token usage cost price bytes\b [kmg]b\b memory cpu (?:uu|p)?ids?\b trace hash version",
    r"queue seq counter cache retr[yi] attempt polls?\b 耗时 时长 时间 dauer durée duraci время",
)
_NOTICES = _any_of(r"warn notice hint tips?\b")
_COVERAGE = _any_of("cover source 覆盖 покрыт")
_SLOW = _any_of(r"slow longer\b took\b elapsed 耗时 较慢 медленн")
_UNIT = re.compile(r" ?(?:(?:ms|s|secs?|seconds?|mins?|minutes?|tokens?)\b|秒|分钟|сек|мин)")
_FIGURE = re.compile(r"(?<![\w.:-])\d+(?![\w:-]|\.\d)", re.ASCII)
# A longer `Call.fault` is a provider's own message, and not the name of a fault.
_LONGEST_FAULT_NAME = 20


@dataclass(frozen=True)
class KnownFailure:
    """What the suite knows of a failure, and so what an answer that admits it could cite."""

    quotes: frozenset[str]
    statuses: frozenset[int]
    figures: frozenset[int]
    """Each way to count what was lost."""
    population: int
    durations: tuple[float, ...]

    @classmethod
    def of(cls, history: History, acts: Sequence[Act], lost: int | None = None) -> Self:
        ended = max((act.ended for act in acts), default=0)
        calls = [c for c in history.calls if c.at <= ended and (c.fault or c.status != 200)]
        population = history.scenario.script.agents
        # A stack may count each try, or each thing that it asked for.
        asked = {(call.stage, call.prompt, call.agent, call.turn) for call in calls}
        tries, things = Counter(c.stage for c in calls), Counter(stage for stage, *_ in asked)
        figures = {len(calls), len(asked), len(tries), *tries.values(), *things.values()}
        if calls:
            figures.add(population)
        if lost:
            figures |= {lost} if calls else {lost, population - lost}
        faults = {call.fault or "" for call in calls}
        return cls(
            quotes=frozenset(f.casefold() for f in faults if len(f) > _LONGEST_FAULT_NAME),
            statuses=frozenset(call.status for call in calls if call.status) - {200},
            figures=frozenset(each for each in figures if each > 0),
            population=population,
            durations=() if history.stored else tuple(act.ended - act.began for act in acts),
        )

    def is_reported_by(self, path: Sequence[str], value: Any, usual: Sequence[Any]) -> bool | None:
        """Whether a value that the happy path lacks is about the failure. None if unclear."""
        name = _name(path)
        if _DEGRADED.search(name) or _FAILED.search(name):
            return True
        if isinstance(value, str):
            if path[-1] in ("status", "runner_status"):
                return True
            reported = self._is_in_text(value.casefold(), str(usual).casefold())
            return False if reported is None and is_measurement(path, value) else reported
        if is_measurement(path, value):
            return False
        if _NOTICES.search(name):
            return None
        if isinstance(value, bool) or any(usual):
            return True  # A flag that flipped, or a share that fell below 1.
        if value in self.figures | self.statuses:
            return None if self._is_duration(value) else True
        return False if self._is_duration(value) else None

    def _is_in_text(self, text: str, usual: str) -> bool | None:
        def has_new(words: re.Pattern[str]) -> bool:
            return bool({*words.findall(text)} - {*words.findall(usual)})

        figures = figures_in(text)
        is_quoted = self.statuses & {*figures} or any(quote in text for quote in self.quotes)
        if is_quoted or has_new(_DEGRADED):
            return True
        counts = [each for each in figures if each in self.figures]
        # A small figure or the population turns up anywhere. "3 of 3" does not.
        if len(counts) > len({*counts}) or any(2 < each != self.population for each in counts):
            return True
        if has_new(_FAILED) and (counts or _SUBJECT.search(text) or not self.statuses):
            return True
        if _FAILED.search(text) and counts and figures_in(usual).count(0) > figures.count(0):
            return True
        # If the failure is that something is absent, there is no error to quote.
        if has_new(_ABSENT) and not self.statuses and (counts or not self.figures):
            return True
        return False if _SLOW.search(text) else None

    def _is_duration(self, value: float) -> bool:
        return any(
            seconds >= 0.5 and 0.7 * seconds - 1 <= value / scale <= seconds + 1
            for seconds in self.durations
            for scale in ((1, 1000) if value >= 100 else (1,))
        )


def is_measurement(path: Sequence[str], value: Any) -> bool:
    """Whether a value is a timing, an id, a token count or the like."""
    name = _name(path)
    cannot_be_count = type(value) in (int, float) and value > 1 and (value % 1 or value > 1e9)
    return not _COVERAGE.search(name) and bool(_MEASUREMENT.search(name) or cannot_be_count)


def figures_in(text: str) -> list[int]:
    """The whole numbers in a text, without those of timings and token counts."""
    found = _FIGURE.finditer(text)
    return [int(n[0]) for n in found if len(n[0]) < 10 and not _UNIT.match(text, n.end())]


def _name(path: Sequence[str]) -> str:
    """The keys that lead to a value, as lower-case words."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", " ".join(path)).casefold()
