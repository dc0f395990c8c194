"""Scenarios with documents in common encodings and formats, and with empty input."""

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import DEFAULT_TEXT, Document, Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.steps import Build, Upload

_SENTENCES = {
    "English": (
        "The café by the pier has served ferry passengers since {n} — it may now close.",
        "Councillor Müller said that the crossing lost €{n} in a single week.",
        "A petition with {n} signatures calls the council’s plan naïve.",
    ),
    "Chinese": (
        "镇议会宣布，渡轮将在春天停运，已有{n}名居民联名反对。",
        "码头附近的商户担心客流减少，每月损失可能达到{n}元。",
        "学校表示，约有{n}名学生每天乘坐渡轮上学，需要新的交通方案。",
    ),
    "Russian": (
        "Городской совет решил закрыть паром весной, и {n} жителей подписали петицию.",
        "Владельцы магазинов у причала боятся потерять до {n} покупателей в месяц.",
        "В школе сообщили, что переправой каждый день пользуются {n} учеников.",
    ),
}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
ENCODINGS = {
    "English": (*_UNICODE, "pdf"),
    "Chinese": (*_UNICODE, "gbk"),
    "Russian": (*_UNICODE, "cp1251"),
}
_LOREM = "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor."
LOREM_IPSUM = Scenario(documents=(Document(text=_LOREM),), script=Script(agents=0))


def article(
    language: str,
    encoding: str,
    extension: str = "txt",
    crlf: bool = False,
    lines: int = 24,
    number: int = 0,
) -> Document:
    """A document whose lines all differ, also from those of one with another `number`."""
    sentences = _SENTENCES[language]
    text = [sentences[n % 3].format(n=1000 * (number + 1) + n) for n in range(lines)]
    if encoding == "pdf":
        extension = "pdf" if extension.islower() else "PDF"
    elif extension.lower() != "txt":
        text = [f"{('##', '-', '>')[n % 3]} {line}" for n, line in enumerate(text)]
    return Document(
        name=f"article{number or ''}.{extension}",
        text="\n".join(text),
        encoding=encoding,
        newline="\r\n" if crlf else "\n",
    )


def built_from(*documents: Document) -> Scenario:
    return Scenario(documents=documents, steps=(Upload(), Build()))


@st.composite
def saved_documents(draw: st.DrawFn) -> Scenario:
    """One to three articles, each at least a page: a few words do not show their encoding."""
    documents = []
    for number in range(draw(st.integers(1, 3))):
        language = draw(st.sampled_from(list(ENCODINGS)))
        encoding, lines = draw(st.sampled_from(ENCODINGS[language])), draw(st.integers(24, 48))
        extension = draw(st.sampled_from(("txt", "md", "markdown", "TXT", "MD")))
        documents.append(article(language, encoding, extension, draw(st.booleans()), lines, number))
    return built_from(*documents)


def repeated_facts() -> st.SearchStrategy[Scenario]:
    """Documents in which the model finds the same facts in every chunk."""
    texts = st.integers(4, 20).map(lambda copies: "\n\n".join([DEFAULT_TEXT] * copies))
    return texts.map(lambda text: built_from(Document(text=text)))


def empty_file(text: str = "", encoding: str = "utf-8") -> Scenario:
    name = "empty.pdf" if encoding == "pdf" else "empty.txt"
    document = Document(name=name, text=text, encoding=encoding)
    return Scenario(documents=(document,), steps=(Upload(),))


def blank_request(text: str = "") -> Scenario:
    return Scenario(request=text, steps=(Upload(),))


_WHITESPACE = st.lists(st.sampled_from(" \n\t\r\u00a0\u3000"), min_size=1, max_size=30).map("".join)


def blank_files() -> st.SearchStrategy[Scenario]:
    return st.builds(empty_file, _WHITESPACE, st.sampled_from(_UNICODE))


def blank_requests() -> st.SearchStrategy[Scenario]:
    return _WHITESPACE.map(blank_request)
