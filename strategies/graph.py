"""Scenarios with the files that users bring: any encoding, format or layout, or empty."""

import itertools
from collections.abc import Sequence
from typing import get_args

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import (
    BINARY_FORMATS,
    DEFAULT_TEXT,
    DataKind,
    Document,
    EmbeddedData,
    Scenario,
)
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
    "Spanish": (
        "La señora Muñoz reunió {n} firmas contra el cierre del transbordador.",
        "El ayuntamiento calcula que la travesía pierde {n} euros cada semana.",
        "Según la escuela, {n} alumnos cruzan el río todos los días.",
    ),
    "French": (
        "Madame Lefèvre a réuni {n} signatures contre la fermeture du bac.",
        "Le conseil estime que la traversée coûte {n} euros par semaine.",
        "Près de {n} élèves passent à côté du port, même en été.",
    ),
    "Portuguese": (
        "O senhor Gonçalves reuniu {n} assinaturas contra o fim da balsa.",
        "A câmara diz que a ligação perde {n} euros por mês.",
        "Segundo a direção da escola, {n} crianças não têm outro transporte.",
    ),
    "Polish": (
        "Pani Wiśniewska zebrała {n} podpisów przeciw zamknięciu promu.",
        "Rada miasta twierdzi, że przeprawa traci {n} złotych tygodniowo.",
        "Według szkoły {n} uczniów codziennie przepływa rzekę w drodze na zajęcia.",
    ),
    "Turkish": (
        "Bayan Yılmaz vapurun kapatılmasına karşı {n} imza topladı.",
        "Belediye, geçişin haftada {n} lira zarar ettiğini söylüyor.",
        "Okula göre her gün {n} öğrenci nehri vapurla geçiyor.",
    ),
    "Japanese": (
        "町議会は春にフェリーを廃止すると発表し、{n}人の住民が反対しています。",
        "港の近くの商店は、毎月{n}円の損失が出ると心配しています。",
        "学校によると、毎日{n}人の生徒がフェリーで通学しています。",
    ),
    "Traditional Chinese": (
        "鎮議會宣布，渡輪將在春天停駛，已有{n}名居民連署反對。",
        "碼頭附近的商家擔心客人減少，每月損失可能達到{n}元。",
        "學校表示，約有{n}名學生每天搭乘渡輪上學，需要新的交通方案。",
    ),
    "Korean": (
        "시의회는 봄에 여객선을 폐지한다고 발표했고 주민 {n}명이 반대했다.",
        "부두 근처 상인들은 매달 {n}원의 손실을 걱정하고 있다.",
        "학교에 따르면 매일 학생 {n}명이 여객선으로 통학한다.",
    ),
}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
ENCODINGS = {
    "English": (*_UNICODE, "pdf", "cp1252", "utf-16-le"),
    "Chinese": (*_UNICODE, "gbk"),
    "Russian": (*_UNICODE, "cp1251", "koi8-r", "utf-16-be"),
    "Spanish": ("utf-8", "cp1252", "latin-1"),
    "French": ("utf-8", "cp1252", "mac-roman"),
    "Portuguese": ("utf-8", "cp1252", "latin-1"),
    "Polish": ("utf-8", "cp1250", "iso8859-2"),
    "Turkish": ("utf-8", "cp1254"),
    "Japanese": ("utf-8", "shift-jis", "euc-jp"),
    "Traditional Chinese": ("utf-8", "big5"),
    "Korean": ("utf-8", "euc-kr"),
}
# Languages with few letters beyond ASCII, whose bytes are other letters in a neighbouring encoding.
AMBIGUOUS_WESTERN = (("Spanish", "cp1252"), ("Spanish", "latin-1"))
AMBIGUOUS_OTHERS = (
    *(("Polish", "cp1250"), ("Polish", "iso8859-2")),
    *(("Turkish", "cp1254"), ("English", "cp1252")),
)
MISNAMED_FORMATS = (*BINARY_FORMATS, "pdf", "utf-8")
DATA_KINDS: tuple[DataKind, ...] = get_args(DataKind)
_TEXT_EXTENSIONS = ("txt", "md", "markdown")

# A name is one choice from each part.
_PEOPLE = (
    ("Margaret ", "Ibrahim ", "Svetlana ", "Joaquin ", "Priyanka ", "Thaddeus ", "Ngozi "),
    ("Okonkwo-", "Lindqvist-", "Castellanos-", "Whitfield-"),
    ("Abernathy", "Vasquez", "Kowalczyk", "Nakamura", "Fitzgerald"),
)
_CHINESE_ORGANISATIONS = (
    ("东海市", "临江县", "青石镇", "白沙湾", "南浦区", "长岛乡", "望潮港"),
    ("渡轮工人", "码头商户", "沿岸居民", "通勤学生家长"),
    ("联合会", "互助协会", "权益促进会", "代表委员会", "服务合作社"),
)
# Longer than the usual overlap of chunks, which mends a cut in a shorter name.
_COMMITTEES = (
    ("Joint Standing Committee of ", "Regional Advisory Council of ", "Benevolent Society of "),
    ("the Northern Estuary ", "the Outer Islands ", "the Lower Harbour ", "the Saltmarsh Coast "),
    ("Ferry Workers and Pilots ", "Shopkeepers and Innkeepers ", "Parents and Teachers "),
    ("for Public Transport", "for Safe Winter Crossings", "for Rural Development"),
)
_ROWS = ("{}\n", "- {}\n", "| {} | member |\n", "{}\tmember\n")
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


@st.composite
def legacy_documents(draw: st.DrawFn, choices: Sequence[tuple[str, str]]) -> Scenario:
    """An article in one of these pairs of a language and an encoding."""
    language, encoding = draw(st.sampled_from(choices))
    extension, crlf = draw(st.sampled_from(_TEXT_EXTENSIONS)), draw(st.booleans())
    return built_from(article(language, encoding, extension, crlf, draw(st.integers(24, 27))))


@st.composite
def misnamed_files(draw: st.DrawFn, file_format: str) -> Scenario:
    """A binary file with the name of a text file, or text with the name of a PDF."""
    is_text = file_format not in (*BINARY_FORMATS, "pdf")
    extension = "pdf" if is_text else draw(st.sampled_from(_TEXT_EXTENSIONS))
    text = article("English", "utf-8", lines=draw(st.integers(6, 24))).text
    document = Document(name=f"notes.{extension}", text=text, encoding=file_format)
    return Scenario(documents=(document,), steps=(Upload(),))


@st.composite
def illustrated_documents(draw: st.DrawFn, *, largest: int = 3_000) -> Scenario:
    """A short article with an inline image of several times its length."""
    document = article("English", "utf-8", "md", draw(st.booleans()), lines := 9)
    data = EmbeddedData(
        kind=draw(st.sampled_from(DATA_KINDS)),
        size=draw(st.integers(2_500, largest)),
        line=draw(st.sampled_from((0, lines // 2, lines))),
    )
    return built_from(document.model_copy(update={"embedded": data}))


@st.composite
def _name_lists(draw: st.DrawFn, parts: Sequence[Sequence[str]], length: int) -> Document:
    """A list or table of about that many characters, with a name in each row and no full stop."""
    row, text, names = draw(st.sampled_from(_ROWS)), "", []
    for name in draw(st.permutations(["".join(each) for each in itertools.product(*parts)])):
        if len(text) < length:
            text += row.format(name)
            names.append(name)
    return Document(
        name=f"members.{draw(st.sampled_from(_TEXT_EXTENSIONS))}", text=text, names=tuple(names)
    )


def long_names() -> st.SearchStrategy[Scenario]:
    """A list of long names, built with the stack's own chunk size and overlap."""
    return _name_lists(_COMMITTEES, 2_900).map(built_from)


@st.composite
def short_names(draw: st.DrawFn) -> Scenario:
    """A list of short names, built with no overlap."""
    document = draw(_name_lists(draw(st.sampled_from((_PEOPLE, _CHINESE_ORGANISATIONS))), 1_600))
    return Scenario(documents=(document,), steps=(Upload(), Build(chunk_overlap=0)))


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
